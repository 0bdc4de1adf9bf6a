# A group has one reader or sender at a time. Readers pass it over, the rest wait, and the far side does neither.

setup
{
    SET debug_discard_caches = 0;
    CREATE SCHEMA locks;
    SET search_path = locks;
    SELECT broker.create_service('locks/' || side, broker.create_queue(side, max_attempts => 0))
    FROM unnest(ARRAY['near', 'far']) AS side;

    -- x1 and x2 wait on conversation x, and y1 on y. The initiator of x is alone in the group g().
    CREATE FUNCTION g() RETURNS uuid LANGUAGE sql RETURN md5('g')::uuid;
    CREATE TABLE dialogs AS
    SELECT name, broker.begin_dialog('locks/near', 'locks/far', related_group => in_group) AS near, NULL::uuid AS far
    FROM (VALUES ('x', g()), ('y', NULL)) AS d (name, in_group);
    SELECT broker.send_batch(near, CASE name WHEN 'x' THEN ARRAY['x1', 'x2'] ELSE ARRAY['y1'] END) FROM dialogs;
    UPDATE dialogs SET far = conversation_handle FROM far WHERE left(message_body, 1) = name;

    CREATE FUNCTION near(text) RETURNS uuid LANGUAGE sql RETURN (SELECT near FROM dialogs WHERE name = $1);
    CREATE FUNCTION far(text) RETURNS uuid LANGUAGE sql RETURN (SELECT far FROM dialogs WHERE name = $1);
    CREATE FUNCTION take(name text, top int DEFAULT NULL) RETURNS text LANGUAGE sql
    RETURN (SELECT string_agg(message_sequence_number || ':' || coalesce(message_body, kind), ' ')
            FROM broker.receive('far', top, conversation => far(name), max_groups => NULL));

    -- Errors name a handle, which differs from run to run.
    CREATE PROCEDURE put(handle uuid, body text) LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM broker.send(handle, body);
    EXCEPTION WHEN undefined_object OR object_not_in_prerequisite_state THEN
        RAISE NOTICE 'refused: %', SQLSTATE;
    END $$;
    CREATE PROCEDURE finish(handle uuid) LANGUAGE sql AS 'SELECT broker.end_conversation(handle)';
    CREATE PROCEDURE enter(in_group uuid DEFAULT g()) LANGUAGE sql
        AS $$SELECT broker.begin_dialog('locks/near', 'locks/far', related_group => in_group)$$;
    CREATE FUNCTION group_of(handle uuid) RETURNS uuid LANGUAGE sql
    RETURN (SELECT conversation_group_id FROM broker.conversation_endpoints WHERE conversation_handle = handle);

    -- The id of a group that has not committed.
    CREATE FUNCTION founded() RETURNS uuid LANGUAGE sql
    RETURN (SELECT application_name::uuid FROM pg_stat_activity WHERE application_name LIKE '________-____-%');
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA locks CASCADE;
}

session a
setup           { SET search_path = locks; SET application_name = a; BEGIN; }
step a_take     { SELECT take('x', 1); }
step a_lock     { SELECT broker.get_conversation_group('far') IS NOT NULL AS locked; }
step a_send     { CALL put(near('x'), 'a'); }
step a_send_y   { CALL put(near('y'), 'a'); }
step a_reply    { CALL put(far('x'), 'a'); }
step a_end      { CALL finish(near('x')); }
step a_end_far  { CALL finish(far('x')); }
step a_join     { CALL enter(); }
step a_move     { SELECT broker.move_conversation(near('x'), md5('other')::uuid); }
step a_stall    { LOCK broker.sb_message; }
step a_stall_g  { LOCK broker.sb_group; }
step a_end_y    { CALL finish(near('y')); }
step a_join_y   { CALL enter(group_of(near('y'))); }
step a_move_y   { SELECT broker.move_conversation(near('y'), g()); }
step a_found    { SELECT count(set_config('application_name', group_of(h)::text, false))
                  FROM broker.begin_dialog('locks/near', 'locks/far') AS h; }
step a_save     { SAVEPOINT s; }
step a_undo     { ROLLBACK TO s; }
step a_release  { RELEASE s; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup           { SET search_path = locks; }
step b_serial   { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM dialogs; }
step b_take     { SELECT take('x'); }
step b_take_y   { SELECT take('y'); }
step b_take_any { SELECT take(NULL); }
step b_lock     { SELECT broker.get_conversation_group('far') IS NOT NULL AS locked; }
step b_ready    { CALL broker.wait('far', '0'); }
step b_send     { CALL put(near('x'), 'b'); }
step b_reply    { CALL put(far('x'), 'b'); }
step b_end      { CALL finish(near('x')); }
step b_join     { CALL enter(); }
step b_move_y   { SELECT broker.move_conversation(far('y'), conversation_group_id) FROM broker.conversation_endpoints
                  WHERE conversation_handle = far('x'); }
step b_send_y   { CALL put(near('y'), 'b'); }
step b_join_y   { CALL enter(group_of(near('y'))); }
step b_join_new { CALL enter(founded()); }
step b_groups   { SELECT count(*) AS groups, sum(members) AS members, max(members) AS largest
                  FROM (SELECT (SELECT count(*) FROM broker.conversation_endpoints e
                                WHERE e.conversation_group_id = g.conversation_group_id) AS members
                        FROM broker.conversation_groups g WHERE queue = 'near'::regclass) AS sizes; }
step b_commit   { COMMIT; }
step b_group    { SELECT (SELECT count(*) FROM broker.conversation_groups WHERE conversation_group_id = g()) AS groups,
                         (SELECT count(*) FROM broker.conversation_endpoints WHERE conversation_group_id = g()) AS members; }

# Readers pass over a locked group, even one that they name, and get what is left when it is free.
permutation a_take b_take b_take_any b_lock b_ready a_commit b_take
permutation b_take_y a_lock b_take_any b_ready a_rollback b_take
permutation a_reply b_take_any b_ready a_commit b_take

# The lock covers every member of the group.
permutation b_move_y a_take b_take_any b_take_y a_commit b_take_y

# A rollback to a savepoint frees only a group that was locked since.
permutation a_save a_take a_undo b_take a_commit
permutation a_save a_take a_release b_take a_commit b_take
permutation b_take_y a_lock a_save a_take a_undo b_take b_ready a_commit b_take
permutation b_take_y a_lock a_save a_end_far a_undo b_take b_ready a_commit b_take

# The two sides never block each other.
permutation a_take b_send b_end a_commit b_take
permutation a_send b_take b_reply a_commit b_take

# Senders take turns, in commit order and with no gap. A sender also waits for its side's reader.
permutation a_send b_send a_commit b_take
permutation a_send b_send a_rollback b_take
permutation a_take b_reply a_commit

# A late commit is not skipped, although a later message has been received.
permutation a_send_y b_send b_take b_take_y a_commit b_take_any

# A sender that waited finds the conversation ended, or in its new group.
permutation a_end b_send a_commit b_take
permutation a_end b_send a_rollback b_take
permutation a_move b_send a_commit b_take b_group

# So does whoever gets the lock that it waited for, because another member keeps the group.
permutation b_join a_end b_send a_commit b_take
permutation b_join a_move b_end a_commit b_take b_group

# A serializable sender is not failed by what happened to either side since its snapshot.
permutation b_serial a_send a_take a_commit b_send b_reply b_commit b_take

# A joiner makes anew the group that an ender removed, and an ender leaves the group that a joiner entered.
permutation a_end b_join a_commit b_group
permutation a_end b_join a_rollback b_group
permutation a_join b_end a_commit b_group
permutation a_join b_end a_rollback b_group

# Two who make the same group get one.
permutation b_end a_join b_join a_commit b_group
permutation b_end a_join b_join a_rollback b_group

# The lock of a group with one member also keeps out a second, and goes on as the lock of both.
permutation a_send_y b_join_y a_commit b_groups
permutation a_join_y b_send_y a_commit b_groups b_take_y
permutation a_join_y b_join_y a_commit b_groups
permutation a_join_y b_join_y a_rollback b_groups
permutation a_save a_join_y b_send_y a_undo a_commit b_groups
permutation a_send_y a_save a_join_y a_undo b_send_y a_commit b_groups b_take_y

# A joiner waits to see whether that member begins, stays or leaves.
permutation a_found b_join_new a_commit b_groups
permutation a_found b_join_new a_rollback b_groups
permutation a_end_y b_join_y a_commit b_groups
permutation a_end_y b_join_y a_rollback b_groups
permutation a_move_y b_join_y a_commit b_groups

# A reader that has seen a message, and is overtaken before it locks the group, looks again.
permutation a_stall b_take a_take a_commit
permutation b_move_y a_stall_g b_take a_take a_commit
