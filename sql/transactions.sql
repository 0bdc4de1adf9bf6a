-- Everything is bound to the caller's transaction, its savepoints and its exception blocks.
\i sql/support/pair.sql

BEGIN;
CALL dialog('undone', '{never}');
SELECT take('far');
ROLLBACK;
TABLE stored;

-- A send that is rolled back leaves no gap, even if it made the target.
CALL dialog('a');
BEGIN;
SAVEPOINT s;
SELECT broker.send(near('a'), 'undone');
ROLLBACK TO s;
TABLE sides;
SELECT broker.send(near('a'), 'one');
SAVEPOINT t;
SELECT broker.send_batch(near('a'), '{undone, undone}'::text[]);
SAVEPOINT u;
SELECT broker.send(near('a'), 'released, then undone');
RELEASE u;
ROLLBACK TO t;
SELECT broker.send_batch(near('a'), '{two, three, four}'::text[]);
COMMIT;

-- A receive is undone as far as the savepoint, also when it had drained the conversation.
BEGIN;
SELECT take('far', 1);
SAVEPOINT s;
SELECT take('far', 1);
SAVEPOINT t;
SELECT take('far'), take('far');
ROLLBACK TO t;
SELECT take('far', 1);
ROLLBACK TO s;
COMMIT;
BEGIN;
SAVEPOINT s;
SELECT take('far'), take('far');
RELEASE s;
ROLLBACK;

-- So is an end, with the messages that it discarded and the one that it sent.
BEGIN;
SAVEPOINT s;
SELECT broker.end_conversation(far('a')), take('far'), take('near');
ROLLBACK TO s;
SELECT take('near'), take('far', 1);
SELECT broker.end_conversation(far('a'), 1, 'undone');
ROLLBACK;
SELECT take('near'), take('far');

-- A transaction receives what it sent, and can give that back too.
BEGIN;
SELECT broker.send(near('a'), 'mine');
SAVEPOINT s;
SELECT take('far');
ROLLBACK TO s;
COMMIT;
BEGIN;
SELECT take('far'), broker.send(near('a'), 'sent after draining');
COMMIT;
SELECT take('far');

-- A thousand exception blocks, of which every other fails after it has received and replied.
SET debug_discard_caches = 0;
SELECT broker.send_batch(near('a'), ARRAY(SELECT generate_series(1, 500)));
DO $$
BEGIN
    FOR i IN 1..1000 LOOP
        BEGIN
            PERFORM broker.send(conversation_handle, message_body) FROM broker.receive('far');
            PERFORM 1 / (i % 2);
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT array_agg(message_body::int) = ARRAY(SELECT generate_series(1, 500)), max(message_sequence_number)
FROM broker.receive('near', NULL);
RESET debug_discard_caches;

-- A statement that fails gives back what it took.
SELECT broker.send(near('a'), 'not a number');
SELECT message_body::int FROM broker.receive('far');

-- A read-only transaction can only look.
BEGIN READ ONLY;
SELECT message_body, broker.conversation_id(conversation_handle) IS NOT NULL FROM far;
SELECT try(statement) FROM (VALUES
    ($$SELECT broker.begin_dialog('pair/near', 'pair/far')$$),
    ($$SELECT broker.send(near('a'), 'x')$$),
    ($$SELECT broker.send_batch(near('a'), ARRAY['x'])$$),
    ($$SELECT broker.receive('far')$$),
    ($$SELECT broker.get_conversation_group('far')$$),
    ($$SELECT broker.move_conversation(near('a'), gen_random_uuid())$$),
    ($$SELECT broker.end_conversation(near('a'))$$),
    ($$CALL broker.wait('far')$$)) AS writes (statement);
COMMIT;

-- A transaction with one snapshot sees its own work.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT broker.send(near('a'), 'own'), take('far');
COMMIT;

-- The application's lastval() is left alone, also when the broker reserves more numbers.
CREATE SEQUENCE orders START 42;
SELECT nextval('orders'), last_value AS reserved FROM broker.sb_counter \gset
BEGIN;
CALL dialog('many');
SELECT broker.send_batch(near('many'), array_fill(NULL::text, '{150000}'));
SELECT lastval(), last_value > :reserved FROM broker.sb_counter;
ROLLBACK;

DROP SCHEMA pair CASCADE;
