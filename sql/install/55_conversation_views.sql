CREATE FUNCTION broker.sb_serial_of(handle uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ('x' || pg_catalog.substr(handle::text, 1, 8) || pg_catalog.substr(handle::text, 10, 4)
                || pg_catalog.substr(handle::text, 16, 3))::bit(60)::bigint;
COMMENT ON FUNCTION broker.sb_serial_of IS 'internal: the number in the first 60 bits of a handle';

-- A state is derived, as neither side may write the other's row. sb_alarm and sb_backoff know an endpoint by
-- its inbox, whose number is that in the first 60 bits of the handle, times 8, plus 3.
CREATE VIEW broker.conversation_endpoints WITH (security_barrier) AS
SELECT e.handle AS conversation_handle,
       e.conversation_id,
       e.is_initiator,
       e.group_id AS conversation_group_id,
       q.view::oid::regclass AS queue,
       e.service_id,
       s.name AS service_name,
       e.contract_id AS service_contract_id,
       c.name AS service_contract_name,
       coalesce(fs.name, remote.service) AS far_service,
       coalesce(remote.broker_instance,
                (SELECT l.peer FROM broker.sb_remote r JOIN broker.sb_link l ON l.id = r.link_id
                 WHERE r.transit_id = e.far_service_id AND r.conversation_id = e.conversation_id))
           AS far_broker_instance,
       CASE WHEN NOT e.is_initiator THEN remote.role END AS far_role,
       state.code AS state,
       CASE state.code WHEN 'SO' THEN 'STARTED_OUTBOUND' WHEN 'CO' THEN 'CONVERSING'
                       WHEN 'DI' THEN 'DISCONNECTED_INBOUND' ELSE 'ERROR' END AS state_desc,
       e.priority,
       e.began_at,
       NULLIF(e.expires_at, 'infinity') AS lifetime,
       (SELECT a.due FROM broker.sb_alarm a WHERE a.kind = 0 AND a.due = e.timer_at AND a.lane = inbox.lane)
           AS dialog_timer,
       broker.sb_sent_count(e.handle) AS send_sequence,
       e.receive_sequence,
       b.attempts,
       CASE WHEN pg_catalog.has_table_privilege(q.view, 'SELECT') THEN b.last_error END AS last_error,
       b.retry_at AS next_attempt
FROM broker.sb_endpoint e
JOIN broker.sb_queue q ON q.id = e.queue_id
JOIN broker.sb_service s ON s.id = e.service_id
LEFT JOIN broker.sb_service fs ON fs.id = e.far_service_id
LEFT JOIN broker.sb_far_side remote ON remote.handle = e.handle
LEFT JOIN broker.sb_contract c ON c.id = e.contract_id
LEFT JOIN broker.sb_endpoint far ON far.handle = e.far_handle
CROSS JOIN LATERAL (SELECT broker.sb_serial_of(e.handle) * 8 + 3) AS inbox (lane)
LEFT JOIN broker.sb_backoff b ON b.lane = inbox.lane AND b.ordinal = 0
CROSS JOIN LATERAL (
    SELECT CASE WHEN e.failed OR far.failed THEN 'ER'
                WHEN far.handle IS NULL AND e.far_handle <> '00000000-0000-0000-0000-000000000000' THEN 'DI'
                WHEN e.expires_at <= pg_catalog.statement_timestamp() THEN 'ER'
                WHEN far.handle IS NULL THEN 'SO'
                ELSE 'CO' END) AS state (code)
WHERE broker.sb_may_see(q.view);
COMMENT ON VIEW broker.conversation_endpoints IS 'the open sides of conversations, on queues that current_user may peek at';

CREATE VIEW broker.conversation_groups WITH (security_barrier) AS
SELECT g.id AS conversation_group_id, q.view::oid::regclass AS queue, g.service_id, s.name AS service_name
FROM (SELECT id, queue_id, service_id FROM broker.sb_group
      UNION ALL
      SELECT group_id, queue_id, service_id FROM broker.sb_endpoint WHERE NOT shares_group) AS g
JOIN broker.sb_queue q ON q.id = g.queue_id
JOIN broker.sb_service s ON s.id = g.service_id
WHERE broker.sb_may_see(q.view);
COMMENT ON VIEW broker.conversation_groups IS 'the conversation groups of queues that current_user may peek at';

CREATE FUNCTION broker.sb_may_read(queue oid, poster oid) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN coalesce(pg_catalog.has_table_privilege(queue, 'SELECT'),
                    pg_catalog.pg_has_role(coalesce(poster, 0), 'USAGE'), false);
COMMENT ON FUNCTION broker.sb_may_read IS 'internal: whether current_user may read a message of a queue, or of none';

-- pg_monitor sees that a letter is there, but nothing that it says.
CREATE VIEW broker.dead_letters WITH (security_barrier) AS
SELECT d.id, q.view::oid::regclass AS queue, d.reason, d.attempts,
       CASE WHEN may.peek THEN d.last_error END AS last_error,
       d.failed_at, d.queuing_order, d.priority, d.conversation_group_id, d.conversation_handle,
       d.message_sequence_number, d.service_name, d.service_contract_name, d.message_type_name, d.kind,
       CASE WHEN may.peek THEN d.message_body END AS message_body,
       CASE WHEN may.peek THEN d.message_bytes END AS message_bytes,
       CASE WHEN may.peek THEN d.message_key END AS message_key,
       d.message_enqueue_time
FROM broker.sb_dead_letter d
LEFT JOIN broker.sb_queue q ON q.id = d.queue_id
CROSS JOIN LATERAL (SELECT broker.sb_may_read(q.view, d.poster)) AS may (peek)
WHERE may.peek OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW broker.dead_letters IS 'messages that could not be delivered or handled';

GRANT SELECT ON broker.conversation_endpoints, broker.conversation_groups, broker.dead_letters TO PUBLIC;
