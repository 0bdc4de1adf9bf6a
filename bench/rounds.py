"""Runs a workload: sets its sides up, lets them take turns, and counts the messages that really moved."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial

from measure import (
    BROKER,
    DATABASE,
    SCALE,
    BenchError,
    Clients,
    Program,
    Session,
    Side,
    Workload,
    last_line,
    psql,
    scaled,
    seconds_per_call,
)
from report import number
from results import Sample

# The first warm-up moves this share of a round's most. The second is a whole round, and grows the files.
WARM_UP = 1 / 50
# A setup that writes more WAL than this is checkpointed, or the kernel would write it out during a round.
LARGE_SETUP = 256 << 20

# To drop the database instead would checkpoint, and so write out what the other sides are about to drop.
WIPE = f"""
    DROP EXTENSION IF EXISTS {BROKER}, pgmq, pgq CASCADE;
    DROP SCHEMA IF EXISTS public, broker, pgmq, pgq CASCADE;
    CREATE SCHEMA public;
    ALTER DATABASE :DBNAME RESET ALL;"""

ANALYZE = """
    SELECT 'ANALYZE ' || relid::regclass FROM pg_stat_user_tables WHERE pg_relation_size(relid) > 0 \\gexec
    """

FLUSH_WAL = "SET synchronous_commit = on; SELECT pg_logical_emit_message(true, '', '');"


@cache
def extension_versions() -> dict[str, str]:
    rows = psql("SELECT name, default_version FROM pg_available_extensions", "postgres")
    return dict(row.split("|") for row in rows.splitlines())


@cache
def create_database(name: str, port: int) -> str:
    psql(f"CREATE DATABASE {name}", f"port={port} dbname=postgres")
    return f"port={port} dbname={name}"


def prepare_wal_files() -> None:
    """A server that has been running reuses its WAL files. A new one stops to fill each with zeros."""
    switch = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();"
    psql(switch * scaled(96) + "CHECKPOINT;", "postgres")


@contextmanager
def old_snapshot(database: str) -> Iterator[None]:
    pipe = subprocess.PIPE
    with subprocess.Popen(["psql", "-XAtq", database], stdin=pipe, stdout=pipe, text=True) as holder:
        print("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'held';", file=holder.stdin, flush=True)
        if not holder.stdout or holder.stdout.readline() != "held\n":
            raise BenchError("could not hold a snapshot")
        yield


@contextmanager
def set_up(side: Side, durable: bool, name: str) -> Iterator[str]:
    """Yields the connection string. A table must not keep a plan that suited it when it was empty."""
    database = create_database(name, side.port)
    script = f"""
        ALTER DATABASE {name} SET synchronous_commit = {"on" if durable else "off"};
        ALTER DATABASE {name} SET statement_timeout = '5min';
        ALTER DATABASE {name} SET enable_seqscan = {"on" if side.extension else "off"};
        SET synchronous_commit = off;
        SELECT pg_current_wal_insert_lsn() AS start \\gset
        {f"CREATE EXTENSION {side.extension};" if side.extension else ""}
        {side.setup}
        {ANALYZE}
        SELECT 'VACUUM', 'CHECKPOINT' WHERE pg_current_wal_insert_lsn() - :'start' > {LARGE_SETUP} \\gexec"""
    try:
        with old_snapshot(database) if side.under_old_snapshot else nullcontext():
            psql(script, database)
            yield database
    finally:
        psql(WIPE, database)


class Tally:
    """What happens in a database from the end of its preparation."""

    def __init__(self, side: Side, database: str, preparation: str = "") -> None:
        self.side, self.database = side, database
        script = f"""
            SET synchronous_commit = off;
            {preparation}
            VACUUM;
            SELECT ({side.moved}) AS moved \\gset
            {FLUSH_WAL}
            SELECT pg_current_wal_insert_lsn(), :moved;"""
        self.start, self.moved_before = last_line(script, database).split("|")

    def close(self, messages: int) -> tuple[int, float]:
        """The messages that moved, and the WAL bytes for each."""
        script = f"SELECT pg_current_wal_insert_lsn() - '{self.start}'; {self.side.moved};"
        wal_bytes, moved_after = map(int, psql(script, self.database).split())
        moved = moved_after - int(self.moved_before)
        least = messages * 0.9 if self.side.may_come_back_empty else messages
        if not least <= moved <= messages:
            raise BenchError(f"{moved:,} of {messages:,} messages moved")
        return moved, wal_bytes / moved if moved else 0


class ClientRounds:
    """The rounds of a pgbench script. Each takes its size from the rate of the one before."""

    def __init__(self, side: Side, clients: Clients, database: str) -> None:
        self.side, self.clients, self.database = side, clients, database
        self.messages = side.messages * SCALE * WARM_UP
        self.measure()
        self.measure()

    def measure(self) -> Sample:
        step = self.clients.count * self.clients.messages_per_call
        calls_each = max(2, int(self.messages / step))
        tally = Tally(self.side, self.database, self.clients.prepare(calls_each * step))
        seconds = calls_each * self.clients.count * seconds_per_call(self.clients, calls_each, self.database)
        moved, wal_per_message = tally.close(calls_each * step)
        self.messages = SCALE * min(self.side.messages, moved / seconds * self.clients.seconds)
        return Sample(moved / seconds, wal_per_message)


def measure_anew(side: Side, run: Session | Program, durable: bool) -> Sample:
    with set_up(side, durable, DATABASE) as database:
        tally = Tally(side, database)
        figure = run.figure() if isinstance(run, Program) else float(last_line(run.script, database))
        return Sample(figure, tally.close(side.messages)[1])


def progress(text: str, end: str = "") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def prepare(side: Side, durable: bool, name: str, databases: ExitStack) -> Callable[[], Sample]:
    if not isinstance(side.run, Clients):
        return partial(measure_anew, side, side.run, durable)
    progress(f"  setting up {side.label}", end="\n")
    return ClientRounds(side, side.run, databases.enter_context(set_up(side, durable, name))).measure


def run_workload(workload: Workload, rounds: int) -> dict[str, list[Sample]]:
    """The sides take turns, in the opposite order each round, so that drift favours none."""
    sides = [side for side in workload.sides if side.extension in (None, BROKER, *extension_versions())]
    samples: dict[str, list[Sample]] = {side.label: [] for side in sides}
    psql("CHECKPOINT", "postgres")
    with ExitStack() as databases:
        measures = {
            side.label: prepare(side, workload.durable, f"{DATABASE}_{place}", databases)
            for place, side in enumerate(sides)
        }
        for index in range(rounds * workload.rounds_factor):
            progress(f"  round {index + 1}:")
            for label in reversed(measures) if index % 2 else measures:
                progress(f"  {label} = ")
                samples[label].append(measures[label]())
                progress(number(samples[label][-1].figure))
            progress(f" {workload.unit}", end="\n")
    return samples
