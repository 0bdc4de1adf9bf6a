-- send and send_batch: order, packed rows, and bodies of every size.
\i sql/support/pair.sql
CALL dialog('a');

-- Messages are numbered from 0, however they were sent. NULL and empty stay distinct.
SELECT broker.send(near('a'), 'one'), broker.send(near('a')), broker.send(near('a'), '');
SELECT broker.send_batch(near('a'), ARRAY['x', NULL, '', 'y']), broker.send_batch(near('a'), ARRAY[NULL, NULL]::text[]);
SELECT broker.send_batch(near('a'), '{}'::text[]), broker.send(near('a'), 'last');
SELECT take('far');
SELECT broker.send_batch(near('a'), bytes => ARRAY['\x00ff', NULL, '']::bytea[]);
SELECT message_body IS NULL, quote_nullable(encode(message_bytes, 'hex')) FROM broker.receive('far', NULL);

-- A batch is one row, which stays until its last message is read.
CALL dialog('packed');
SELECT broker.send_batch(near('packed'), '{a, b, c, d, e}'::text[]), broker.send(near('packed'), 'f');
TABLE stored;
SELECT take('far', 2);
SELECT message_sequence_number, message_body FROM far;
BEGIN;
SELECT take('far', 2);
ROLLBACK;
SELECT take('far', 2);
TABLE stored;
SELECT take('far', 1);
TABLE stored;
SELECT take('far', 5);
TABLE stored;

-- Sizes on both sides of what a row holds, in counts and in bytes, compressible or not, read in uneven pieces.
CREATE FUNCTION noise(size int) RETURNS text LANGUAGE sql
RETURN (SELECT left(string_agg(md5(size || '/' || i), ''), size) FROM generate_series(0, size / 32) AS i);
CREATE FUNCTION round_trip(bodies text[], top int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    got text[] := '{}';
    piece text[];
BEGIN
    PERFORM broker.send_batch(near('a'), bodies);
    IF ARRAY(SELECT message_body FROM far) IS DISTINCT FROM bodies THEN
        RETURN false;
    END IF;
    LOOP
        piece := ARRAY(SELECT message_body FROM broker.receive('far', top));
        EXIT WHEN piece = '{}';
        got := got || piece;
    END LOOP;
    RETURN got = bodies;
END $$;
SET debug_discard_caches = 0;
SELECT count, round_trip(ARRAY(SELECT nullif(i % 7, 0) || '/' || i FROM generate_series(1, count) AS i), 37)
FROM unnest('{1, 255, 256, 257, 3000}'::int[]) AS count;
SELECT bool_and(round_trip(ARRAY['before', noise(size), NULL, repeat('z', size), 'after'], 2))
FROM generate_series(7900, 8200, 4) AS size;
RESET debug_discard_caches;
SELECT size, round_trip(ARRAY[noise(size), 'between', repeat('z', size)], 1)
FROM unnest('{126, 127, 2000, 100000, 3000000}'::int[]) AS size;

-- A body that is stored out of line in the sender's table is copied.
CREATE TABLE documents AS SELECT noise(200000) AS body UNION ALL SELECT repeat('z', 200000);
SELECT broker.send(near('a'), body) FROM documents;
DROP TABLE documents;
SELECT message_body IN (noise(200000), repeat('z', 200000)) FROM broker.receive('far', NULL);

-- Each of these is refused, and sends nothing.
SELECT broker.create_message_type('pair/ask'), broker.create_message_type('pair/tell');
SELECT broker.create_contract('pair/strict', sent_by_initiator => '{pair/ask}', sent_by_target => '{pair/tell}');
SELECT broker.alter_service('pair/far', contracts => '{DEFAULT, pair/strict}');
INSERT INTO names SELECT 'strict', h, broker.conversation_id(h) FROM broker.begin_dialog('pair/near', 'pair/far', 'pair/strict') AS h;
SELECT broker.send(near('strict'), 'asked', 'pair/ask');
SELECT message_type_name, service_contract_name, broker.send(conversation_handle, 'told', 'pair/tell') FROM broker.receive('far');
SELECT take('near');
SET service_broker.max_message_size = '1kB';
SELECT call, try('SELECT broker.' || call) FROM (VALUES
    ($$send(NULL, 'x')$$),
    ($$send(gen_random_uuid(), 'x')$$),
    ($$send(near('a'), 'x', NULL)$$),
    ($$send(near('a'), 'x', 'nothing')$$),
    ($$send(near('a'), 'x', 'pair/ask')$$),
    ($$send(near('strict'), 'x', 'pair/tell')$$),
    ($$send(far('strict'), 'x', 'pair/ask')$$),
    ($$send(near('a'), NULL, 'http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog')$$),
    ($$send(near('a'), 'x', bytes => 'y')$$),
    ($$send(near('a'), repeat('x', 1025))$$),
    ($$send_batch(NULL, ARRAY['x'])$$),
    ($$send_batch(gen_random_uuid(), '{}'::text[])$$),
    ($$send_batch(near('strict'), ARRAY['x'])$$),
    ($$send_batch(near('a'), ARRAY['x', repeat('x', 1025)])$$)) AS bad (call);
TABLE stored;

DROP SCHEMA pair CASCADE;
SELECT broker.drop_contract('pair/strict'), broker.drop_message_type('pair/ask'), broker.drop_message_type('pair/tell');
