-- Look-ups end although invalidations never do. Only a server with assertions can discard its caches all the time.
SELECT FROM broker.create_service('discarding', broker.create_queue('discarding'));
SELECT FROM pg_settings, set_config(name, least(max_val::int, 1)::text, false) WHERE name = 'debug_discard_caches';
SELECT FROM broker.send(broker.begin_dialog('discarding', 'discarding'), 'arrived');
SELECT message_body FROM broker.receive('discarding');
SELECT broker.metrics() ~ 'queue_depth\{.*discarding"} 0' AS is_labelled;
RESET debug_discard_caches;
DROP VIEW discarding;
