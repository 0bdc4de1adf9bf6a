"""The same send and receive from other callers than a prepared statement, and with other bodies."""

import time
from dataclasses import replace
from functools import partial

import psycopg

from measure import CLIENTS, DATABASE, VARIABLE, Program, Side, Workload, psql, scaled
from sides import contest, receives, sending_with, sends, with_clients
from systems import Dialogs, Queue, System, Table, plpgsql_send
from workloads import BATCH, BODY, COUNT_TALLY, TALLY

SENDERS: list[Queue] = [Dialogs(CLIENTS), Table()]
RECEIVERS: list[Queue] = [Dialogs(), Table()]
DRIVER_CALLS = scaled(3000)


def unprepared(side: Side) -> Side:
    return with_clients(side, lambda run: replace(run, prepared=False))


def looped_sends(system: System) -> Side:
    function = f"""
        CREATE FUNCTION send_some(dialog uuid, content text) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            FOR i IN 1..{BATCH} LOOP
                {plpgsql_send(system, "dialog", "content")};
            END LOOP;
        END $$;"""
    return sending_with(system, "SELECT send_some(:handle, :body)", BATCH, function)


def looped_receives(queue: Queue) -> Side:
    """A transaction may lock BATCH groups, so there must be many more."""
    function = f"""
        CREATE FUNCTION receive_some() RETURNS void LANGUAGE plpgsql AS $$
        DECLARE
            taken record;
        BEGIN
            FOR i IN 1..{BATCH} LOOP
                {queue.receive(1)} INTO taken;
            END LOOP;
        END $$;"""
    side = receives(queue, setup=function, waiting=scaled(20_000, 1000))
    return with_clients(
        side, lambda run: replace(run, script="SELECT receive_some()", messages_per_call=BATCH)
    )


def triggered_sends(system: System) -> Side:
    trigger = f"""
        CREATE TABLE orders (dialog uuid, body text);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            {plpgsql_send(system, "NEW.dialog", "NEW.body")};
            RETURN NULL;
        END $$;
        CREATE TRIGGER announce AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION announce();"""
    return sending_with(system, "INSERT INTO orders VALUES (:handle, :body)", setup=trigger)


def driver_rate(queue: Queue) -> float:
    """Messages a second that one Python client sends and receives again, each in its own transaction."""
    send = VARIABLE.sub(r"%(\1)s", queue.send(":body::text"))
    values = {"handle": psql(f"SELECT {queue.handle.replace(':client_id', '0')}"), "body": BODY}
    with psycopg.connect(dbname=DATABASE, autocommit=True) as connection:
        start = time.perf_counter()
        for _ in range(DRIVER_CALLS):
            connection.execute(send, values)
        received = sum(len(connection.execute(queue.receive(1)).fetchall()) for _ in range(DRIVER_CALLS))
        seconds = time.perf_counter() - start
        connection.execute("SELECT setval('tally', nextval('tally') - 1 + %s)", [received])
    return received / seconds


def through_driver(queue: Queue) -> Side:
    return queue.side(TALLY, Program(partial(driver_rate, queue)), DRIVER_CALLS, COUNT_TALLY)


WAYS_IN = [
    contest("send_plain", "send 1, not prepared", lambda system: unprepared(sends(system)), SENDERS),
    contest("receive_plain", "receive 1, not prepared", lambda queue: unprepared(receives(queue)), RECEIVERS),
    contest("send_plpgsql", "send 1 in a PL/pgSQL loop", looped_sends, SENDERS),
    contest("receive_plpgsql", "receive 1 in a PL/pgSQL loop", looped_receives, [Dialogs(1000), Table()]),
    contest("send_trigger", "send 1 from a row trigger", triggered_sends, SENDERS),
    contest("psycopg", "send 1 and receive 1 from psycopg", through_driver, SENDERS),
]


def sized(name: str, title: str, size: int) -> list[Workload]:
    return [
        contest(f"send_{name}", f"send 1 of {title}", partial(sends, size=size), SENDERS),
        contest(f"receive_{name}", f"receive 1 of {title}", partial(receives, size=size), RECEIVERS),
    ]


SIZES = [*sized("20b", "20 B", 20), *sized("8kb", "8 kB", 8192), *sized("1mb", "1 MB", 1 << 20)]
