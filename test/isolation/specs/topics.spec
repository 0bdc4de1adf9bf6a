# A publish, a subscription and a drop that meet.

setup
{
    SET debug_discard_caches = 0;
    DO $$ BEGIN
        PERFORM broker.create_service(name, broker.create_queue(name)) FROM unnest(ARRAY['topic_one', 'topic_two']) AS name;
        PERFORM broker.create_topic('topic'), broker.subscribe('topic', 'topic_one');
    END $$;
}

teardown
{
    SET client_min_messages = warning;
    DROP VIEW IF EXISTS topic_one, topic_two;
    DO $$ BEGIN PERFORM broker.drop_topic('topic', if_exists => true); END $$;
}

session a
setup { BEGIN; SET LOCAL client_min_messages = warning; }
step a_subscribe { DO $$ BEGIN PERFORM broker.subscribe('topic', 'topic_two'); END $$; }
step a_drop_queue { DROP VIEW topic_one; }
step a_drop_topic { DO $$ BEGIN PERFORM broker.drop_topic('topic'); END $$; }
step a_commit { COMMIT; }

session b
step b_publish { SELECT broker.publish('topic'); }
step b_subscribe { SELECT broker.subscribe('topic', 'topic_two'); }
step b_drop_service { SELECT broker.drop_service('topic_two'); }

permutation a_subscribe b_publish a_commit b_publish
permutation b_subscribe a_drop_queue b_publish a_commit
permutation a_subscribe b_subscribe a_commit
permutation a_subscribe b_drop_service a_commit
permutation a_drop_topic b_subscribe a_commit
