-- Posts in one session: what arrives, in which order, and what is refused.
\i sql/support/pair.sql
CREATE FUNCTION bodies(top int DEFAULT NULL, max_groups int DEFAULT NULL, in_group uuid DEFAULT NULL) RETURNS text
LANGUAGE sql
RETURN (SELECT coalesce(string_agg(coalesce(message_body, 'NULL'), ' '), 'nothing')
        FROM broker.receive('far', top, conversation_group => in_group, max_groups => max_groups));

SELECT broker.post('pair/far', 42), broker.post('pair/far', bytes => '\x00ff', key => 'k'), broker.post('pair/far');
SELECT priority, conversation_group_id IS NOT NULL, conversation_handle, message_sequence_number, service_name,
       service_contract_name, message_type_name, kind, message_body, message_bytes, message_key, status
FROM far ORDER BY queuing_order;
SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL);

-- A key is a group, and keeps its order across calls. The empty key is a key.
SELECT broker.post_batch('pair/far', '{a1, a2, NULL, a4}'::text[], keys => '{a, a, a, a}');
SELECT broker.post('pair/far', 'a5'::text, key => 'a');
SELECT bodies(2), bodies(), bodies();
SELECT broker.post_batch('pair/far', '{1, 2, 1, 2, 3}'::int[], keys => '{"", "", b, b, NULL}');
SELECT message_key, count(*), count(DISTINCT conversation_group_id) FROM far GROUP BY 1 ORDER BY 1;
SELECT bodies(in_group => conversation_group_id) FROM (SELECT * FROM far WHERE message_key IS NULL) m;
SELECT bodies(max_groups => 1), bodies(max_groups => 1), bodies();

-- Posts without a key use up none of max_groups, whichever service they are for.
SELECT broker.create_service('pair/second', 'far');
SELECT broker.post_batch(service, '{u, u, u}'::text[]) FROM unnest('{pair/far, pair/second}'::text[]) AS service;
SELECT bodies(5, 1), bodies(5, 1);

-- A batch longer than is stored at once, with bodies that go out of line.
SELECT broker.post_batch('pair/far', array_agg(repeat(md5(n::text), CASE WHEN n % 100 = 0 THEN 50000 ELSE 1 END)),
                         keys => array_agg('k'::text))
FROM generate_series(1, 1000) AS n;
SET debug_discard_caches = 0;
SELECT count(*), bool_and(message_body = repeat(md5(ordinality::text), CASE WHEN ordinality % 100 = 0 THEN 50000 ELSE 1 END))
FROM broker.receive('far', NULL) WITH ORDINALITY;
RESET debug_discard_caches;
SELECT broker.post_batch('pair/far', '{}'::text[]), broker.post_batch('pair/far', bytes => '{"\\x01", NULL}');
SELECT message_bytes FROM broker.receive('far', NULL);

-- A transaction receives its own posts, and a rollback puts back what it took.
SELECT broker.post_batch('pair/far', '{k1, k2}'::text[], keys => '{k, k}');
BEGIN;
SELECT broker.post('pair/far', 'k3'::text, key => 'k');
SAVEPOINT s;
SELECT bodies(1), bodies(), broker.post('pair/far', 'undone'::text);
ROLLBACK TO s;
SELECT bodies();
ROLLBACK;
SELECT bodies();

-- A delayed post is seen but not received, and does not hold up its key.
SELECT broker.post('pair/far', 'tomorrow'::text, key => 'k', delay => '1 day'),
       broker.post('pair/far', 'now'::text, key => 'k', delay => '0');
SELECT message_body, status FROM far ORDER BY queuing_order;
SELECT bodies(), bodies();

-- A duplicate key counts for one service, also once the post is received, but not if it was rolled back.
SELECT broker.post('pair/far', 1, dedup_key => 'd'), broker.post('pair/far', 2, dedup_key => 'd'), bodies();
SELECT broker.post('pair/far', 3, dedup_key => 'd'), broker.post('pair/second', 4, dedup_key => 'd'), bodies();
BEGIN;
SELECT broker.post('pair/far', 5, dedup_key => 'e');
ROLLBACK;
SELECT broker.post('pair/far', 6, dedup_key => 'e'), bodies();
SELECT broker.alter_service('pair/second', dedup_window => '0');
SELECT broker.post('pair/second', 7, dedup_key => 'f'), broker.post('pair/second', 8, dedup_key => 'f'), bodies();

-- Errors. A batch with one bad element stores none.
SELECT broker.create_message_type('pair/json', 'json');
SELECT broker.create_contract('pair/asks', '{pair/json}'), broker.create_contract('pair/answers', '{DEFAULT}', '{pair/json}');
SELECT broker.alter_service('pair/second', contracts => '{pair/answers}');
SELECT try($$SELECT broker.post('pair/second', 1, 'pair/json')$$);
SELECT broker.alter_service('pair/second', contracts => '{pair/answers, pair/asks}');
SELECT try($$SELECT broker.post('pair/second', '{'::text, 'pair/json', dedup_key => 'g')$$);
SELECT try($$SELECT broker.post_batch('pair/second', '{1, x}'::text[], 'pair/json')$$);
SELECT try($$SELECT broker.post('pair/nobody')$$);
SELECT try($$SELECT broker.post(NULL)$$);
SELECT try($$SELECT broker.post('pair/far', 1, 'pair/none')$$);
SELECT try($$SELECT broker.post('pair/far', 1, 'http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog')$$);
SELECT try($$SELECT broker.post('pair/far', 1, bytes => '')$$);
SELECT try($$SELECT broker.post('pair/far', delay => '-1 microsecond')$$);
SELECT try($$SELECT broker.post('pair/far', key => repeat('k', 1025))$$);
SELECT try($$SELECT broker.post('pair/far', dedup_key => repeat('k', 1025))$$);
SELECT try($$SELECT broker.post_batch('pair/far', '{1}'::int[], keys => ARRAY[repeat('k', 1025)])$$);
SELECT try($$SELECT broker.post_batch('pair/far', '{1, 2}'::int[], keys => '{k}')$$);
BEGIN READ ONLY;
SELECT try($$SELECT broker.post('pair/far')$$);
SELECT try($$SELECT broker.post_batch('pair/far')$$);
ROLLBACK;
SELECT broker.post('pair/far', 'longest'::text, key => repeat('k', 1024), dedup_key => repeat('k', 1024)), bodies();

-- A waiting post keeps the names of definitions that are dropped.
SELECT broker.post('pair/second', 1, 'pair/json');
SELECT broker.alter_service('pair/second', reset => '{contracts, dedup_window}');
SELECT broker.drop_contract('pair/asks'), broker.drop_contract('pair/answers'), broker.drop_message_type('pair/json');
SELECT service_contract_name, message_type_name FROM broker.receive('far');

-- A service takes its posts along when it moves, and leaves nothing when it is dropped.
SELECT broker.post_batch('pair/second', '{k1, k2, u}'::text[], keys => '{k, k, NULL}'),
       broker.post('pair/second', 'later'::text, delay => '1 day', dedup_key => 'h'), broker.post('pair/far', 'stays'::text);
SELECT broker.alter_service('pair/second', queue => 'near');
SELECT message_body, status FROM near ORDER BY queuing_order;
SELECT bodies();
SELECT message_body FROM broker.receive('near', conversation_group => (SELECT conversation_group_id FROM near WHERE message_body = 'k1'));
SELECT service_id AS id FROM broker.services WHERE name = 'pair/second' \gset
SELECT broker.drop_service('pair/second');
SELECT (SELECT count(*) FROM near), (SELECT count(*) FROM broker.sb_alarm WHERE service_id = :id),
       (SELECT count(*) FROM broker.sb_dedup_key WHERE service_id = :id), (SELECT count(*) FROM broker.sb_key_claim);
SELECT message_body FROM far;
DROP SCHEMA pair CASCADE;
