-- Rules of Service Broker, and differences from it in docs/porting.md, that no other test shows.
\i sql/support/pair.sql
SET statement_timeout = '1 min';

-- Each kind of definition has names of its own, and only a queue has a schema.
SELECT broker.create_message_type('pair/same'), broker.create_contract('pair/same', '{pair/same}'),
       broker.create_service('pair/same', 'far', '{pair/same}'), broker.create_priority('pair/same', 5, 'pair/same');
SET search_path = public;
SELECT left(pair.try($$SELECT broker.create_message_type('pair/same')$$), 5);
SET search_path = pair;

-- A queue can be neither truncated nor indexed, and an alteration need not change anything.
SELECT left(try('TRUNCATE far'), 5), left(try('CREATE INDEX ON far (kind)'), 5);
SELECT try($$SELECT broker.alter_service('pair/far'), broker.alter_queue('far')$$);

-- A contract sets no order or count, a service begins dialogs on contracts that it does not list, and a send that
-- names no type sends DEFAULT. The broker's own messages arrive whatever the contract.
SELECT broker.begin_dialog('pair/near', 'pair/same', 'pair/same') AS handle \gset
SELECT try(format('SELECT broker.send(%L)', :'handle'));
SELECT count(broker.send(:'handle', n, 'pair/same')) FROM generate_series(1, 3) AS n;
SELECT broker.end_conversation(:'handle');
SELECT conversation_handle AS handle FROM far LIMIT 1 \gset
SELECT take('far'), broker.end_conversation(:'handle');

-- A dialog that is rolled back leaves no side and no group.
BEGIN;
CALL dialog('undone');
TABLE stored;
ROLLBACK;
TABLE stored;

-- A dialog can be pinned to this database, and to no other that has no route.
SELECT broker.begin_dialog('pair/near', 'pair/far', broker_instance => broker.instance_id()) AS handle \gset
SELECT broker.send(:'handle', 'here');
SELECT count(*) FROM broker.transmission_queue WHERE from_service_name = 'pair/near';
SELECT message_body, broker.end_conversation(conversation_handle), broker.end_conversation(:'handle')
FROM broker.receive('far');
SELECT left(try($$SELECT broker.begin_dialog('pair/near', 'pair/far', broker_instance => gen_random_uuid())$$), 5);

-- A conversation stays usable after a body has been refused.
SELECT broker.alter_message_type('pair/same', 'well_formed_xml');
SELECT broker.begin_dialog('pair/near', 'pair/same', 'pair/same') AS handle \gset
SELECT left(try(format($$SELECT broker.send(%L, '<a', 'pair/same')$$, :'handle')), 5);
SELECT broker.send(:'handle', '<a/>', 'pair/same');
SELECT message_sequence_number, message_body, broker.end_conversation(conversation_handle),
       broker.end_conversation(:'handle')
FROM broker.receive('far');

-- A timer comes first and an Error second, whenever they arrived. Sending fails before the Error has been read,
-- and what was sent before it can still be received. The side stays until it is ended, and can be moved meanwhile.
CALL dialog('a', '{hello}');
BEGIN;
SELECT broker.begin_conversation_timer(near('a'), '0'), broker.send(far('a'), 'before');
SELECT broker.end_conversation(far('a'), 1, 'no');
COMMIT;
DO $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM near WHERE kind = 'timer') LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
SELECT left(try($$SELECT broker.send(near('a'))$$), 5);
SELECT take('near');
SELECT broker.move_conversation(near('a'), gen_random_uuid());
TABLE sides;

-- To end with an error after the far side has gone tells no application, and leaves a dead letter.
SELECT broker.end_conversation(near('a'), 2, 'nor I');
SELECT take('far');
SELECT service_name, broker.error_code(message_body), broker.discard(id)
FROM broker.dead_letters WHERE service_name LIKE 'pair/%';

-- A clean-up leaves a local far side disconnected.
CALL dialog('b', '{hello}');
SELECT broker.end_conversation(near('b'), cleanup => true);
TABLE sides;
SELECT take('far'), broker.end_conversation(far('b'));

-- A timer leaves the lifetime alone, and a side whose queue is disabled and retains can still send and end.
SELECT broker.alter_queue('near', enabled => false, retention => true);
SELECT broker.begin_dialog('pair/near', 'pair/far', lifetime => '1 day') AS handle \gset
SELECT lifetime FROM broker.conversation_endpoints WHERE conversation_handle = :'handle' \gset
SELECT broker.begin_conversation_timer(:'handle', '1 hour'), broker.send(:'handle', 'while disabled');
SELECT is_initiator, lifetime = :'lifetime', dialog_timer IS NOT NULL
FROM broker.conversation_endpoints WHERE service_name LIKE 'pair/%' ORDER BY 1;
SELECT broker.end_conversation(:'handle');
SELECT conversation_handle AS handle FROM far LIMIT 1 \gset
SELECT take('far'), broker.end_conversation(:'handle');
SELECT broker.alter_queue('near', enabled => true, retention => false);

-- A higher priority is served for as long as it has messages.
SELECT broker.alter_priority('pair/same', 9);
CALL dialog('low', '{low}');
SELECT broker.begin_dialog('pair/near', 'pair/same', 'pair/same') AS handle \gset
SELECT broker.send_batch(:'handle', array_fill('<high/>'::text, '{300}'), 'pair/same');
SET debug_discard_caches = 0;
SELECT count(*) FROM generate_series(1, 300) AS n WHERE (take('far', least(n, 1)) LIKE '%high%');
RESET debug_discard_caches;
SELECT take('far');

-- Dropping activation restores its defaults, and naming a procedure does not switch activation on.
CREATE FUNCTION idle() RETURNS void LANGUAGE sql AS '';
CREATE VIEW activation AS
SELECT activation_procedure, max_readers, is_activation_enabled FROM broker.queues WHERE queue = 'near'::regclass;
SELECT broker.alter_queue('near', activation_enabled => false);
SELECT broker.alter_queue('near', procedure => 'idle', max_readers => 3);
TABLE activation;
SELECT broker.alter_queue('near', reset => '{procedure, max_readers, execute_as}');
TABLE activation;

-- A peer that has never been reached, as this server lacks the database. A clean-up discards what waits for it.
SELECT broker.create_route('pair/route', format('host=%L port=%s dbname=regress_absent', :'HOST', :'PORT'), 'pair/afar');
SELECT broker.begin_dialog('pair/near', 'pair/afar') AS handle \gset
SELECT broker.send(:'handle', 'waits');
SELECT state FROM broker.conversation_endpoints WHERE conversation_handle = :'handle';
SELECT message_body FROM broker.transmission_queue WHERE route = 'pair/route';
SELECT broker.end_conversation(:'handle', cleanup => true);
DO $$
BEGIN
    WHILE EXISTS (SELECT FROM broker.transmission_queue WHERE route = 'pair/route') LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
SELECT count(*) FROM broker.dead_letters WHERE service_name LIKE 'pair/%';

SELECT broker.drop_route('pair/route'), broker.drop_priority('pair/same');
DROP SCHEMA pair CASCADE;
SELECT broker.drop_contract('pair/same'), broker.drop_message_type('pair/same');
