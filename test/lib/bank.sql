-- One bank of test/t/bank.pl. Every message belongs to a stream that is meant to keep its order: one direction of
-- a dialog, or one key at one service. Senders list it in "sent" and readers in "got", in their own transactions.

CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL, credits int NOT NULL);
INSERT INTO account SELECT id, :balance, 0 FROM generate_series(1, :accounts) id;

CREATE TABLE sent (stream text, n int, amount int);
CREATE TABLE got (place bigserial PRIMARY KEY, stream text, n int, amount int, origin text);

-- The ways in which money leaves: to either bank, by dialog or by keyed post. A channel that is closed has no name.
CREATE TABLE channel (peer text, by_dialog boolean, delay interval, name uuid, length int, id serial PRIMARY KEY);
INSERT INTO channel SELECT peer, by_dialog
FROM unnest('{east, west}'::text[]) peer, unnest('{true, false}'::boolean[]) by_dialog, generate_series(1, 2);
INSERT INTO channel SELECT peer, false, delay
FROM unnest('{east, west}'::text[]) peer, unnest('{1 ms, 500 ms}'::interval[]) delay;

CREATE FUNCTION any_account() RETURNS int RETURN 1 + floor(random() * :accounts);

-- Lists a message for the services that should get it, and returns its body. A few take several pages or batches.
CREATE FUNCTION entry(services text[], stream text, n int, amount int, is_last boolean DEFAULT false,
                      delay interval DEFAULT NULL) RETURNS text
BEGIN ATOMIC
    INSERT INTO sent SELECT service || ' ' || stream, n, amount FROM unnest(services) service;
    SELECT json_build_object('stream', stream, 'n', n, 'amount', amount, 'last', is_last, 'origin', current_database(),
                             'due', clock_timestamp() + delay)
        || repeat(' ', CASE WHEN random() < 0.002 THEN 400000 WHEN random() < 0.02 THEN 10000 ELSE 0 END);
END;

CREATE FUNCTION note(m broker.message) RETURNS void
BEGIN ATOMIC
    INSERT INTO got (stream, n, amount, origin)
    SELECT m.service_name || ' ' || stream, n, amount, origin
    FROM json_to_record(m.message_body::json) AS (stream text, n int, amount int, origin text);
END;

CREATE FUNCTION pay(c channel, count int, is_last boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    amount int := 1 + random() * 1000;
    payer int := any_account();
    bodies text[];
BEGIN
    -- Delayed posts keep their order only within one session.
    is_last := is_last OR c.delay IS NOT NULL;
    IF c.name IS NULL THEN
        c.name := CASE WHEN c.by_dialog THEN broker.begin_dialog(current_database(), c.peer) ELSE gen_random_uuid() END;
        c.length := 0;
    END IF;
    bodies := ARRAY(SELECT entry(ARRAY[c.peer], c.name::text, c.length + i - 1, amount, is_last AND i = count, c.delay)
                    FROM generate_series(1, count) i);
    IF c.by_dialog THEN
        PERFORM broker.send_batch(c.name, bodies);
    ELSE
        -- Each is posted twice.
        PERFORM broker.post(c.peer, body, key => c.name::text, delay => c.delay, dedup_key => md5(body))
        FROM unnest(bodies || bodies) body;
    END IF;
    UPDATE account SET balance = balance - count * amount WHERE id = payer;
    UPDATE channel SET name = CASE WHEN NOT is_last THEN c.name END, length = c.length + count WHERE id = c.id;
END $$;

CREATE FUNCTION transfer() RETURNS void
BEGIN ATOMIC
    WITH c AS MATERIALIZED (SELECT channel FROM channel ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED)
    SELECT pay(channel, 1 + (random() * 2)::int, random() < 0.1) FROM c;
END;

CREATE FUNCTION close_channels() RETURNS void
BEGIN ATOMIC
    WITH c AS MATERIALIZED (SELECT channel FROM channel FOR UPDATE)
    SELECT pay(channel, 1, true) FROM c;
END;

-- Credits an account, tells the subscribers, and answers a dialog with a receipt.
CREATE PROCEDURE credit(m broker.message) LANGUAGE plpgsql AS $$
DECLARE
    body json;
    amount int;
    payee int := any_account();
    number int;
BEGIN
    IF m.kind = 'end_dialog' THEN
        RETURN;
    END IF;
    body := m.message_body;
    amount := body->>'amount';
    ASSERT (clock_timestamp() < (body->>'due')::timestamptz) IS NOT TRUE, 'a delayed post is early';
    PERFORM note(m);
    IF body->>'stream' LIKE 'receipts %' THEN
        RETURN;
    END IF;

    UPDATE account SET balance = balance + amount, credits = credits + 1 WHERE id = payee RETURNING credits INTO number;
    PERFORM broker.publish('credits', entry('{auditor, mirror}', current_database() || payee, number, amount),
                           key => payee::text);
    IF m.conversation_handle IS NOT NULL THEN
        PERFORM broker.send(m.conversation_handle, entry(
            ARRAY[body->>'origin'], 'receipts ' || (body->>'stream'), m.message_sequence_number::int, amount));
        PERFORM broker.end_conversation(m.conversation_handle) WHERE (body->>'last')::boolean;
    END IF;
END $$;

CREATE PROCEDURE audit() LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM note(m) FROM broker.receive('auditor', top => 20, max_groups => 20, wait => '1 s') m;
        EXIT WHEN NOT FOUND;
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP;
END $$;

SELECT broker.alter_queue('inbox', procedure => 'credit', max_readers => 2);
SELECT broker.create_service('auditor', broker.create_queue('auditor', procedure => 'audit', max_readers => 2));
SELECT broker.create_service('mirror', broker.create_queue('mirror'));
SELECT broker.create_topic('credits'), broker.subscribe('credits', 'auditor'), broker.subscribe('credits', 'mirror');
CHECKPOINT;
