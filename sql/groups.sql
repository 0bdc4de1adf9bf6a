-- Conversation groups: joining, receiving by group, moving and leaving.
\i sql/support/pair.sql
CREATE VIEW members AS
SELECT string_agg(name, ' ' ORDER BY name) FROM names JOIN broker.conversation_endpoints ON conversation_handle = handle
GROUP BY conversation_group_id ORDER BY 1;
\set chosen '''11111111-2222-4333-8444-555555555555'''

-- A dialog joins a group by one of its conversations or by its id. An id that is new makes a group.
CALL dialog('a', '{hello}');
CALL dialog('b', '{hello}', related => near('a'));
CALL dialog('c', '{hello}', in_group => group_of(near('a')));
CALL dialog('d', '{hello}', in_group => :chosen);
TABLE members;
SELECT group_of(near('d'));

-- The targets are not related.
SELECT count(DISTINCT conversation_group_id) FROM broker.receive('far', NULL, max_groups => NULL);

-- One receive takes from all members and from nobody else, each conversation in order.
CREATE PROCEDURE reply() LANGUAGE sql AS $$
    SELECT broker.send(far(name), name || round) FROM generate_series(1, 2) AS round, names ORDER BY round, name $$;
CALL reply();
SELECT take('near', in_group => :chosen);
BEGIN;
SELECT array_agg(message_body) FROM broker.receive('near', NULL) GROUP BY conversation_handle ORDER BY 1;
ROLLBACK;

-- conversation takes from one member alone, and top counts across members.
SELECT take('near', conversation => near('b'));
BEGIN;
SELECT broker.get_conversation_group('near') = group_of(near('a'));
SELECT broker.get_conversation_group('near', '-1') = group_of(near('a'));
SELECT count(*) FROM near;
SELECT count(*) FROM broker.receive('near', 3, conversation_group => group_of(near('a')));
SELECT count(*) FROM broker.receive('near', 3, conversation_group => group_of(near('a')));
SELECT broker.get_conversation_group('near') IS NULL, broker.get_conversation_group('near', '1 ms') IS NULL;
COMMIT;

-- A conversation moves with the messages that wait for it.
CALL reply();
SELECT broker.move_conversation(near('a'), :chosen), broker.move_conversation(near('d'), :chosen);
TABLE members;
SELECT message_body FROM broker.receive('near', NULL, conversation_group => :chosen) ORDER BY 1;
SELECT message_body FROM broker.receive('near', NULL) ORDER BY 1;

-- The same id in another queue is another group.
SELECT broker.move_conversation(far('a'), :chosen);
SELECT queue, service_name FROM broker.conversation_groups WHERE conversation_group_id = :chosen ORDER BY 2;

SELECT broker.create_service('pair/other', 'near');
SELECT call, try('SELECT broker.' || call) FROM (VALUES
    ($$move_conversation(NULL, gen_random_uuid())$$),
    ($$move_conversation(near('a'), NULL)$$),
    ($$move_conversation(gen_random_uuid(), gen_random_uuid())$$),
    ($$move_conversation(broker.begin_dialog('pair/other', 'pair/far'), group_of(near('a')))$$)) AS bad (call);

-- A group goes with its last member, and its id can be used again, even in the same transaction.
SELECT broker.end_conversation(near('d'));
SELECT count(*) FROM broker.conversation_groups WHERE conversation_group_id = :chosen AND service_name = 'pair/near';
BEGIN;
SELECT broker.end_conversation(near('a'));
SELECT count(*) FROM broker.conversation_groups WHERE conversation_group_id = :chosen AND service_name = 'pair/near';
CALL dialog('e', '{hello}', in_group => :chosen);
COMMIT;
SELECT broker.send(far('e'), 'anew');
SELECT take('near', in_group => :chosen);

-- Applications derive group ids from their own keys.
SET debug_discard_caches = 0;
SELECT count(broker.begin_dialog('pair/near', 'pair/far', related_group => id::uuid))
FROM (SELECT md5(i::text) FROM generate_series(1, 500) AS i
      UNION ALL SELECT lpad(to_hex(i), 32, '0') FROM generate_series(0, 20) AS i
      UNION ALL SELECT rpad(to_hex(i), 32, '0') FROM generate_series(1, 15) AS i
      UNION ALL SELECT repeat('f', 32)) AS ids (id);

SELECT count(broker.end_conversation(conversation_handle, cleanup => true))
FROM broker.conversation_endpoints WHERE service_name LIKE 'pair/%';
RESET debug_discard_caches;
TABLE stored;

DROP SCHEMA pair CASCADE;
