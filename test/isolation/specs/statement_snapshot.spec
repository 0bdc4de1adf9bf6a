# A statement is handed a message only if it can see the rows that were committed with it.
#
# The reader's statements take their snapshot and then stop at a gate, in an argument of the receive.
# Meanwhile an order and its message commit.

setup
{
    SET debug_discard_caches = 0;
    CREATE TABLE snapshot_orders (id text);
    CREATE TABLE snapshot_log (id text UNIQUE);
    CREATE FUNCTION snapshot_gate() RETURNS int LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 1; END $$;
    CREATE FUNCTION snapshot_has_order(text, text) RETURNS boolean LANGUAGE plpgsql STABLE AS
        $$ BEGIN RETURN EXISTS (SELECT FROM snapshot_orders WHERE id = $1); END $$;
    CREATE OPERATOR === (LEFTARG = text, RIGHTARG = text, FUNCTION = snapshot_has_order);
    SELECT FROM broker.create_queue('snapshot_inbox');
    SELECT FROM broker.create_service('snapshot', 'snapshot_inbox');
}

teardown
{
    SET client_min_messages = warning;
    DROP VIEW snapshot_inbox;
    DROP TABLE snapshot_orders, snapshot_log;
    DROP FUNCTION snapshot_gate, snapshot_has_order CASCADE;
}

session sender
step close_gate { SELECT FROM pg_advisory_lock(1); }
step open_gate { SELECT FROM pg_advisory_unlock(1); }
step place_order
{
    INSERT INTO snapshot_orders VALUES ('a');
    SELECT FROM broker.send(broker.begin_dialog('snapshot', 'snapshot'), 'a'::text);
}
step make_volatile { ALTER FUNCTION snapshot_has_order VOLATILE; }

session reader
step plain { SELECT message_body FROM broker.receive('snapshot_inbox', snapshot_gate()); }
step inserting
{
    INSERT INTO snapshot_log SELECT message_body FROM broker.receive('snapshot_inbox', snapshot_gate()) RETURNING id;
}
step joining { SELECT message_body, id FROM broker.receive('snapshot_inbox', snapshot_gate()) LEFT JOIN snapshot_orders ON true; }
step subquery
{
    WITH m AS MATERIALIZED (SELECT message_body FROM broker.receive('snapshot_inbox', snapshot_gate()))
    SELECT message_body, (SELECT id FROM snapshot_orders) FROM m;
}
step updating
{
    UPDATE snapshot_orders SET id = 'done' FROM broker.receive('snapshot_inbox', snapshot_gate()) RETURNING message_body, id;
}
step by_function
{
    SELECT message_body, snapshot_has_order(message_body, '') FROM broker.receive('snapshot_inbox', snapshot_gate());
}
step by_operator { SELECT message_body, message_body === '' AS found FROM broker.receive('snapshot_inbox', snapshot_gate()); }
step by_builtin
{
    SELECT message_body, query_to_xml('TABLE snapshot_orders', true, true, '')::text ~ '<id>' AS found
    FROM broker.receive('snapshot_inbox', snapshot_gate());
}
step plain_wait { SELECT message_body FROM broker.receive('snapshot_inbox', snapshot_gate(), '-1'); }
step joining_wait
{
    SELECT message_body, id FROM broker.receive('snapshot_inbox', snapshot_gate(), '-1') LEFT JOIN snapshot_orders ON true;
}
step waiting { SELECT message_body FROM snapshot_inbox; }

# The exception: these read no table, so they take what has committed.
permutation close_gate plain place_order open_gate
permutation close_gate inserting place_order open_gate
permutation close_gate plain_wait place_order open_gate

# These leave the message for the next statement, which sees its order.
permutation close_gate joining place_order open_gate joining
permutation close_gate subquery place_order open_gate subquery
permutation close_gate by_function place_order open_gate by_function
permutation close_gate by_operator place_order open_gate by_operator
permutation close_gate by_builtin place_order open_gate by_builtin
permutation place_order plain close_gate updating place_order open_gate waiting

# A wait without end comes back empty, since nothing that it may take can still arrive.
permutation close_gate joining_wait place_order open_gate joining_wait

# A VOLATILE function takes its own snapshot, and the reader notices the change.
permutation by_function make_volatile close_gate by_function place_order open_gate
