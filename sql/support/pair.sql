\i sql/support/try.sql
\set ECHO none
-- Two services, pair/near and pair/far, on queues that never park a message. A test ends with DROP SCHEMA pair.
SET client_min_messages = warning;
SET debug_discard_caches = 0;
CREATE SCHEMA pair;
SET search_path = pair;
DO $$ BEGIN
    PERFORM broker.create_service('pair/' || side, broker.create_queue(side, max_attempts => 0))
    FROM unnest('{near, far}'::text[]) AS side;
END $$;

-- Dialogs go by names, as their ids differ from run to run.
CREATE TABLE names (name text PRIMARY KEY, handle uuid, id uuid);

-- Begins a dialog and sends each body on it.
CREATE PROCEDURE dialog(name text, bodies text[] DEFAULT '{}', related uuid DEFAULT NULL, in_group uuid DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    handle uuid := broker.begin_dialog('pair/near', 'pair/far', related_conversation => related, related_group => in_group);
BEGIN
    INSERT INTO names VALUES (name, handle, broker.conversation_id(handle));
    PERFORM broker.send(handle, body) FROM unnest(bodies) AS body;
END $$;

-- The handles of a dialog's initiator and target, and the group of either.
CREATE FUNCTION near(text) RETURNS uuid LANGUAGE sql RETURN (SELECT handle FROM names WHERE name = $1);
CREATE FUNCTION far(text) RETURNS uuid LANGUAGE sql
RETURN (SELECT conversation_handle FROM broker.conversation_endpoints JOIN names ON id = conversation_id
        WHERE name = $1 AND NOT is_initiator);
CREATE FUNCTION group_of(uuid) RETURNS uuid LANGUAGE sql
RETURN (SELECT conversation_group_id FROM broker.conversation_endpoints WHERE conversation_handle = $1);

CREATE VIEW sides AS
SELECT name, service_name, state, send_sequence, receive_sequence
FROM broker.conversation_endpoints JOIN names ON id = conversation_id ORDER BY name, is_initiator DESC;

-- Receives, and lists the messages as number:body.
CREATE FUNCTION take(queue regclass, top int DEFAULT NULL, conversation uuid DEFAULT NULL, in_group uuid DEFAULT NULL,
                     max_groups int DEFAULT 1) RETURNS text LANGUAGE sql
RETURN (SELECT coalesce(string_agg(message_sequence_number || ':' ||
                                   CASE kind WHEN 'message' THEN coalesce(message_body, 'NULL') ELSE kind END, ' '), 'nothing')
        FROM broker.receive(queue, top, NULL, conversation, in_group, max_groups));

-- What is stored for the two queues.
CREATE VIEW stored AS
WITH queues AS (SELECT id FROM broker.sb_queue WHERE view::oid IN ('near'::regclass, 'far'::regclass))
SELECT (SELECT count(*) FROM broker.sb_group WHERE queue_id IN (TABLE queues))
       + (SELECT count(*) FROM broker.sb_endpoint WHERE queue_id IN (TABLE queues) AND NOT shares_group) || ' groups, ' ||
       (SELECT count(*) FROM broker.sb_endpoint WHERE queue_id IN (TABLE queues)) || ' endpoints, ' ||
       (SELECT count(*) FROM broker.sb_message WHERE queue_id IN (TABLE queues)) || ' rows' AS stored;

CREATE FUNCTION try(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN regexp_replace(pg_temp.try(statement), '[0-9a-f]{8}-[0-9a-f-]{27}', '<id>', 'g');
END $$;
RESET debug_discard_caches;
\set ECHO all
