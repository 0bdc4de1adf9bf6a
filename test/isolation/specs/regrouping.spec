# Multicasts and moves wait for the groups that they touch, and find out what happened meanwhile.

setup
{
    SET debug_discard_caches = 0;
    CREATE SCHEMA rg;
    SELECT broker.create_service('rg/near', broker.create_queue('rg.near')),
           broker.create_service('rg/far', broker.create_queue('rg.far'));
    CREATE TABLE rg.dialogs AS SELECT n, broker.begin_dialog('rg/near', 'rg/far') AS handle FROM generate_series(1, 3) n;
    CREATE FUNCTION rg.handle(int) RETURNS uuid LANGUAGE sql AS 'SELECT handle FROM rg.dialogs WHERE n = $1';
    CREATE FUNCTION rg.group_of(int) RETURNS uuid LANGUAGE sql AS
        'SELECT conversation_group_id FROM broker.conversation_endpoints WHERE conversation_handle = rg.handle($1)';
    CREATE FUNCTION rg.multicast(body text, VARIADIC ns int[]) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM broker.multicast(ARRAY(SELECT rg.handle(n) FROM unnest(ns) n), body);
        RETURN 'sent';
    EXCEPTION WHEN undefined_object THEN
        RETURN replace(SQLERRM, rg.handle(2)::text, '2');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA rg CASCADE;
}

session holder
setup           { BEGIN; }
step h_send     { SELECT broker.send(rg.handle(2), 'h'); }
step h_end      { SELECT broker.end_conversation(rg.handle(2)); }
step h_move     { SELECT broker.move_conversation(rg.handle(2), rg.group_of(3)); }
step h_commit   { COMMIT; }

session a
setup           { BEGIN; }
step a_upwards  { SELECT rg.multicast('a', 1, 2, 3); }
step a_send     { SELECT broker.send(rg.handle(2), 'a'); }
step a_move     { SELECT broker.move_conversation(rg.handle(1), rg.group_of(2)); }
step a_commit   { COMMIT; }

session b
step b_downwards { SELECT rg.multicast('b', 3, 2, 1); }
step b_send     { SELECT broker.send(rg.handle(3), 'b'); }
step bodies     { SELECT string_agg(message_body, '' ORDER BY queuing_order) AS bodies FROM rg.far
                  GROUP BY conversation_handle ORDER BY 1; }
step groups     { SELECT string_agg(n::text, ',' ORDER BY n) AS members FROM broker.conversation_groups g
                  LEFT JOIN rg.dialogs ON rg.group_of(n) = conversation_group_id
                  WHERE service_name = 'rg/near' GROUP BY conversation_group_id ORDER BY 1; }

# Taken in the order given, each publisher would hold the group that the other needs last.
permutation h_send a_upwards b_downwards h_commit a_commit bodies

# A conversation that ends during the wait undoes the sends before it.
permutation h_end a_upwards h_commit a_commit bodies

# A sender that waited for the old group goes on to lock the new one.
permutation h_move a_send h_commit b_send a_commit bodies groups

# A move into a group whose last member leaves meanwhile makes it anew.
permutation h_end a_move h_commit a_commit groups
permutation h_move a_move h_commit a_commit groups
