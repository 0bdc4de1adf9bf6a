-- What it costs to receive from a group does not follow the number of its conversations.
SET debug_discard_caches = 0;
SELECT broker.create_queue('large_groups_own'), broker.create_queue('large_groups_far');
SELECT broker.create_service('large_groups_own', 'large_groups_own'),
       broker.create_service('large_groups_far', 'large_groups_far');

CREATE TABLE large_groups_dialogs AS
SELECT n, broker.begin_dialog('large_groups_own', 'large_groups_far',
                              related_group => 'aaaaaaaa-aaaa-4aaa-aaaa-aaaaaaaaaaaa') AS handle
FROM generate_series(1, 20000) n;

CREATE PROCEDURE large_groups_answer(VARIADIC numbers int[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker.send(handle, n) FROM large_groups_dialogs WHERE n = ANY (numbers);
    PERFORM broker.send(conversation_handle, message_body)
    FROM broker.receive('large_groups_far', NULL, max_groups => NULL);
END $$;

CREATE FUNCTION large_groups_receive(arguments text, OUT messages int, OUT cheap boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM broker.receive(%L, NULL %s)',
                   'large_groups_own', arguments) INTO plan;
    messages := (plan #>> '{0,Plan,Actual Rows}')::numeric;
    cheap := (plan #>> '{0,Plan,Shared Hit Blocks}')::int + (plan #>> '{0,Plan,Shared Read Blocks}')::int < 200;
END $$;

CALL large_groups_answer(5, 10000, 19999);
SELECT * FROM large_groups_receive('');
CALL large_groups_answer(6, 19998);
SELECT * FROM large_groups_receive(', conversation_group => ''aaaaaaaa-aaaa-4aaa-aaaa-aaaaaaaaaaaa''');

-- Every member is found when both lists are long.
SELECT ARRAY(SELECT generate_series(100, 20000, 20)) AS many \gset
CALL large_groups_answer(VARIADIC :'many'::int[]);
SELECT count(DISTINCT message_body)
FROM broker.receive('large_groups_own', NULL, conversation_group => 'aaaaaaaa-aaaa-4aaa-aaaa-aaaaaaaaaaaa');

SELECT broker.drop_service('large_groups_own'), broker.drop_service('large_groups_far');
SELECT broker.drop_queue('large_groups_own'), broker.drop_queue('large_groups_far');
