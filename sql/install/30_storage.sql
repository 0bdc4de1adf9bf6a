-- The rows that conversations are made of. The library reads and writes them directly, so the leading columns
-- of each table match a struct under src/storage.

CREATE SEQUENCE broker.sb_counter;
SELECT pg_catalog.setval('broker.sb_counter', 1);
COMMENT ON SEQUENCE broker.sb_counter IS 'internal: the end of the ordinals and ids that have been reserved';

CREATE TABLE broker.sb_group (
    id          uuid NOT NULL,
    queue_id    integer NOT NULL,
    service_id  integer NOT NULL,
    PRIMARY KEY (queue_id, id)
);
COMMENT ON TABLE broker.sb_group IS 'internal: conversation groups that have been joined; the row lock is the group lock';

CREATE TABLE broker.sb_endpoint (
    handle           uuid PRIMARY KEY,
    far_handle       uuid NOT NULL,
    conversation_id  uuid NOT NULL,
    group_id         uuid NOT NULL,
    cursor           bigint NOT NULL,
    receive_sequence bigint NOT NULL,
    expires_at       timestamptz NOT NULL,
    timer_at         timestamptz NOT NULL,
    began_at         timestamptz NOT NULL,
    queue_id         integer NOT NULL,
    service_id       integer NOT NULL,
    far_service_id   integer NOT NULL,
    contract_id      integer NOT NULL,
    priority         smallint NOT NULL,
    far_priority     smallint NOT NULL,
    is_initiator     boolean NOT NULL,
    shares_group     boolean NOT NULL,
    failed           boolean NOT NULL,
    backing_off      boolean NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX sb_endpoint_group ON broker.sb_endpoint (queue_id, group_id, handle) WHERE shares_group;
COMMENT ON TABLE broker.sb_endpoint IS 'internal: the open sides of conversations';

CREATE TABLE broker.sb_message (
    lane            bigint NOT NULL,
    last_ordinal    bigint NOT NULL,
    enqueued_at     timestamptz NOT NULL,
    queue_id        integer NOT NULL,
    type_id         integer NOT NULL,
    band            smallint NOT NULL,
    count           smallint NOT NULL,
    bodies          text[],
    bytes           bytea[],
    sequence_number bigint,
    service_id      integer,
    contract_id     integer,
    key             text,
    backing_off     boolean,
    PRIMARY KEY (queue_id, band, lane, last_ordinal) WITH (deduplicate_items = off)
) WITH (toast_tuple_target = 8160);
COMMENT ON TABLE broker.sb_message IS 'internal: messages, packed up to a page to the row';

-- pglz costs more time than the writes that it saves.
DO $$
DECLARE
    how text := CASE WHEN (SELECT 'lz4' = ANY (enumvals) FROM pg_catalog.pg_settings
                           WHERE name = 'default_toast_compression')
                     THEN 'COMPRESSION lz4' ELSE 'STORAGE EXTERNAL' END;
BEGIN
    EXECUTE pg_catalog.format('ALTER TABLE broker.sb_message ALTER bodies SET %1$s, ALTER bytes SET %1$s', how);
END $$;

CREATE TABLE broker.sb_key_claim (
    lane    bigint NOT NULL,
    ordinal bigint NOT NULL,
    PRIMARY KEY (lane, ordinal)
);
COMMENT ON TABLE broker.sb_key_claim IS 'internal: readers of keys; each row is deleted as soon as it is made';

CREATE TABLE broker.sb_dedup_key (
    expires_at timestamptz NOT NULL,
    service_id integer NOT NULL,
    key        text COLLATE "C" NOT NULL,
    PRIMARY KEY (service_id, key)
);
CREATE INDEX sb_dedup_key_expiry ON broker.sb_dedup_key (expires_at);
COMMENT ON TABLE broker.sb_dedup_key IS 'internal: the duplicate keys of recent posts';

CREATE TABLE broker.sb_alarm (
    due        timestamptz NOT NULL,
    lane       bigint NOT NULL,
    ordinal    bigint NOT NULL,
    service_id integer NOT NULL,
    kind       smallint NOT NULL,
    PRIMARY KEY (kind, due, lane, ordinal)
);
COMMENT ON TABLE broker.sb_alarm IS 'internal: timers, lifetimes, delays and the ends of pauses, by time';

CREATE TABLE broker.sb_backoff (
    lane       bigint NOT NULL,
    ordinal    bigint NOT NULL,
    culprit    bigint NOT NULL,
    retry_at   timestamptz NOT NULL,
    attempts   integer NOT NULL,
    last_error text,
    PRIMARY KEY (lane, ordinal)
);
COMMENT ON TABLE broker.sb_backoff IS 'internal: messages that keep failing, and when each is tried again';

CREATE TABLE broker.sb_orphan_note (
    id          bigint PRIMARY KEY,
    handle      uuid NOT NULL,
    group_id    uuid NOT NULL,
    queue_id    integer NOT NULL,
    service_id  integer NOT NULL,
    contract_id integer NOT NULL,
    priority    smallint NOT NULL
);
COMMENT ON TABLE broker.sb_orphan_note IS 'internal: endpoints that were sent to while they were being ended';

CREATE TABLE broker.sb_dead_letter (
    id                      bigint PRIMARY KEY,
    queue_id                integer,
    reason                  text NOT NULL,
    attempts                integer NOT NULL,
    last_error              text,
    failed_at               timestamptz NOT NULL,
    queuing_order           bigint,
    priority                smallint,
    conversation_group_id   uuid,
    conversation_handle     uuid,
    message_sequence_number bigint,
    service_name            text,
    service_contract_name   text,
    message_type_name       text,
    kind                    text,
    message_body            text,
    message_bytes           bytea,
    message_key             text,
    message_enqueue_time    timestamptz,
    poster                  broker.sb_role,
    dedup_key               text
);
COMMENT ON TABLE broker.sb_dead_letter IS 'internal: messages that could not be delivered or handled';

-- Dead rows follow the traffic, not the size, so vacuum comes by their count. Backends remember where rows
-- are, so pages must not be cut off.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{sb_group, sb_endpoint, sb_message, sb_key_claim, sb_dedup_key, sb_alarm}'::text[] LOOP
        EXECUTE pg_catalog.format('ALTER TABLE broker.%I SET (vacuum_truncate = off, '
            'autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, '
            'autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_scale_factor = 0.02, '
            'toast.autovacuum_vacuum_cost_delay = 0)', name);
    END LOOP;
END $$;
