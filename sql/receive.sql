-- receive with each of its arguments, and CALL broker.wait.
\i sql/support/pair.sql
SELECT take('far');

-- The columns of a message.
SELECT clock_timestamp() AS before \gset
CALL dialog('a', '{first, second, third, fourth}');
SELECT priority, conversation_group_id = group_of(far('a')), conversation_handle = far('a'), message_sequence_number,
       service_name, service_contract_name, message_type_name, kind, message_body, message_bytes IS NULL,
       message_key IS NULL, message_enqueue_time BETWEEN :'before' AND clock_timestamp()
FROM broker.receive('far');

-- top: one by default, none, some, all.
SELECT take('far', 0);
SELECT (broker.receive('far')).message_body;
SELECT count(*), array_agg(queuing_order) = array_agg(queuing_order ORDER BY queuing_order), count(DISTINCT queuing_order)
FROM broker.receive('far', top => NULL);

-- No plan takes more than was asked for: 100 of 105, alone, in a join, in a cursor and under a LIMIT.
SELECT broker.send_batch(near('a'), ARRAY(SELECT generate_series(1, 105)));
CREATE TABLE three AS SELECT generate_series(1, 3) AS n;
BEGIN;
SELECT count(*) FROM broker.receive('far', 100);
SELECT count(*), min(message_body::int) FROM far;
ROLLBACK;
BEGIN;
SET LOCAL enable_material = off;
SELECT count(*) FROM three LEFT JOIN broker.receive('far', 100) ON n > 0;
SELECT count(*), min(message_body::int) FROM far;
ROLLBACK;
BEGIN;
DECLARE hundred SCROLL CURSOR FOR SELECT message_body FROM broker.receive('far', 100);
FETCH 1 FROM hundred;
FETCH LAST FROM hundred;
FETCH FIRST FROM hundred;
SELECT count(*), min(message_body::int) FROM far;
ROLLBACK;
SELECT count(*) FROM (SELECT * FROM broker.receive('far', 100) LIMIT 1000) AS limited;
SELECT take('far');

-- max_groups: top counts the whole call, and a group's messages stay together.
CALL dialog('b');
CALL dialog('c');
CREATE PROCEDURE fill() LANGUAGE sql AS $$
    SELECT broker.send(near(name), name) FROM generate_series(1, 3) AS round, unnest('{a, b, c}'::text[]) AS name ORDER BY round $$;
-- How many in a row come from each group. The error gives them back.
CREATE FUNCTION runs(top int, max_groups int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    bodies text;
BEGIN
    bodies := (SELECT string_agg(message_body, '') FROM broker.receive('far', top, max_groups => max_groups));
    RAISE '%', ARRAY(SELECT length(run[1]) FROM regexp_matches(bodies, '(a+|b+|c+)', 'g') AS run);
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END $$;
CALL fill();
SELECT top, max_groups, runs(top, max_groups)
FROM (VALUES (NULL, 1), (NULL, 2), (NULL, 9), (NULL, NULL), (4, 9), (2, 9), (8, 2)) AS tries (top, max_groups);

-- conversation and conversation_group take only from there.
SELECT take('far', 2, conversation => far('b'));
SELECT take('far', conversation => far('b'), max_groups => 9);
SELECT take('far', conversation => far('b'));
SELECT take('far', in_group => group_of(far('c')), max_groups => 9);
SELECT take('far', in_group => gen_random_uuid());
SELECT take('near', in_group => group_of(far('a')));

-- A wait ends at once if there is a message, and otherwise when its time is up.
SELECT message_body FROM broker.receive('far', wait => '-1');
SELECT message_body FROM broker.receive('far', wait => '178000000 years');
CALL broker.wait('far');
CALL broker.wait('far', '0');
SELECT message_body FROM broker.receive('far', wait => '0');
SELECT count(*), clock_timestamp() >= statement_timestamp() + '20 ms' FROM broker.receive('far', wait => '20 ms');
SELECT count(*) FROM broker.receive('far', wait => '1 ms', conversation => far('a'));
SELECT count(*) FROM broker.receive('far', wait => '1 ms', conversation_group => gen_random_uuid());
CALL broker.wait('far', '1 ms');
CALL broker.wait('far', NULL);

-- CALL broker.wait works wherever a CALL does.
CREATE FUNCTION is_ready() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ready boolean;
BEGIN
    CALL broker.wait('far', '1 ms', ready);
    RETURN ready;
END $$;
SELECT n, is_ready() FROM three;
DO $$
DECLARE
    ready boolean;
    n int;
BEGIN
    FOR n IN TABLE three LOOP
        CALL broker.wait('far', '1 ms', ready);
        PERFORM broker.send(near('a'), ready);
        COMMIT;
    END LOOP;
END $$;
SELECT take('far');

-- An empty receive writes nothing.
BEGIN;
SELECT take('far'), take('far', conversation => far('a')), broker.get_conversation_group('far') IS NULL;
SELECT pg_current_xact_id_if_assigned() IS NULL;
COMMIT;

-- No conversation starves behind one that always has more.
CREATE FUNCTION served_in(rounds int) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..rounds LOOP
        PERFORM broker.send(near('a'), 'a');
        RETURN QUERY SELECT message_body FROM broker.receive('far');
    END LOOP;
END $$;
CALL fill();
SET debug_discard_caches = 0;
SELECT count(*) FROM served_in(30) AS body WHERE body <> 'a';
RESET debug_discard_caches;

-- Each of these is refused, and takes nothing.
SELECT count(*) FROM far;
SELECT statement, try(statement) FROM (VALUES
    ($$SELECT broker.receive(NULL)$$),
    ($$SELECT broker.receive('nowhere')$$),
    ($$SELECT broker.receive(1::regclass)$$),
    ($$SELECT broker.receive('three')$$),
    ($$SELECT broker.receive('sides')$$),
    ($$SELECT broker.receive('far', -1)$$),
    ($$SELECT broker.receive('far', max_groups => 0)$$),
    ($$SELECT broker.receive('far', conversation => gen_random_uuid())$$),
    ($$SELECT broker.receive('far', conversation => near('a'))$$),
    ($$SELECT broker.receive('far', conversation => far('a'), conversation_group => group_of(far('a')))$$),
    ($$SELECT broker.get_conversation_group(NULL)$$),
    ($$SELECT broker.get_conversation_group('three')$$),
    ($$CALL broker.wait(NULL)$$),
    ($$CALL broker.wait('three')$$)) AS bad (statement);

-- A disabled queue takes messages in, and gives none out.
SELECT broker.alter_queue('far', enabled => false), broker.send(near('a'), 'a');
SELECT try(statement) FROM (VALUES ($$SELECT broker.receive('far')$$), ($$SELECT broker.get_conversation_group('far')$$),
                                   ($$CALL broker.wait('far')$$)) AS bad (statement);
SELECT broker.alter_queue('far', enabled => true);
SELECT count(*) FROM broker.receive('far', NULL);

-- A column that the statement does not look at is left out, and every way of looking at one counts.
SELECT count(broker.send(near('a'), n)) FROM generate_series(1, 10) AS n;
SELECT kind, message_body FROM broker.receive('far', 2);
SELECT split_part(m::text, ',', 6) AS service, split_part(m::text, ',', 10) AS body FROM broker.receive('far', 2) AS m;
SELECT (SELECT m.message_body || relname FROM pg_class WHERE oid = 'pg_am'::regclass) AS body FROM broker.receive('far', 2) AS m;
SELECT n, message_body FROM ROWS FROM (generate_series(1, 2), broker.receive('far', 2)) AS m (n);
SELECT ordinality, kind FROM broker.receive('far', 2) WITH ORDINALITY ORDER BY message_body;

DROP SCHEMA pair CASCADE;
