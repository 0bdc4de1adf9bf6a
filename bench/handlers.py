"""A backlog drained inside the server, by one reader that commits every BATCH messages."""

from dataclasses import replace

from measure import BROKER, Session, Side, Workload, scaled
from systems import Dialogs, PgQ, Posts, Queue, Table, take
from workloads import BATCH, BODY_BYTES, COUNT_HANDLED, HANDLER, fillers, until

DRAINED = scaled(100_000, 500)
# What PgQ's ticker puts in a batch by default.
PGQ_BATCH = 500
DIALOGS = Dialogs()

# Every side calls handle_row. From PL/pgSQL a function costs less than a CALL.
STYLES = f"""
    CREATE FUNCTION handle_row(m broker.message) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled (body) VALUES (m.message_body);
        RETURN true;
    END $$;
    CREATE PROCEDURE handle_batch(batch broker.message[]) LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled (body) SELECT message_body FROM unnest(batch);
    END $$;
    CREATE PROCEDURE receive_all() LANGUAGE plpgsql AS $$
    BEGIN
        LOOP
            INSERT INTO handled (body)
            SELECT message_body FROM broker.receive('inbox', top => {BATCH}, max_groups => {BATCH});
            EXIT WHEN NOT FOUND;
            COMMIT;
        END LOOP;
    END $$;"""


def drain(label: str, queue: Queue, script: str, sent_by: int = 1) -> Side:
    """Timed from the first message that is handled to the last. Every side needs the type broker.message."""
    setup = f"""
        CREATE EXTENSION IF NOT EXISTS {BROKER};
        {queue.fill(DRAINED, fillers(sent_by, BODY_BYTES))} {HANDLER} {STYLES}"""
    rate = "SELECT count(*) / extract(epoch FROM max(at) - min(at)) FROM handled;"
    return replace(queue.side(setup, Session(script + rate), DRAINED, COUNT_HANDLED), label=label)


def activated(procedure: str, queue: Queue = DIALOGS) -> Side:
    script = f"""
        SELECT broker.alter_queue('inbox', procedure => '{procedure}');
        DO $$ BEGIN {until("NOT EXISTS (SELECT FROM inbox)", 0.1)} END $$;"""
    return drain("broker", queue, script)


def loop_over(query: str) -> str:
    return f"""
        DO $$
        DECLARE
            id_taken bigint := 0;
            body_taken text;
            m broker.message;
            done boolean;
        BEGIN
            LOOP
                FOR id_taken, body_taken IN {query} LOOP
                    m.message_body := body_taken;
                    done := handle_row(m);
                END LOOP;
                EXIT WHEN NOT FOUND;
                COMMIT;
            END LOOP;
        END $$;"""


TABLE_LOOP = drain("PL/pgSQL loop", Table(), loop_over(take("inbox", BATCH)))
RESUMING_LOOP = drain("resuming loop", Table(), loop_over(take("inbox", BATCH, "id_taken")))
PGQ_LOOP = drain("PgQ", PgQ(1), loop_over("SELECT id, body FROM consume('0')"), PGQ_BATCH)
SET_BASED_LOOP = drain(
    "set-based loop",
    Table(),
    f"""DO $$ BEGIN
        LOOP
            WITH taken AS ({take("inbox", BATCH)}) INSERT INTO handled (body) SELECT body FROM taken;
            EXIT WHEN NOT FOUND;
            COMMIT;
        END LOOP;
    END $$;""",
)

HANDLER_ALONE = drain(
    "handler alone",
    Table(),
    f"""DO $$
    DECLARE
        m broker.message;
    BEGIN
        m.message_body := (SELECT body FROM inbox LIMIT 1);
        FOR i IN 1..{DRAINED // BATCH} LOOP
            PERFORM handle_row(m) FROM generate_series(1, {BATCH});
            COMMIT;
        END LOOP;
    END $$;""",
)

HANDLERS = [
    Workload(
        "handler_drain",
        "backlog drained by a per-message handler, durable",
        activated("handle_row"),
        TABLE_LOOP,
        [RESUMING_LOOP, PGQ_LOOP],
        HANDLER_ALONE,
        at_least=2,
        durable=True,
    ),
    Workload(
        "handler_posts",
        "backlog of posts drained by a per-message handler, durable",
        activated("handle_row", Posts()),
        TABLE_LOOP,
        floor=HANDLER_ALONE,
        durable=True,
    ),
    Workload(
        "handler_batch",
        "backlog drained by a per-batch handler, durable",
        activated("handle_batch"),
        SET_BASED_LOOP,
        durable=True,
    ),
    Workload(
        "handler_loop",
        "backlog drained by a procedure that receives, durable",
        activated("receive_all"),
        SET_BASED_LOOP,
        durable=True,
    ),
]
