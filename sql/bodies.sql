-- What a body of each type arrives as.
\pset null (null)
SELECT broker.create_service('bodies', broker.create_queue('bodies_inbox')) \gset
SELECT broker.begin_dialog('bodies', 'bodies') AS h \gset
CREATE VIEW bodies_received AS
    SELECT message_body, message_bytes FROM broker.receive('bodies_inbox', top => NULL);

-- Text and bytes come back exactly, and empty is not NULL.
CREATE DOMAIN bodies_blob AS bytea;
CREATE DOMAIN bodies_small_blob AS bodies_blob CHECK (length(VALUE) < 10);
SELECT broker.send(:'h'), broker.send(:'h', NULL), broker.send(:'h', NULL::bytea), broker.send(:'h', ''),
       broker.send(:'h', ''::bytea), broker.send(:'h', '\x00'), broker.send(:'h', '\x00ff00'::bytea),
       broker.send(:'h', bytes => '\xc328'), broker.send(:'h', '\x01'::bodies_small_blob),
       broker.send(:'h', NULL::int, bytes => '\x02'), broker.send(:'h', ' é '::varchar),
       broker.send(:'h', '{"a": "\u0000",  "a": 1e1000000}'::json) \gset
TABLE bodies_received;

-- Another type arrives as a cast to text writes it.
CREATE TYPE bodies_colour AS ENUM ('red');
CREATE DOMAIN bodies_flag AS boolean;
SELECT broker.send(:'h', 42), broker.send(:'h', 1.50), broker.send(:'h', true),
       broker.send(:'h', false::bodies_flag), broker.send(:'h', 'ab'::char(5)), broker.send(:'h', '10.0.0.1'::inet),
       broker.send(:'h', '{"b":1,"a":2}'::jsonb), broker.send(:'h', 'red'::bodies_colour),
       broker.send(:'h', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid), broker.send(:'h', '<a b="c"/>'::xml),
       broker.send(:'h', ARRAY[[1, 2], [3, NULL]]), broker.send(:'h', ROW(1, 'a b')) \gset
TABLE bodies_received;

-- The sender's settings change nothing, and are left as they were.
CREATE TABLE bodies_row (at timestamptz, span interval, ratio float8, blob bytea, relation regclass, days date[]);
INSERT INTO bodies_row
    VALUES ('2024-02-01 03:04:05+00', '-1 day 2 hours', 0.1::float8 + 0.2, '\x41', 'bodies_row', '{2024-02-01}');
BEGIN;
SET LOCAL DateStyle = 'German, DMY';
SET LOCAL IntervalStyle = iso_8601;
SET LOCAL TimeZone = 'Asia/Tokyo';
SET LOCAL extra_float_digits = -3;
SET LOCAL bytea_output = escape;
SET LOCAL quote_all_identifiers = on;
SELECT r AS before FROM bodies_row r;
SELECT broker.send(:'h', at), broker.send(:'h', span), broker.send(:'h', ratio), broker.send(:'h', relation),
       broker.send(:'h', days), broker.send(:'h', r), broker.send(:'h', tstzrange(at, NULL)),
       broker.send_batch(:'h', days), broker.send_batch(:'h', ARRAY[r])
FROM bodies_row r \gset
SELECT r AS after FROM bodies_row r;
COMMIT;
SELECT message_body FROM bodies_received;

-- Nor does a value that cannot be written leave them changed.
SET TimeZone = 'Asia/Tokyo';
SET client_min_messages = warning;
CREATE TYPE bodies_unwritable;
CREATE FUNCTION bodies_in(cstring) RETURNS bodies_unwritable LANGUAGE internal IMMUTABLE STRICT AS 'int4in';
CREATE FUNCTION bodies_out(bodies_unwritable) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'shell_out';
CREATE TYPE bodies_unwritable (INPUT = bodies_in, OUTPUT = bodies_out, LIKE = int4);
RESET client_min_messages;
DO $$
BEGIN
    PERFORM broker.send(broker.begin_dialog('bodies', 'bodies'), '1'::bodies_unwritable);
EXCEPTION WHEN feature_not_supported THEN
    RAISE NOTICE 'TimeZone is %, search_path is %', current_setting('TimeZone'), current_setting('search_path');
END $$;
RESET TimeZone;

-- A batch keeps its order and its NULLs, whatever the array's bounds.
SELECT broker.send_batch(:'h', '[5:7]={a,NULL,""}'::text[]), broker.send_batch(:'h', ARRAY[1, 2]),
       broker.send_batch(:'h', ARRAY[NULL, '\x00']::bytea[]), broker.send_batch(:'h', bytes => '{"\\x01",""}'),
       broker.send_batch(:'h', ARRAY['\x02']::bodies_blob[]), broker.send_batch(:'h', '{}'::text[]),
       broker.send_batch(:'h') \gset
TABLE bodies_received;

-- Values that are stored compressed or out of line.
CREATE TABLE bodies_large AS
    SELECT repeat('x', 100000) AS compressed, string_agg(md5(i::text), '') AS external FROM generate_series(1, 5000) i;
SELECT broker.send(:'h', compressed), broker.send(:'h', external), broker.send_batch(:'h', ARRAY[compressed, external])
FROM bodies_large \gset
SELECT message_body = compressed AS is_compressed, message_body = external AS is_external
FROM bodies_received, bodies_large;

-- One statement converts many rows in flat memory.
CREATE FUNCTION bodies_memory() RETURNS numeric LANGUAGE sql
    RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts);
SET debug_discard_caches = 0;
SELECT count(memory) AS samples, max(memory) - min(memory) < 100000 AS is_flat
FROM (SELECT broker.send(:'h', ROW(i, now())), CASE WHEN i IN (5000, 20000) THEN bodies_memory() END AS memory
      FROM generate_series(1, 20000) i) sent;
SELECT count(*) FROM bodies_received;
RESET debug_discard_caches;

-- Refused, and nothing is sent.
SELECT broker.send(:'h', 'a', bytes => 'b');
\echo :LAST_ERROR_SQLSTATE
SELECT broker.send_batch(:'h', '{}'::text[], bytes => '{}');
\echo :LAST_ERROR_SQLSTATE
SELECT broker.send_batch(:'h', ARRAY[[1, 2], [3, 4]]);
\echo :LAST_ERROR_SQLSTATE
SELECT broker.send_batch(:'h', bytes => '{{a},{b}}');
\echo :LAST_ERROR_SQLSTATE
TABLE bodies_received;
