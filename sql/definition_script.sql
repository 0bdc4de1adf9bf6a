-- definitions() makes the same definitions again, whatever they are called and however the session is set.
\set ECHO none
\pset format unaligned
\pset tuples_only on
\set ECHO all
SET client_min_messages = warning;
CREATE ROLE "regress script's role" LOGIN;
\set original :DBNAME
CREATE DATABASE regress_script;
\c regress_script
SET client_min_messages = warning;
CREATE SCHEMA "odd schema";
GRANT USAGE ON SCHEMA "odd schema" TO PUBLIC;
CREATE PROCEDURE "odd schema"."it's"() LANGUAGE sql AS '';
SET debug_discard_caches = 0;
CREATE EXTENSION service_broker;
RESET debug_discard_caches;
SELECT count(*) FROM broker.definitions();

SET search_path = "odd schema";
SET IntervalStyle = sql_standard;
SELECT broker.create_message_type(E'it''s \\ "a", {type}', 'json'),
       broker.create_message_type('xml', 'valid_xml', '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>'),
       broker.create_contract('NULL', ARRAY[E'it''s \\ "a", {type}'], '{xml}', '{DEFAULT}'),
       broker.create_queue('plain'),
       broker.create_queue('"; Q"', enabled => false, retention => true, on_poison => 'dead_letter', max_attempts => 2,
                           max_backoff => '1 day 2.5 s');
ALTER VIEW plain OWNER TO "regress script's role";
COMMENT ON VIEW plain IS 'It''s plain.';
GRANT SELECT, DELETE ON "; Q" TO "regress script's role" WITH GRANT OPTION;
GRANT INSERT ON "; Q" TO PUBLIC;
SELECT broker.create_service('z', 'plain', '{}'), broker.create_service('a', '"; Q"', '{DEFAULT,"NULL"}', '90 min');
SELECT broker.alter_queue('"; Q"', procedure => '"it''s"', execute_as => 'regress script''s role', max_readers => 3,
                          batch_size => 7, activation_enabled => false, notify_service => 'z', notify_channel => 'Ch'),
       broker.create_priority('p', 9, 'NULL', 'a', 'afar'),
       broker.create_topic('t'), broker.subscribe('t', 'a', '{DEFAULT}'), broker.grant_publish('t', 'public'),
       broker.create_route('r', 'dbname=''a b''', 'afar', '00000000-0000-4000-8000-000000000001'),
       broker.grant_route('r', 'regress script''s role');
CREATE TABLE script AS SELECT * FROM broker.definitions() WITH ORDINALITY AS d (statement, position);
SELECT replace(replace(statement, quote_literal(user), 'ME'), 'TO ' || quote_ident(user), 'TO ME') FROM script ORDER BY position;

-- Every column of every view of definitions, apart from the ids.
SELECT broker.create_route('mortal', 'dbname=a', lifetime => '1 day');
TRUNCATE script;
INSERT INTO script SELECT * FROM broker.definitions() WITH ORDINALITY;
CREATE FUNCTION everything() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    view text;
BEGIN
    FOREACH view IN ARRAY '{message_types,contracts,queues,services,conversation_priorities,topics,subscriptions,routes}'::text[]
    LOOP
        RETURN QUERY EXECUTE format($q$SELECT regexp_replace(to_jsonb(v)::text, '_id": \d+', '', 'g') FROM (TABLE broker.%I) v$q$, view);
    END LOOP;
    RETURN QUERY SELECT concat(relname, obj_description(oid), ARRAY(SELECT unnest(relacl)::text ORDER BY 1))
                 FROM pg_class WHERE relname IN ('plain', '; Q');
END $$;
RESET IntervalStyle;
CREATE TABLE before AS SELECT * FROM everything();
SET debug_discard_caches = 0;
DROP EXTENSION service_broker CASCADE;
CREATE EXTENSION service_broker;
RESET debug_discard_caches;
RESET search_path;
SET DateStyle = 'SQL, DMY';
DO $$
DECLARE
    line text;
BEGIN
    FOR line IN SELECT statement FROM "odd schema".script ORDER BY position LOOP
        EXECUTE line;
    END LOOP;
END $$;
SET search_path = "odd schema";

-- Only the end of the lifetime may differ, by the time that the script took.
SELECT count(*) FROM before;
SELECT count(*) FROM everything();
SELECT * FROM everything() e WHERE e !~ 'mortal' EXCEPT TABLE before;
SELECT lifetime BETWEEN now() + interval '23 hours' AND now() + interval '25 hours' FROM broker.routes WHERE name = 'mortal';

-- Routes keep their order, which is not that of their names.
SELECT string_agg(name, ' ' ORDER BY route_id) FROM broker.routes;

\c :original
DROP DATABASE regress_script;
DROP ROLE "regress script's role";
