-- Every function and view against every kind of role. A new one needs a row in `cases` or in `elsewhere`.
\i sql/support/try.sql
SET client_min_messages = warning;
SET statement_timeout = '1 min';
\set ON_ERROR_STOP on
CREATE SCHEMA perm;
GRANT USAGE ON SCHEMA perm TO PUBLIC;
SET search_path = perm;

CREATE TABLE roles AS
SELECT position, kind, 'regress_perm_' || kind AS role
FROM unnest('{stranger,creator,peeker,sender,reader,owner,monitor,read_all,write_all}'::text[])
    WITH ORDINALITY AS r (kind, position);
SELECT string_agg(format('CREATE ROLE %s LOGIN;', role), '') AS create_roles, string_agg(role, ', ') AS all_roles
FROM roles \gset
:create_roles
GRANT pg_monitor TO regress_perm_monitor;
GRANT pg_read_all_data TO regress_perm_read_all;
GRANT pg_write_all_data TO regress_perm_write_all;
GRANT CREATE ON DATABASE :"DBNAME" TO regress_perm_creator, regress_perm_owner;
GRANT CREATE ON SCHEMA perm TO regress_perm_creator, regress_perm_owner;

-- Whatever is guarded has "vault" in its name, and each body says "secret". The lobby is open to all.
SELECT broker.create_service('lobby', broker.create_queue('lobby', max_attempts => 0));
GRANT SELECT, INSERT, DELETE ON lobby TO PUBLIC;

SET ROLE regress_perm_owner;
CREATE PROCEDURE fail_or_block(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    IF m.message_body = 'secret that fails' THEN
        RAISE '%', m.message_body;
    END IF;
    PERFORM pg_advisory_xact_lock(4711);
END $$;
DO $$
BEGIN
    PERFORM broker.create_queue('vault', max_attempts => 0), broker.create_queue('vault_spare');
    PERFORM broker.create_queue('vault_jobs', procedure => 'fail_or_block', max_attempts => 1,
                                on_poison => 'dead_letter');
    PERFORM broker.create_queue('vault_retries', procedure => 'fail_or_block', max_attempts => 1);
    PERFORM broker.create_service(name, name::regclass) FROM unnest('{vault,vault_jobs,vault_retries}'::text[]) name;
    PERFORM broker.create_message_type('vault type'), broker.create_contract('vault contract', '{DEFAULT}');
    PERFORM broker.create_priority('vault priority', local_service => 'vault_jobs');
    PERFORM broker.create_topic('vault topic'), broker.subscribe('vault topic', 'vault_jobs');
    PERFORM broker.grant_publish('vault topic', 'regress_perm_sender');
END $$;
GRANT SELECT ON vault, vault_jobs, vault_retries TO regress_perm_peeker;
GRANT INSERT ON vault, vault_jobs, vault_retries TO regress_perm_sender;
GRANT SELECT, DELETE ON vault, vault_jobs, vault_retries TO regress_perm_reader;
CREATE VIEW window_on_vault AS TABLE vault;
GRANT SELECT ON window_on_vault TO PUBLIC;
RESET ROLE;

-- A message in transmission. The route leads to this server, but to no database.
SELECT broker.create_route('vault route', format('host=%L port=%s dbname=regress_perm_absent', :'HOST', :'PORT'), 'afar');
SELECT broker.grant_route('vault route', 'regress_perm_sender');
SELECT broker.begin_dialog('vault', 'afar') AS remote \gset
SELECT broker.send(:'remote', 'secret');

-- A waiting message, a conversation that backs off, a dead letter, and a reader that is busy.
CREATE PROCEDURE await(condition text) LANGUAGE plpgsql AS $$
DECLARE
    holds boolean;
BEGIN
    LOOP
        EXECUTE 'SELECT EXISTS (' || condition || ')' INTO holds;
        EXIT WHEN holds;
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
SELECT pg_advisory_lock(4711);
SELECT broker.send(broker.begin_dialog('lobby', 'vault'), 'secret');
SELECT broker.send(broker.begin_dialog('lobby', 'vault_retries'), 'secret that fails');
SELECT broker.send(broker.begin_dialog('lobby', 'vault_jobs'), 'secret that fails');
CALL await($$SELECT FROM broker.conversation_endpoints WHERE service_name = 'vault_retries' AND last_error ~ 'secret'$$);
SELECT broker.alter_queue('vault_retries', activation_enabled => false);
CALL await($$SELECT FROM broker.dead_letters WHERE service_name = 'vault_jobs'$$);
SELECT broker.send(broker.begin_dialog('lobby', 'vault_jobs'), 'secret that blocks');
CALL await($$SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 4711 AND NOT granted$$);

-- Every role is told these: $1 is the vault's handle, $2 its group, $3 the dead letter and $4 the view's token.
CREATE TABLE known AS
SELECT v.conversation_handle AS handle, v.conversation_group_id AS group_id, d.id AS letter, q.token
FROM vault v, broker.dead_letters d, broker.sb_queue q
WHERE d.service_name = 'vault_jobs' AND q.view = 'vault'::regclass::oid;
CREATE TABLE ids AS
SELECT q.id AS queue, -r.id AS transit FROM broker.sb_queue q, broker.sb_route r
WHERE q.view = 'vault_retries'::regclass::oid AND r.name = 'vault route';
GRANT SELECT ON ids TO PUBLIC;
CALL await($$SELECT FROM broker.routes WHERE name = 'vault route' AND failures > 0$$);

-- A case is about the first object of the schema that it names.
CREATE TABLE cases (
    position serial, variant text, statement text,
    object text GENERATED ALWAYS AS (substring(statement FROM 'broker\.(\w+)')) STORED);
\set ECHO none
\i sql/support/permission_cases.sql
\set ECHO all

-- A test that is listed for an object must at least name it, or for sb_x the view x.
CREATE TABLE mentions (test text, object text);
\copy mentions FROM PROGRAM 'grep -Eo "broker\.[a-z_]+" sql/*.sql test/t/*.pl' (DELIMITER ':')
SELECT 'no permission test: ' || name
FROM (SELECT proname FROM pg_proc WHERE pronamespace = 'broker'::regnamespace AND prorettype <> 'internal'::regtype
      UNION SELECT relname FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v') o (name)
WHERE name NOT IN (SELECT object FROM cases WHERE object IS NOT NULL)
  AND NOT EXISTS (SELECT FROM elsewhere e JOIN mentions m USING (test)
                  WHERE name = ANY (e.objects) AND m.object = 'broker.' || regexp_replace(name, '^sb_', ''))
ORDER BY name;

-- Runs a statement as a role, and undoes it. "-" is 42501, "body" is a result that holds a body, "sees" one that
-- names the vault, and "ok" any other.
CREATE FUNCTION outcome(statement text, role text, path text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    k known := (SELECT known FROM known);
    result record;
    output text;
BEGIN
    BEGIN
        PERFORM set_config('role', role, true), set_config('search_path', path, true);
        FOR result IN EXECUTE statement USING k.handle, k.group_id, k.letter, k.token LOOP
            output := pg_catalog.concat(output, result);
        END LOOP;
        RAISE SQLSTATE 'UNDO0';
    EXCEPTION
        WHEN SQLSTATE 'UNDO0' THEN
            RETURN CASE WHEN output ~ 'secret' THEN 'body' WHEN output ~ 'vault' THEN 'sees' ELSE 'ok' END;
        WHEN insufficient_privilege THEN
            RETURN CASE WHEN SQLERRM ~ 'secret' THEN 'body' ELSE '-' END;
        WHEN OTHERS THEN
            RETURN SQLSTATE;
    END;
END $$;
CREATE FUNCTION matrix(path text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT rtrim(rpad(concat_ws(' ', c.object, c.variant), 44)
                 || string_agg(rpad(outcome(c.statement, r.role, path), 10), '' ORDER BY r.position))
    FROM cases c, roles r GROUP BY c.position, c.object, c.variant ORDER BY c.position
$$;
SET debug_discard_caches = 0;
CREATE TABLE outcomes AS SELECT * FROM matrix('perm') WITH ORDINALITY AS m (line, position);
SELECT line FROM (
    SELECT repeat(' ', 44) || rtrim(string_agg(rpad(kind, 10), '' ORDER BY position)), 0 FROM roles
    UNION ALL TABLE outcomes) m (line, position)
ORDER BY position;

-- The broker resolves no name through the caller's search_path: with the server's comparison and arithmetic
-- operators, and all the functions and types that its script names, shadowed, nothing changes.
CREATE SCHEMA perm_shadow;
GRANT USAGE ON SCHEMA perm_shadow TO PUBLIC;
DO $$
DECLARE
    raise_error text := 'LANGUAGE plpgsql AS $f$ BEGIN RAISE SQLSTATE ''SHADE''; END $f$';
    o record;
BEGIN
    FOR o IN SELECT oid, oprname, oprleft::regtype AS l, oprright::regtype AS r, oprresult::regtype AS result
             FROM pg_operator
             WHERE oprname IN ('=', '<>', '<', '<=', '>', '>=', '||', '+', '*')
               AND ARRAY[oprleft, oprright]::regtype[] <@ '{text,name,oid,int4,int8,uuid,bool,timestamptz}'
    LOOP
        EXECUTE format('CREATE FUNCTION perm_shadow.f%s(%s, %s) RETURNS %s %s', o.oid, o.l, o.r, o.result, raise_error);
        EXECUTE format('CREATE OPERATOR perm_shadow.%s (FUNCTION = perm_shadow.f%s, LEFTARG = %s, RIGHTARG = %s)',
                       o.oprname, o.oid, o.l, o.r);
    END LOOP;
    FOR o IN SELECT proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result FROM pg_proc
             WHERE pronamespace = 'pg_catalog'::regnamespace
               AND proname IN ('has_table_privilege', 'pg_has_role', 'pg_get_userbyid', 'quote_ident', 'substr',
                               'gen_random_uuid', 'statement_timestamp')
    LOOP
        EXECUTE format('CREATE FUNCTION perm_shadow.%s(%s) RETURNS %s %s', o.proname, o.arguments, o.result, raise_error);
    END LOOP;
END $$;
CREATE TYPE perm_shadow.uuid AS ();
CREATE TYPE perm_shadow.message AS ();
CREATE TABLE perm_shadow.sb_queue ();
SELECT outcome('SELECT 1 = 1', 'regress_perm_stranger', 'perm_shadow, pg_catalog, perm');
SELECT matrix('perm_shadow, pg_catalog, perm') EXCEPT SELECT line FROM outcomes;

-- Nothing of the extension's runs with its owner's rights, or is trusted not to leak.
SELECT proname FROM pg_proc WHERE pronamespace = 'broker'::regnamespace AND (prosecdef OR proleakproof);

-- A cheap function in WHERE is shown no row or value that a view hides. The peeker's line proves the probe.
CREATE VIEW relations AS
SELECT c.oid::regclass AS name, c.relkind, a.attnum, a.attname
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
WHERE c.relnamespace = 'broker'::regnamespace AND c.relkind IN ('r', 'v') OFFSET 0;
GRANT SELECT ON relations TO PUBLIC;
CREATE FUNCTION tell(seen text, pattern text) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
BEGIN
    IF seen ~ pattern THEN
        RAISE SQLSTATE 'SHOWN';
    END IF;
    RETURN true;
END $$;
SELECT kind, pattern, bool_or(outcome(format('SELECT 1 FROM %s WHERE tell(%I::text, %L)', name, attname, pattern),
                                      'regress_perm_' || kind, 'perm') = 'SHOWN')
FROM (VALUES ('stranger', 'vault|secret'), ('monitor', 'secret'), ('peeker', 'secret')) probes (kind, pattern), relations
WHERE relkind = 'v' AND name <> ALL ('{broker.message_types, broker.contracts, broker.topics}'::regclass[])
  AND attname <> 'far_service' -- of the lobby's own conversations
GROUP BY kind, pattern ORDER BY kind;

-- Only pg_read_all_data reads the tables, and pg_write_all_data writes neither a table nor a view.
SELECT kind, string_agg(DISTINCT outcome('SELECT 1 FROM ' || name, role, 'perm'), ' ')
FROM roles, relations WHERE relkind = 'r' AND attnum = 1 GROUP BY position, kind ORDER BY position;
SET ROLE regress_perm_write_all;
SELECT relkind, bool_and(left(pg_temp.try(format(dml, name, attname)), 5) IN ('42501', '55000', '0A000'))
FROM relations,
     unnest(ARRAY['INSERT INTO %s DEFAULT VALUES', 'UPDATE %s SET %I = DEFAULT', 'DELETE FROM %s']) dml
WHERE attnum = 1 GROUP BY relkind ORDER BY relkind;
RESET ROLE;
RESET debug_discard_caches;

-- A refusal names the grant that is missing. SELECT on some columns is not enough to peek.
SELECT handle FROM known \gset
GRANT SELECT (kind) ON vault TO regress_perm_stranger;
SET ROLE regress_perm_stranger;
SELECT pg_temp.try($$SELECT kind FROM vault$$);
SELECT pg_temp.try($$SELECT broker.receive('vault')$$);
SELECT pg_temp.try($$SELECT broker.begin_dialog('lobby', 'vault')$$);
SET ROLE regress_perm_peeker;
SELECT pg_temp.try(format('SELECT broker.send(%L)', :'handle'));

-- A definer's trigger sends for a writer who has rights on the table alone, and the rights end with the call.
SET ROLE regress_perm_owner;
CREATE TABLE audited (note text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM broker.send(broker.begin_dialog('vault', 'vault'), NEW.note);
    RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();
GRANT INSERT ON audited TO regress_perm_stranger;
SET ROLE regress_perm_stranger;
BEGIN;
INSERT INTO audited VALUES ('with the definer''s rights');
SELECT pg_temp.try($$SELECT broker.begin_dialog('vault', 'vault')$$);
COMMIT;
SET ROLE regress_perm_owner;
ALTER FUNCTION audit SECURITY INVOKER;
SET ROLE regress_perm_stranger;
SELECT pg_temp.try($$INSERT INTO audited VALUES ('with the writer''s rights')$$);
RESET ROLE;
SELECT message_body FROM vault ORDER BY queuing_order;

-- A reply needs no right on the far queue. Revoking INSERT stops new dialogs, and leaves open ones alone.
REVOKE ALL ON lobby FROM PUBLIC;
GRANT SELECT, DELETE ON lobby TO regress_perm_sender;
SET ROLE regress_perm_reader;
SELECT broker.send(:'handle', 'reply');
SET ROLE regress_perm_sender;
SELECT conversation_handle AS dialog, message_body FROM broker.receive('lobby') \gset
\echo :message_body
RESET ROLE;
REVOKE INSERT ON vault FROM regress_perm_sender;
SET ROLE regress_perm_sender;
SELECT pg_temp.try($$SELECT broker.begin_dialog('lobby', 'vault')$$);
SELECT pg_temp.try(format('SELECT broker.send(%L)', :'dialog'));

-- A plan keeps no rights: they are checked each time that it runs.
SET ROLE regress_perm_reader;
PREPARE peek AS SELECT count(*) FROM window_on_vault;
PREPARE list AS SELECT count(*) FROM broker.services WHERE name = 'vault';
EXECUTE peek;
EXECUTE list;
SET ROLE regress_perm_sender;
SELECT pg_temp.try('EXECUTE peek');
EXECUTE list;

-- Owning a queue does not give the role that its readers run as.
RESET ROLE;
SELECT broker.alter_queue('vault', procedure => 'fail_or_block', execute_as => 'regress_perm_reader', max_readers => 0);
SET ROLE regress_perm_owner;
SELECT pg_temp.try($$SELECT broker.alter_queue('vault', max_readers => 1)$$);
SELECT pg_temp.try($$SELECT broker.alter_queue('vault', procedure => 'fail_or_block')$$);
SELECT pg_temp.try($$SELECT broker.alter_queue('vault', execute_as => current_user)$$);

RESET ROLE;
SELECT pg_advisory_unlock(4711);
CALL await($$SELECT WHERE NOT EXISTS (SELECT FROM vault_jobs)$$);
SELECT broker.end_conversation(:'remote', cleanup => true);
CALL await($$SELECT WHERE NOT EXISTS (SELECT FROM broker.transmission_queue WHERE route = 'vault route')$$);
SELECT broker.drop_route('vault route');
DROP SCHEMA perm, perm_shadow CASCADE;
SELECT broker.drop_topic('vault topic');
SELECT broker.drop_contract('vault contract');
SELECT broker.drop_message_type('vault type');
DROP OWNED BY :all_roles;
DROP ROLE :all_roles;
