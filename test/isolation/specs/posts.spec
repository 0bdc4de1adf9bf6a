# Posts commit in any order and wait for nothing but a duplicate. A key has one reader at a time.

setup
{
    SET debug_discard_caches = 0;
    SELECT FROM broker.create_service('posts', broker.create_queue('posts_inbox', max_attempts => 0));
    CREATE FUNCTION posts_take(top int) RETURNS text LANGUAGE sql
    RETURN (SELECT coalesce(string_agg(message_body, ' ' ORDER BY message_key, ordinality), 'nothing')
            FROM broker.receive('posts_inbox', top, max_groups => NULL) WITH ORDINALITY);
    CREATE PROCEDURE posts_put(body text, key text DEFAULT NULL) LANGUAGE sql
    AS $$ SELECT FROM broker.post('posts', body, key => key) $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP VIEW posts_inbox CASCADE;
    DROP PROCEDURE posts_put;
}

session a
step a_begin { BEGIN; }
step a_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM 1; END $$; }
step a_post { CALL posts_put('late'); CALL posts_put('late-x', 'x'); }
step a_post_y { CALL posts_put('a-y', 'y'); }
step a_once { SELECT broker.post('posts', 'a'::text, dedup_key => 'd'); }
step a_one { SELECT posts_take(1); }
step a_all { SELECT posts_take(NULL); }
step a_lock { SELECT broker.get_conversation_group('posts_inbox') IS NOT NULL AS locked; }
step a_save { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_prepare { PREPARE TRANSACTION 'posts'; }
step a_commit_prepared { COMMIT PREPARED 'posts'; }
step a_rollback_prepared { ROLLBACK PREPARED 'posts'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_unkeyed { CALL posts_put('u1'); CALL posts_put('u2'); }
step b_keyed { CALL posts_put('x1', 'x'); CALL posts_put('x2', 'x'); }
step b_post_y { CALL posts_put('b-y', 'y'); }
step b_once { SELECT broker.post('posts', 'b'::text, dedup_key => 'd'); }
step b_one { SELECT posts_take(1); }
step b_one_x { SELECT message_body FROM broker.receive('posts_inbox', conversation_group => (SELECT conversation_group_id FROM posts_inbox WHERE message_body = 'x1')); }
step b_all { SELECT posts_take(NULL); }
step b_commit { COMMIT; }

# A post that commits late is not skipped, though later ones have been read.
permutation a_begin a_post b_unkeyed b_keyed b_all b_all a_commit b_all
permutation a_begin a_post a_prepare b_unkeyed b_keyed b_all b_all a_commit_prepared b_all

# Nor is one that comes back after the mark has passed it.
permutation b_unkeyed a_begin a_one b_one b_all a_rollback b_all
permutation b_unkeyed a_begin a_save a_one a_one a_undo b_all a_commit
permutation b_unkeyed a_begin a_one a_one a_prepare b_all a_rollback_prepared b_all

# The claim on a key lasts as long as its reader's transaction, and stops no poster.
permutation b_keyed a_begin a_one b_post_y b_keyed b_all a_one a_commit b_all
permutation b_keyed a_begin a_one b_all a_rollback b_all
permutation b_keyed a_begin a_save a_one b_all a_undo b_one a_one a_commit
permutation b_keyed a_begin a_all a_prepare b_keyed b_all a_rollback_prepared b_all
permutation b_keyed a_begin a_all a_prepare b_keyed b_all a_commit_prepared b_all

# get_conversation_group locks a key, or one post without a key.
permutation b_keyed a_begin a_lock b_all a_all a_commit
permutation b_unkeyed a_begin a_lock b_all a_all a_commit

# Once its holder is prepared, shared memory forgets it, and only the claim's row keeps readers from the key.
permutation b_keyed a_begin a_lock a_prepare b_all a_commit_prepared b_all

# A snapshot must see the post, and what the key's last reader did.
permutation a_snapshot b_unkeyed b_keyed a_all a_commit a_all
permutation b_keyed b_post_y a_snapshot b_one_x a_all a_commit a_all

# The same keys in opposite orders.
permutation a_begin b_begin a_post b_post_y a_post_y b_keyed b_commit a_commit b_all

# A duplicate waits to learn whether it is one.
permutation a_begin a_once b_once a_commit b_all
permutation a_begin a_once b_once a_rollback b_all
permutation a_snapshot b_once a_once a_commit b_all
