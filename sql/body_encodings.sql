-- Validation and Error bodies in databases that are not UTF-8.
\set home :DBNAME
\pset format unaligned
\pset tuples_only on
CREATE DATABASE regression_body_latin1 TEMPLATE template0 ENCODING LATIN1 LOCALE 'C';
CREATE DATABASE regression_body_ascii TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C';

SELECT $setup$
    SET client_encoding = UTF8;
    SET debug_discard_caches = 0;
    CREATE EXTENSION service_broker;
    RESET debug_discard_caches;
    SELECT FROM broker.create_message_type('json', 'json');
    SELECT FROM broker.create_message_type('xml', 'valid_xml',
        '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="é"/></schema>');
    SELECT FROM broker.create_contract('c', '{json,xml}');
    SELECT FROM broker.create_queue('inbox');
    SELECT FROM broker.create_service('s', 'inbox', '{c}');
$setup$ AS setup \gset

\c regression_body_latin1
SET client_encoding = UTF8;
:setup
SELECT broker.begin_dialog('s', 's', 'c') AS h \gset
SELECT broker.send(:'h', '<?xml version="1.0" encoding="utf-8"?><é>ü</é>', 'xml'), broker.send(:'h', '"é"', 'json'),
       broker.send(:'h', '\x22e282ac22'::bytea, 'json') \gset

-- A detail cannot quote what the database cannot hold.
SELECT broker.send(:'h', '\xe282ac'::bytea, 'json');
SELECT broker.send(:'h', '\x3cc5812f3e'::bytea, 'xml');
SELECT broker.send(:'h', 'é', 'json');

SELECT conversation_handle AS target, message_body FROM broker.receive('inbox') \gset
SELECT broker.end_conversation(:'target', 1, 'ï¿¾ & é') \gset
SELECT :'message_body', broker.error_description(m) FROM broker.receive('inbox') m;

-- SQL_ASCII text is taken for UTF-8.
\c regression_body_ascii
SET client_encoding = UTF8;
:setup
SELECT broker.begin_dialog('s', 's', 'c') AS h \gset
SELECT broker.send(:'h', '<é/>', 'xml') \gset
\set VERBOSITY sqlstate
SELECT broker.send(:'h', E'<\xe9/>', 'xml');
SELECT broker.end_conversation(conversation_handle, 1, E'é \xe9') FROM broker.receive('inbox') \gset
SELECT broker.error_description(m) FROM broker.receive('inbox') m;

\c :home
DROP DATABASE regression_body_latin1;
DROP DATABASE regression_body_ascii;
