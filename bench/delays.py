"""How soon a waiting reader has its message."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from psycopg.pq.abc import PGconn, PGresult

from libpq import answer, await_input, checked, connect
from measure import BenchError, Program, Session, Side, Workload, psql, scaled
from systems import Dialogs, Table, take
from workloads import BODY, COUNT_HANDLED, COUNT_TALLY, HANDLER, TALLY, until

WAKE_UPS = scaled(400, 10)
# Long enough for the reader to have gone to sleep.
PAUSE = 0.001


def median_delay(
    send: str, fetch: str, block: Callable[[PGconn, PGconn], object], wake: Callable[[PGconn], PGresult]
) -> float:
    """Microseconds from a client's starting to send until another client has the body."""
    delays = []
    with connect() as sender, connect() as reader:
        checked(sender.prepare(b"send", send.encode()))
        checked(reader.prepare(b"fetch", fetch.encode()))
        for _ in range(WAKE_UPS):
            block(sender, reader)
            time.sleep(PAUSE)
            start = time.perf_counter()
            sender.send_query_prepared(b"send", [BODY.encode()])
            result = wake(reader)
            delays.append(time.perf_counter() - start)
            answer(sender)
            if result.ntuples != 1 or result.get_value(0, 1) != BODY.encode():
                raise BenchError("the reader woke without the message")
    return 1e6 * median(delays)


def blocked_receive() -> float:
    return median_delay(
        f"SELECT broker.send('{psql('SELECT handle FROM dialogs')}', $1::text)",
        "SELECT queuing_order, message_body, nextval('tally') FROM broker.receive('inbox', wait => '1 min')",
        lambda _, reader: reader.send_query_prepared(b"fetch", None),
        answer,
    )


def notified_fetch() -> float:
    def wake(reader: PGconn) -> PGresult:
        while not reader.notifies():
            await_input(reader)
        return checked(reader.exec_prepared(b"fetch", None))

    return median_delay(
        f"WITH sent AS ({Table().send('$1')}) SELECT pg_notify('inbox', '')",
        f"{take('inbox', 1)}, nextval('tally')",
        lambda _, reader: checked(reader.exec_(b"LISTEN inbox")),
        wake,
    )


def released_lock() -> float:
    """The least that any waking takes: a statement ends another's wait for a lock, and nothing is stored."""

    def block(sender: PGconn, reader: PGconn) -> None:
        checked(sender.exec_(b"SELECT pg_advisory_lock(0)"))
        reader.send_query_prepared(b"fetch", None)

    return median_delay(
        "SELECT pg_advisory_unlock(0), length($1)",
        f"SELECT pg_advisory_xact_lock(0), '{BODY}', nextval('tally')",
        block,
        answer,
    )


def activate(enabled: bool) -> str:
    return f"broker.alter_queue('inbox', procedure => 'handle', activation_enabled => {enabled})"


STOP_READERS = f"""
    PERFORM {activate(False)}; COMMIT;
    {until("NOT EXISTS (SELECT FROM broker.activated_tasks)", 0.01)}
    PERFORM {activate(True)}; COMMIT;
    PERFORM pg_sleep(0.1);"""


def latency(messages: int, before_each: str = "") -> Side:
    """The median time from just before a send's COMMIT to the handler's first statement."""
    script = f"""
        CREATE TEMP TABLE delays (delay interval);
        DO $$
        DECLARE
            dialog uuid := (SELECT handle FROM dialogs);
            committing timestamptz;
        BEGIN
            FOR i IN 1..{messages} LOOP
                {before_each}
                PERFORM broker.send(dialog, '{BODY}'::text);
                committing := clock_timestamp();
                COMMIT;
                {until(f"({COUNT_HANDLED}) >= i", 0.005)}
                INSERT INTO delays SELECT max(at) - committing FROM handled;
            END LOOP;
        END $$;
        SELECT 1000 * extract(epoch FROM percentile_cont(0.5) WITHIN GROUP (ORDER BY delay)) FROM delays;"""
    setup = f"{Dialogs(1).setup()} {HANDLER} SELECT {activate(True)};"
    return Side("broker", setup, Session(script), messages, COUNT_HANDLED)


def timer_lateness(timers: int) -> Side:
    """The longest time from a timer's being due to its receipt. Each outlasts the monitor, which restarts."""
    script = f"""
        CREATE TEMP TABLE delays (delay interval);
        DO $$
        DECLARE
            dialog uuid := (SELECT handle FROM dialogs);
            due timestamptz;
        BEGIN
            FOR i IN 1..{timers} LOOP
                PERFORM broker.begin_conversation_timer(dialog, '1.5 s');
                due := (SELECT dialog_timer FROM broker.conversation_endpoints);
                COMMIT;
                PERFORM broker.receive('replies', wait => '1 min');
                IF FOUND THEN
                    INSERT INTO delays VALUES (clock_timestamp() - due);
                    INSERT INTO handled DEFAULT VALUES;
                END IF;
                COMMIT;
            END LOOP;
        END $$;
        SELECT 1000 * extract(epoch FROM max(delay)) FROM delays;"""
    return Side("broker", Dialogs(1).setup() + HANDLER, Session(script), timers, COUNT_HANDLED)


DELAYS = [
    Workload(
        "latency_blocked",
        "send to a blocked reader",
        Dialogs(1).side(TALLY, Program(blocked_receive), WAKE_UPS, COUNT_TALLY),
        replace(
            Table().side(TALLY, Program(notified_fetch), WAKE_UPS, COUNT_TALLY), label="NOTIFY and fetch"
        ),
        floor=replace(Table().side(TALLY, Program(released_lock), WAKE_UPS, COUNT_TALLY), label="lock alone"),
        at_most=0.5,
        unit="µs",
    ),
    Workload(
        "latency_cold",
        "commit to handler, no reader running",
        latency(scaled(7), STOP_READERS),
        at_most=20,
        unit="ms",
    ),
    Workload("latency_warm", "commit to handler, reader waiting", latency(scaled(100)), unit="ms"),
    Workload(
        "timer_lateness", "lateness of a timer, idle server", timer_lateness(scaled(2)), at_most=50, unit="ms"
    ),
]
