-- In view X_metrics a text column is a label. Any other is the metric service_broker_X_COLUMN, and its comment is
-- the help text. So an exporter that runs queries serves the same metrics as broker.metrics().

CREATE VIEW broker.database_metrics WITH (security_barrier) AS
SELECT current_database()::text AS database,
       (broker.sb_pause_reason() IS NOT NULL)::integer AS paused,
       pg_stat_get_live_tuples('broker.sb_endpoint'::regclass) AS endpoints,
       (SELECT count(*) FROM (SELECT FROM broker.sb_backoff LIMIT 10000) first) AS backing_off,
       (SELECT count(*) FROM (SELECT FROM broker.sb_dead_letter LIMIT 10000) first) AS dead_letters,
       pg_stat_get_dead_tuples('broker.sb_message'::regclass)
           + pg_stat_get_dead_tuples('broker.sb_endpoint'::regclass) AS dead_rows
WHERE pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW broker.database_metrics IS 'the metrics of this database, for pg_monitor';
COMMENT ON COLUMN broker.database_metrics.paused IS '1 if no background work runs in the database.';
COMMENT ON COLUMN broker.database_metrics.endpoints IS 'Open sides of conversations, estimated.';
COMMENT ON COLUMN broker.database_metrics.backing_off IS 'Messages that keep failing, counted up to 10000.';
COMMENT ON COLUMN broker.database_metrics.dead_letters IS 'Dead letters, counted up to 10000.';
COMMENT ON COLUMN broker.database_metrics.dead_rows IS 'Rows of messages and endpoints that await vacuum, estimated.';

CREATE VIEW broker.queue_metrics WITH (security_barrier) AS
SELECT current_database()::text AS database,
       format('%s.%I', v.relnamespace::regnamespace, v.relname) AS queue,
       f.depth, f.delayed,
       coalesce(extract(epoch FROM clock_timestamp() - f.oldest), 0)::float8 AS oldest_age_seconds,
       f.sent AS sent_total, f.received AS received_total, f.rolled_back AS rolled_back_total,
       f.readers, q.enabled::integer AS enabled,
       (m.last_error IS NOT NULL AND (m.next_attempt IS NOT NULL OR o.cause IS NOT NULL))::integer
           AS activation_failing,
       (m.state IS NOT DISTINCT FROM 'WAITING_FOR_WORKER')::integer AS waiting_for_worker
FROM broker.sb_queue q
JOIN pg_class v ON v.oid = q.view
LEFT JOIN broker.sb_queue_monitors() m ON m.local_queue_id = q.id
LEFT JOIN LATERAL broker.sb_reader_obstacle(q.id) o ON true
CROSS JOIN LATERAL broker.sb_queue_figures(q.id) f;
COMMENT ON VIEW broker.queue_metrics IS 'the metrics of each queue';
COMMENT ON COLUMN broker.queue_metrics.depth IS 'Messages that are ready or backing off.';
COMMENT ON COLUMN broker.queue_metrics.delayed IS 'Posts that are not yet due.';
COMMENT ON COLUMN broker.queue_metrics.oldest_age_seconds IS 'How long the oldest message has waited.';
COMMENT ON COLUMN broker.queue_metrics.sent_total IS 'Messages that have arrived.';
COMMENT ON COLUMN broker.queue_metrics.received_total IS 'Messages that have been received.';
COMMENT ON COLUMN broker.queue_metrics.rolled_back_total IS 'Messages that a rollback has returned.';
COMMENT ON COLUMN broker.queue_metrics.readers IS 'Activated readers that are running.';
COMMENT ON COLUMN broker.queue_metrics.enabled IS '1 if the queue can be received from.';
COMMENT ON COLUMN broker.queue_metrics.activation_failing IS '1 if the procedure cannot run, or fails before it receives.';
COMMENT ON COLUMN broker.queue_metrics.waiting_for_worker IS '1 if a reader is needed and no worker slot is free.';

CREATE VIEW broker.route_metrics WITH (security_barrier) AS
SELECT current_database()::text AS database, coalesce(w.way_name, w.name) AS route,
       coalesce(max(failure.failures), 0) AS failures,
       sum(f.depth + coalesce(framed.count, 0))::bigint AS depth,
       coalesce(extract(epoch FROM clock_timestamp() - min(least(f.oldest, framed.oldest))), 0)::float8
           AS oldest_age_seconds
FROM broker.sb_ways w
LEFT JOIN broker.sb_route_failure failure USING (route_id)
LEFT JOIN broker.sb_framed framed USING (transit_id)
CROSS JOIN LATERAL broker.sb_queue_figures(w.transit_id) f
WHERE w.way_id IS NOT NULL OR f.depth > 0 OR framed.count > 0
GROUP BY 2;
COMMENT ON VIEW broker.route_metrics IS 'the metrics of each route, for pg_monitor';
COMMENT ON COLUMN broker.route_metrics.failures IS 'Attempts that have failed in a row.';
COMMENT ON COLUMN broker.route_metrics.depth IS 'At least this many messages wait for the peer.';
COMMENT ON COLUMN broker.route_metrics.oldest_age_seconds IS 'How long the oldest message has waited for the peer.';

GRANT SELECT ON broker.database_metrics, broker.queue_metrics, broker.route_metrics TO PUBLIC;

CREATE FUNCTION broker.metrics() RETURNS text LANGUAGE sql
    SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH rows (subject, fields) AS (
        -- In 15.20 a view's own row loses its column names if caches are invalidated at the wrong moment.
        SELECT 'database', to_jsonb(m) FROM (TABLE broker.database_metrics) m
        UNION ALL SELECT 'queue', to_jsonb(m) FROM (TABLE broker.queue_metrics) m
        UNION ALL SELECT 'route', to_jsonb(m) FROM (TABLE broker.route_metrics) m
    ), labelled AS MATERIALIZED (
        SELECT subject, fields,
               (SELECT string_agg(format('%s="%s"', key, replace(replace(replace(
                           value #>> '{}', E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n')), ',' ORDER BY key)
                FROM jsonb_each(fields) WHERE jsonb_typeof(value) = 'string') AS labels
        FROM rows
    ), families AS (
        SELECT subject, key, name, string_agg(format(E'%s{%s} %s\n', name, labels, value), '' ORDER BY labels) AS lines
        FROM labelled, jsonb_each(fields), format('service_broker_%s_%s', subject, key) name
        WHERE jsonb_typeof(value) = 'number'
        GROUP BY subject, key, name
    )
    SELECT coalesce(string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n%4$s', name,
                                      col_description(attrelid, attnum),
                                      CASE WHEN key LIKE '%total' THEN 'counter' ELSE 'gauge' END, lines),
                               '' ORDER BY subject, attnum), '')
    FROM families JOIN pg_attribute ON attrelid = format('broker.%s_metrics', subject)::regclass AND attname = key
$$;
COMMENT ON FUNCTION broker.metrics IS 'the figures of this database''s queues and routes, in the text format of Prometheus';
