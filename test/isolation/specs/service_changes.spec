# A move of a service, or a drop of its queue, waits for those who have written to the queue, and so misses nothing.

setup
{
    SET debug_discard_caches = 0;
    CREATE SCHEMA changes;
    SET search_path = changes;
    SELECT broker.create_service('changes/' || side, broker.create_queue(side)) FROM unnest(ARRAY['near', 'far']) AS side;
    SELECT broker.create_queue('elsewhere');
    CREATE TABLE dialog AS SELECT broker.begin_dialog('changes/near', 'changes/far') AS handle;
    SELECT broker.send(handle, 'first') FROM dialog;

    CREATE FUNCTION take(queue regclass) RETURNS text LANGUAGE sql
    RETURN (SELECT string_agg(CASE kind WHEN 'message' THEN message_body ELSE kind END, ' ')
            FROM broker.receive(queue, NULL, max_groups => NULL));
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA changes CASCADE;
}

session a
setup           { SET search_path = changes; BEGIN; }
step a_send     { SELECT broker.send(handle, 'second') FROM dialog; }
step a_post     { SELECT broker.post('changes/far', 'posted'); }
step a_take     { SELECT take('far'); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup           { SET search_path = changes; }
step b_move     { SELECT broker.alter_service('changes/far', queue => 'elsewhere'); }
step b_drop     { DROP VIEW far; }
step b_moved    { SELECT message_body FROM elsewhere ORDER BY 1; }
step b_told     { SELECT take('near'); }

permutation a_send b_move a_commit b_moved
permutation a_post b_move a_commit b_moved
permutation a_take b_move a_rollback b_moved
permutation a_send b_drop a_commit b_told
