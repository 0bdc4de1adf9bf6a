-- The body of an Error message, and the functions that read it.
\pset null (null)
SELECT broker.create_service('error_body', broker.create_queue('error_body_inbox')) \gset

-- The message that an initiator gets when its target ends with this error.
CREATE FUNCTION error_body_of(code int, description text) RETURNS broker.message LANGUAGE plpgsql AS $$
DECLARE
    m broker.message;
BEGIN
    PERFORM broker.send(broker.begin_dialog('error_body', 'error_body'));
    SELECT * INTO STRICT m FROM broker.receive('error_body_inbox');
    PERFORM broker.end_conversation(m.conversation_handle, code, description);
    SELECT * INTO STRICT m FROM broker.receive('error_body_inbox');
    PERFORM broker.end_conversation(m.conversation_handle);
    RETURN m;
END $$;

\x on
\pset format unaligned
SELECT kind, message_type_name, message_body, message_bytes, broker.error_code(m), broker.error_description(m),
       broker.error_code(message_body), broker.error_description(message_body)
FROM error_body_of(50001, 'Out of <stock> & "gone"') m;
\x off

-- Any description stays text, for this reader and for the server's XML parser.
SELECT name, broker.error_code(m), broker.error_description(m) = description AS same,
       (SELECT found = description
        FROM xmltable(XMLNAMESPACES('http://schemas.microsoft.com/SQL/ServiceBroker/Error' AS e), '/e:Error'
                      PASSING (message_body::xml) COLUMNS found text PATH 'string(e:Description)')) AS same_in_xml
FROM (VALUES ('markup', '</Description><Code>1</Code><![CDATA[ ]]> <!-- &amp; &#1;'),
             ('blanks', E' \t\r\n\r '),
             ('multibyte', U&'é€\+01F600\FEFF\0085'),
             ('long', repeat('é&', 1000))) t(name, description),
     error_body_of(2147483647, description) m;

-- What XML cannot hold is spelled out.
SELECT broker.error_description(m), xml_is_well_formed_document(message_body)
FROM error_body_of(1, U&'a\0001\001B\FFFE\FFFFz') m;
SET debug_discard_caches = 0;
SELECT count(*) FILTER (WHERE xml_is_well_formed_document(message_body) AND broker.error_code(m) = i)
FROM generate_series(1, 255) i, error_body_of(i, chr(i)) m;
RESET debug_discard_caches;

-- Untyped literals and parameters are taken for text, and any other text gives NULL.
SELECT broker.error_code(NULL), broker.error_description(''), broker.error_code('<Error><Code>1</Code></Error>'),
       broker.error_code(NULL::broker.message);
PREPARE error_body_untyped AS SELECT broker.error_code($1), broker.error_description($1);
EXECUTE error_body_untyped('<?xml version="1.0" encoding="utf-16"?>
    <e:Error xmlns:e="http://schemas.microsoft.com/SQL/ServiceBroker/Error">
      <e:Code>-8489</e:Code> <e:Description>Expired.</e:Description>
    </e:Error>');

-- An application's message is no Error, whatever it holds.
SELECT broker.send(broker.begin_dialog('error_body', 'error_body'), (error_body_of(5, 'copied')).message_body) \gset
SELECT kind, broker.error_code(m), broker.error_description(m), broker.error_code(message_body)
FROM broker.receive('error_body_inbox') m;

-- They are immutable.
CREATE TABLE error_body_log (m broker.message, code int GENERATED ALWAYS AS (broker.error_code(m)) STORED);
CREATE INDEX ON error_body_log (broker.error_description(m));
INSERT INTO error_body_log VALUES (error_body_of(9, 'kept')) RETURNING code;
DROP TABLE error_body_log;
