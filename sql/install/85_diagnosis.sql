-- Each view lists one family of problems. `since` is NULL for one that is wrong at once; the others are normal until
-- they have lasted. A remedy holds names only as literals and identifiers, and never in a comment.
--
-- The planner flattens a bare UNION ALL even in a security barrier. An ORDER BY prevents that.

CREATE FUNCTION broker.sb_more_workers() RETURNS text LANGUAGE sql STABLE
    RETURN E'ALTER SYSTEM SET service_broker.max_workers = -1;\n' ||
        CASE WHEN current_setting('service_broker.max_workers')::integer
                  BETWEEN 0 AND current_setting('max_worker_processes')::integer - 5
             THEN 'SELECT pg_reload_conf();'
             ELSE format('ALTER SYSTEM SET max_worker_processes = %s; -- Then restart the server.',
                         current_setting('max_worker_processes')::integer + 8) END;
COMMENT ON FUNCTION broker.sb_more_workers IS 'internal: the remedy for a lack of worker slots';

CREATE VIEW broker.sb_pauses WITH (security_barrier) AS
SELECT 'error' AS severity, format('database %I', current_database()) AS object, problem, remedy,
       NULL::timestamptz AS since
FROM (
    SELECT 'This database is a paused copy: activation, timers and routes do not run. The remedy is for a copy '
           'that replaces its original. One that lives beside it needs new_identity => true.',
           'SELECT broker.enable();'
    WHERE broker.sb_pause_reason() = 'this database is a paused copy'
    UNION ALL
    SELECT 'service_broker.enabled is off: activation, timers and routes do not run.',
           E'ALTER SYSTEM SET service_broker.enabled = on;\nSELECT pg_reload_conf();'
    WHERE NOT current_setting('service_broker.enabled')::boolean
    UNION ALL
    SELECT 'Transactions are read-only by default: activation, timers and routes do not run.',
           format(E'SET default_transaction_read_only = off;\n'
                  'ALTER DATABASE %I SET default_transaction_read_only = off;', current_database())
    WHERE coalesce(
        (SELECT split_part(setting, '=', 2)::boolean
         FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
         WHERE setrole = 0 AND d.datname = current_database() AND setting LIKE 'default\_transaction\_read\_only=%'),
        (SELECT setting::boolean FROM pg_settings
         WHERE name = 'default_transaction_read_only' AND source IN ('configuration file', 'command line')))
) pause (problem, remedy);
COMMENT ON VIEW broker.sb_pauses IS 'internal: what stops all background work in this database';

-- The open transactions that matter to this database, as far as current_user may know of them. One elsewhere does
-- once it has an id, because every snapshot here then reaches back to it.
CREATE VIEW broker.sb_transactions WITH (security_barrier) AS
SELECT pid, backend_xid AS xid, xact_start AS since,
       format('process %s (database %I, role %I, application %L, %s) since %s',
              pid, datname, usename, application_name, state, date_trunc('second', xact_start)) AS description,
       format('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND xact_start = %L;',
              pid, xact_start) AS remedy
FROM pg_stat_activity
WHERE datname IS NOT NULL AND usename IS NOT NULL AND pid <> pg_backend_pid() AND xact_start IS NOT NULL
  AND (backend_xid IS NOT NULL OR (backend_xmin IS NOT NULL AND datname = current_database()))
  AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
UNION ALL
SELECT NULL, transaction, prepared,
       format('transaction %L, which role %I prepared in database %I at %s, and whose coordinator may want it '
              'committed', gid, owner, database, date_trunc('second', prepared)),
       concat(CASE WHEN database <> current_database() THEN E'-- In that database:\n' END,
              format('ROLLBACK PREPARED %L;', gid))
FROM pg_prepared_xacts;
COMMENT ON VIEW broker.sb_transactions IS 'internal: other transactions, and how to end each';

CREATE VIEW broker.sb_database_problems WITH (security_barrier) AS
SELECT 'error' AS severity, format('database %I', current_database()) AS object,
       format('A timer, delay or pause that fell due at %s has not been served: no worker slot is free.',
              date_trunc('second', due)) AS problem,
       broker.sb_more_workers() AS remedy, due + interval '1 s' AS since
FROM (SELECT min((SELECT min(due) FROM broker.sb_alarm WHERE kind = k::smallint)) FROM generate_series(0, 3) k) a (due)
WHERE due IS NOT NULL AND pg_has_role('pg_monitor', 'USAGE') AND NOT EXISTS (SELECT FROM broker.sb_pauses)
  AND NOT EXISTS (SELECT FROM pg_stat_activity
                  WHERE datname = current_database() AND backend_type = 'service_broker monitor')
UNION ALL
SELECT 'warning', format('database %I', current_database()),
       format('An old snapshot holds back vacuum, and about %s dead rows have built up. It belongs to %s.',
              m.dead_rows, holder.description),
       holder.remedy, holder.since
FROM broker.database_metrics m,
     (SELECT description, remedy, since FROM broker.sb_transactions
      UNION ALL
      SELECT format('replication slot %I, which no standby is using', slot_name),
             format('SELECT pg_drop_replication_slot(%L);', slot_name), NULL
      FROM pg_replication_slots WHERE xmin IS NOT NULL AND NOT active
      UNION ALL
      -- Feedback bears no time, and is always some seconds behind.
      SELECT format('standby %L (process %s), which has hot_standby_feedback on and runs a long query or lags',
                    r.application_name, r.pid),
             format(E'-- On that standby:\nSELECT pg_terminate_backend(pid) FROM pg_stat_activity '
                    'WHERE backend_xmin = %L AND pid <> pg_backend_pid();', held), NULL
      FROM pg_stat_replication r LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid,
           coalesce(r.backend_xmin, s.xmin) held
      WHERE r.state IN ('catchup', 'streaming')
        AND age(held) - age(xid(pg_snapshot_xmin(pg_current_snapshot()))) >= 100000) holder
WHERE m.dead_rows >= 10000
ORDER BY object;
COMMENT ON VIEW broker.sb_database_problems IS 'internal: overdue timers, and what holds back vacuum';

-- A queue gets one row for the first thing that keeps it from being read, and one for each stuck message.
CREATE VIEW broker.sb_queue_problems WITH (security_barrier) AS
WITH queues AS MATERIALIZED (
    SELECT q.*, q.view::oid::regclass AS name, f.*,
           format('SELECT broker.alter_queue(%L, ', q.view::oid::regclass) AS alter_queue
    FROM broker.sb_queue q, broker.sb_queue_figures(q.id) f
), heads AS MATERIALIZED (
    SELECT DISTINCT ON (q.id, h.lane, b.ordinal)
           q.id AS queue_id, h.*, b.attempts, b.retry_at, t.description AS locked_by, t.remedy, t.since,
           CASE WHEN has_table_privilege(q.view, 'SELECT') THEN b.last_error END AS last_error,
           coalesce('conversation ' || h.handle, format('post %s', h.ordinal)) AS object
    FROM queues q
    CROSS JOIN LATERAL broker.sb_old_heads(q.id) h
    LEFT JOIN broker.sb_backoff b ON b.lane = h.lane AND b.ordinal IN (0, h.ordinal)
    LEFT JOIN broker.sb_transactions t ON t.xid = h.locker OR (h.locker IS NULL AND t.pid = h.holder)
    WHERE q.depth > 0
    ORDER BY q.id, h.lane, b.ordinal, h.enqueued_at
)
SELECT first.severity, format('queue %s', q.name) AS object, first.problem, first.remedy, first.since
FROM queues q
LEFT JOIN broker.sb_queue_monitors() m ON m.local_queue_id = q.id
LEFT JOIN (SELECT queue_id, min(enqueued_at) FROM heads WHERE attempts IS NULL AND locked_by IS NULL GROUP BY 1)
    free (queue_id, oldest) ON free.queue_id = q.id
CROSS JOIN LATERAL (SELECT greatest(free.oldest, q.last_received),
                           q.procedure_name IS NOT NULL AND q.activation_enabled) stalled (since, is_activated)
CROSS JOIN LATERAL (
    SELECT 1, 'error', format('The queue is disabled. Messages waiting: %s.', q.depth),
           q.alter_queue || 'enabled => true);', NULL::timestamptz
    WHERE NOT q.enabled
    UNION ALL
    SELECT 2, 'error', format('No reader can start: %s.', cause), remedy, NULL
    FROM broker.sb_reader_obstacle(q.id) WHERE stalled.is_activated
    UNION ALL
    SELECT 3, 'error', format('The procedure fails, and must be mended or replaced: %s', m.last_error),
           q.alter_queue || 'procedure => :''procedure'');', NULL
    WHERE m.next_attempt IS NOT NULL
    UNION ALL
    SELECT 4, severity, format('%s Messages waiting: %s.', problem, q.depth), remedy, stalled.since
    FROM (SELECT 'error', 'The queue needs a reader, and no worker slot is free.', broker.sb_more_workers()
          WHERE m.state = 'WAITING_FOR_WORKER'
          UNION ALL
          SELECT 'error', format('No reader can work: the transactions of role %I are read-only.', q.execute_as),
                 format('ALTER ROLE %I IN DATABASE %I SET default_transaction_read_only = off;',
                        q.execute_as, current_database())
          WHERE stalled.is_activated AND m.state = 'PAUSED' AND NOT EXISTS (SELECT FROM broker.sb_pauses)
          UNION ALL
          SELECT 'warning', 'Every reader is busy, and none has committed a receive.',
                 format('%smax_readers => %s);', q.alter_queue, q.max_readers + 1)
          WHERE stalled.is_activated AND q.readers >= q.max_readers
          UNION ALL
          SELECT 'warning', 'Nobody receives, and activation is switched off.',
                 q.alter_queue || 'activation_enabled => true);'
          WHERE q.procedure_name IS NOT NULL AND NOT q.activation_enabled
          UNION ALL
          SELECT 'warning', 'Nobody receives. Start the program that reads the queue, or give it a procedure.',
                 q.alter_queue || 'procedure => :''procedure'');'
          WHERE q.procedure_name IS NULL) unread (severity, problem, remedy)
    WHERE free.oldest IS NOT NULL
    ORDER BY 1 LIMIT 1
) first (rank, severity, problem, remedy, since)
UNION ALL
SELECT 'warning', format('%s on queue %s', h.object, q.name),
       format('It is backing off after %s attempts, until %s. Mend the cause, or let its next failure make it a dead '
              'letter.', h.attempts, date_trunc('second', h.retry_at)) || coalesce(' Last error: ' || h.last_error, ''),
       q.alter_queue || 'on_poison => ''dead_letter'');', NULL
FROM heads h JOIN queues q ON q.id = h.queue_id WHERE h.attempts IS NOT NULL
UNION ALL
SELECT 'warning', format('%s on queue %s', h.object, q.name),
       format('%s is locked by %s.', coalesce('Its group ' || h.group_id, 'It'), h.locked_by), h.remedy, h.since
FROM heads h JOIN queues q ON q.id = h.queue_id WHERE h.locked_by IS NOT NULL
ORDER BY object;
COMMENT ON VIEW broker.sb_queue_problems IS 'internal: why a queue, or one of its messages, is not read';

CREATE VIEW broker.sb_leftovers WITH (security_barrier) AS
WITH sample (percent) AS (SELECT least(100, 100.0 * 200 * 8192 / greatest(pg_relation_size('broker.sb_endpoint'), 1)))
SELECT 'warning' AS severity, coalesce('queue ' || queue::text, 'posts to other databases') AS object,
       format('Dead letters with the reason %s: %s. %s', reason, count(*),
              CASE WHEN can_return THEN 'Mend the cause before they are requeued.'
                   ELSE 'They cannot be requeued. The remedy prints them, and then they are gone.' END) AS problem,
       format('SELECT %s FROM broker.dead_letters d WHERE queue %s AND reason = %L AND id <= %s%s ORDER BY id;',
              CASE WHEN can_return THEN 'broker.requeue(id)' ELSE '*, broker.discard(id)' END,
              coalesce('= ' || quote_literal(queue::text) || '::regclass', 'IS NULL'), reason, max(id),
              CASE WHEN reason = 'poison' THEN format(
                  ' AND %s(conversation_handle IS NULL OR EXISTS (SELECT FROM broker.conversation_endpoints e '
                  'WHERE e.conversation_handle = d.conversation_handle))', CASE WHEN NOT can_return THEN 'NOT ' END)
              END) AS remedy,
       NULL::timestamptz AS since
FROM (SELECT id, queue, reason,
             CASE reason WHEN 'poison' THEN conversation_handle IS NULL
                                            OR EXISTS (SELECT FROM broker.sb_endpoint WHERE handle = conversation_handle)
                         ELSE reason = 'refused' AND queue IS NULL END AS can_return
      FROM broker.dead_letters) letter
GROUP BY queue, reason, can_return
UNION ALL
-- From a sample of 200 pages. A side that has yet to read a message or an Error belongs to a backlog, not a leak.
SELECT 'warning', format('service %L', side.service_name),
       format('About %s conversations are in state %s, and this side has not ended them.',
              round(count(*) * 100 / sample.percent), side.state),
       format('SELECT broker.end_conversations(%L, state => %L, skip_unread => true, max_count => NULL);',
              side.service_name, side.state),
       min(e.began_at)
FROM sample,
     broker.sb_endpoint e TABLESAMPLE SYSTEM ((TABLE sample)) REPEATABLE (0),
     LATERAL (SELECT service_name, state FROM broker.conversation_endpoints
              WHERE conversation_handle = e.handle LIMIT 1) side
WHERE side.state IN ('DI', 'ER')
  AND (SELECT true FROM broker.sb_message m
       WHERE m.queue_id = e.queue_id AND m.band = 10 - e.priority AND (m.type_id > 0 OR m.type_id = -2)
         AND m.lane BETWEEN 8 * broker.sb_serial_of(e.handle) AND 8 * broker.sb_serial_of(e.handle) + 3
       LIMIT 1) IS NULL
GROUP BY side.service_name, side.state, sample.percent
HAVING count(*) * 100 / sample.percent >= 1000
ORDER BY object;
COMMENT ON VIEW broker.sb_leftovers IS 'internal: dead letters, and half-closed conversations';

-- Ranks are numbered as in src/transport/frames.h.
CREATE VIEW broker.sb_route_problems WITH (security_barrier) AS
WITH ways AS MATERIALIZED (
    SELECT w.*, format('route %L', coalesce(way_name, name)) AS object, f.depth, least(f.oldest, framed.oldest) AS oldest
    FROM broker.sb_ways w LEFT JOIN broker.sb_framed framed USING (transit_id), broker.sb_queue_figures(w.transit_id) f
)
SELECT DISTINCT 'error' AS severity, format('route %L', r.name) AS object,
       format(CASE WHEN f.reason ~* '(certificate|private key|SSL error)'
                   THEN 'A certificate is missing or refused. Replace it, and then retry: %s'
                   ELSE 'The peer cannot be reached. Bring it up or mend the address, and then retry: %s' END,
              f.reason) AS problem,
       format('SELECT broker.retry_route(%L);', r.name) AS remedy, NULL::timestamptz AS since
FROM broker.sb_route_failure f JOIN broker.routes r ON r.route_id = f.way_id
UNION ALL
SELECT DISTINCT 'error', object,
       format('There is no route for its conversations and posts: it has %s.',
              CASE WHEN way_id IS NULL THEN 'been dropped' ELSE 'expired' END),
       CASE WHEN way_id IS NULL
            THEN format('SELECT broker.create_route(%L, %L, service => %L, broker_instance => %L);',
                        CASE WHEN name IN (SELECT name FROM broker.sb_route) THEN 'route ' || route_id ELSE name END,
                        address, service, broker_instance)
            ELSE format('SELECT broker.alter_route(%L, reset => ''{lifetime}'');', way_name) END, NULL::timestamptz
FROM ways w
WHERE NOT is_live AND (depth > 0 OR (SELECT true FROM broker.sb_remote WHERE transit_id = w.transit_id LIMIT 1))
UNION ALL
SELECT DISTINCT 'error', object,
       CASE h.rank WHEN 10 THEN format('The peer has no service %L.', r.far_service)
                   ELSE 'Its address or role no longer leads to the broker instance that conversations belong to.' END,
       CASE h.rank WHEN 10 THEN format(E'-- On the peer:\nSELECT broker.create_service(%L, :''queue'');', r.far_service)
                   ELSE format('SELECT broker.alter_route(%L, address => :''address'');', way_name) END,
       NULL::timestamptz
FROM ways w
JOIN broker.sb_hold h ON h.transit_id = w.transit_id AND h.rank IN (10, 11)
JOIN broker.sb_remote r ON r.proxy = h.proxy
WHERE is_live
UNION ALL
SELECT 'error', object, 'The route needs a transmitter, and no worker slot is free.',
       broker.sb_more_workers(), oldest + interval '1 s'
FROM ways w
WHERE oldest IS NOT NULL AND is_live AND NOT EXISTS (SELECT FROM broker.sb_pauses)
  AND NOT EXISTS (SELECT FROM broker.sb_route_failure WHERE route_id = w.route_id)
  AND NOT EXISTS (SELECT FROM broker.sb_hold WHERE transit_id = w.transit_id AND rank IN (10, 11))
  AND NOT EXISTS (SELECT FROM pg_stat_activity
                  WHERE datname = current_database() AND backend_type = 'service_broker transmitter')
UNION ALL
SELECT 'warning', format('peer %s, role %I', l.peer, l.role),
       'The peer does not fetch its replies.',
       E'-- On the peer:\nSELECT * FROM broker.diagnose();', greatest(least(f.oldest, framed.oldest), f.last_received)
FROM broker.sb_link l LEFT JOIN broker.sb_framed framed USING (transit_id), broker.sb_queue_figures(l.transit_id) f
WHERE l.accepted AND least(f.oldest, framed.oldest) IS NOT NULL
ORDER BY object;
COMMENT ON VIEW broker.sb_route_problems IS 'internal: why messages do not reach another database';

GRANT SELECT ON broker.sb_pauses, broker.sb_database_problems, broker.sb_queue_problems, broker.sb_leftovers,
    broker.sb_route_problems TO PUBLIC;

CREATE FUNCTION broker.diagnose(patience interval DEFAULT '10 s',
                                OUT severity text, OUT object text, OUT problem text, OUT remedy text)
    RETURNS SETOF record LANGUAGE plpgsql ROWS 10
    SET search_path = pg_catalog, pg_temp SET jit = off SET DateStyle = ISO AS $$
BEGIN
    IF patience IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'argument "patience" of broker.diagnose() must not be NULL';
    ELSIF pg_is_in_recovery() THEN
        RETURN QUERY SELECT 'warning', 'server', 'This is a standby, where no message moves.',
                            E'-- On the primary:\nSELECT * FROM broker.diagnose();';
        RETURN;
    END IF;

    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY
    SELECT p.severity, p.object, p.problem, p.remedy
    FROM (TABLE broker.sb_pauses UNION ALL TABLE broker.sb_database_problems UNION ALL TABLE broker.sb_queue_problems
          UNION ALL TABLE broker.sb_leftovers UNION ALL TABLE broker.sb_route_problems) p
    WHERE p.since IS NULL OR p.since <= clock_timestamp() - patience
    ORDER BY 1, 2, 3;
END $$;
COMMENT ON FUNCTION broker.diagnose IS 'what keeps messages from moving, each with the SQL that mends it';
