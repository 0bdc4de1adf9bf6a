# In REPEATABLE READ and SERIALIZABLE, a receive takes only what its snapshot can make sense of, and the
# broker's own rows cause no serialization failure.
#
# The conversation "lone" has a group to itself. "left" and "right" share one on the initiator's side.

setup
{
    SET debug_discard_caches = 0;
    SELECT FROM broker.create_service('isolated_client', broker.create_queue('isolated_client'));
    SELECT FROM broker.create_service('isolated_server', broker.create_queue('isolated_server'));
    CREATE TABLE isolated_dialogs (name text, client uuid, server uuid);
    DO $$
    DECLARE
        shared uuid := gen_random_uuid();
        name text;
        client uuid;
    BEGIN
        FOREACH name IN ARRAY ARRAY['lone', 'left', 'right'] LOOP
            client := broker.begin_dialog('isolated_client', 'isolated_server',
                                          related_group => CASE WHEN name <> 'lone' THEN shared END);
            PERFORM broker.send(client);
            INSERT INTO isolated_dialogs SELECT name, client, conversation_handle FROM broker.receive('isolated_server');
        END LOOP;
    END $$;
    CREATE FUNCTION isolated_reply(dialog text, body text) RETURNS void LANGUAGE sql AS
        $$ SELECT broker.send(server, body) FROM isolated_dialogs WHERE name = dialog $$;
}

teardown
{
    DROP FUNCTION isolated_reply;
    DROP TABLE isolated_dialogs;
    DROP VIEW isolated_client, isolated_server;
}

session old
step repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM isolated_dialogs LIMIT 0; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM isolated_dialogs LIMIT 0; }
step old_takes { SELECT message_body FROM broker.receive('isolated_client', top => NULL); }
step old_waits { SELECT message_body FROM broker.receive('isolated_client', wait => '-1'); }
step old_locks { SELECT broker.get_conversation_group('isolated_client') IS NOT NULL AS locked; }
step old_sends { SELECT FROM isolated_reply('lone', 'from old'); }
step old_times { SELECT FROM isolated_dialogs, broker.begin_conversation_timer(client, '1 day') WHERE name = 'lone'; }
step old_relates
{
    SELECT FROM isolated_dialogs,
        broker.begin_dialog('isolated_client', 'isolated_server', related_conversation => client)
    WHERE name = 'lone';
}
step old_commits { COMMIT; }

session new
step new_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step new_sends { SELECT FROM isolated_reply('lone', 'from new'); }
step new_sends_shared { SELECT FROM isolated_reply('left', 'left'); SELECT FROM isolated_reply('right', 'right'); }
step new_takes { SELECT message_body FROM broker.receive('isolated_client'); }
step new_commits { COMMIT; }

# The sender committed after the snapshot.
permutation repeatable_read new_sends old_takes old_locks old_waits old_commits old_takes
permutation serializable new_sends old_takes old_locks old_waits old_commits old_takes
permutation new_sends repeatable_read new_sends old_takes old_commits old_takes

# The group's last reader did, so what it made of the earlier message cannot be seen.
permutation new_sends new_sends repeatable_read new_takes old_takes old_locks old_waits old_commits old_takes
permutation new_sends_shared repeatable_read new_takes old_takes old_locks old_waits old_commits old_takes

# That holds even once the transaction has changed the conversation itself.
permutation new_sends new_sends repeatable_read new_takes old_times old_takes old_commits old_takes
permutation new_sends new_sends repeatable_read new_takes old_relates old_takes old_commits old_takes

# A reader of another group is no obstacle, and a transaction gets what it sent itself.
permutation new_sends new_sends_shared repeatable_read new_takes old_takes old_commits
permutation repeatable_read old_sends old_takes old_commits

# A sender follows whoever has sent and received since its snapshot.
permutation repeatable_read new_sends new_takes new_sends old_sends old_commits old_takes
permutation serializable new_serializable new_sends new_takes new_sends old_sends new_commits old_commits old_takes
