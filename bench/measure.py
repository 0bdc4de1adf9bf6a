"""What a workload is, and the programs that run its SQL. libpq's environment variables name the server."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

CLIENTS = 4
DATABASE = "bench"
BROKER = "service_broker"
# scripts/bench starts these beside the source of routes. The second does not load the library.
PORT, PLAIN_PORT = 5432, 5434
SCALE = float(os.environ.get("SCALE") or 1)
# Of a pgbench run's calls, at each end.
UNTIMED_SHARE = 1 / 6
VARIABLE = re.compile(r"(?<!:):([a-z]\w*)")


class BenchError(Exception):
    """A measurement that cannot be trusted."""


def scaled(size: int, unit: int = 1) -> int:
    """The size under SCALE, in whole units."""
    return max(1, round(size * SCALE / unit)) * unit


@dataclass(frozen=True)
class Clients:
    """A pgbench script. Its figure is messages a second, and all its rounds use one database."""

    script: str
    messages_per_call: int = 1
    # SQL expressions, which each client evaluates once.
    variables: Mapping[str, str] = field(default_factory=dict)
    count: int = CLIENTS
    prepared: bool = True
    # The script is the name of one of pgbench's own.
    builtin: bool = False
    # How long a round should last.
    seconds: float = 0.6
    # SQL that makes ready, before each round, for so many messages.
    prepare: Callable[[int], str] = lambda _: ""


@dataclass(frozen=True)
class Session:
    """SQL that one session runs in a database set up anew. The last line that it prints is the figure."""

    script: str


@dataclass(frozen=True)
class Program:
    """A function that returns the figure. DATABASE is set up anew for each call."""

    figure: Callable[[], float]


@dataclass(frozen=True)
class Side:
    label: str
    setup: str
    run: Clients | Session | Program
    # In a round. For Clients it is the most, at full scale.
    messages: int
    # A query whose result rises by one for each message that has moved.
    moved: str
    # A receive that loses a race comes back empty. It costs time and counts for nothing.
    may_come_back_empty: bool = False
    # Another session holds a snapshot from before the setup until after the last round.
    under_old_snapshot: bool = False
    # It is created before the setup. A rival whose extension the server lacks is left out.
    extension: str | None = BROKER
    port: int = PORT


@dataclass(frozen=True)
class Workload:
    """The limits apply to subject / rival, or to the subject's own figure if there is no rival."""

    name: str
    title: str
    subject: Side
    rival: Side | None = None
    others: Sequence[Side] = ()
    # Shown for scale, and in no ratio.
    floor: Side | None = None
    at_least: float | None = None
    at_most: float | None = None
    # The least ratios to some of the others, by label.
    at_least_others: Mapping[str, float] = field(default_factory=dict)
    # The rival is whichever of the others does best.
    against_best: bool = False
    unit: str = "msg/s"
    durable: bool = False
    # For a difference so small that the usual rounds cannot show it.
    rounds_factor: int = 1

    @property
    def sides(self) -> list[Side]:
        return [side for side in (self.subject, self.rival, *self.others, self.floor) if side]


def output_of(command: list[str], script: str) -> str:
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{command[0]} failed: {done.stderr.strip()[:2000]}")
    return done.stdout.strip()


def psql(script: str, database: str = DATABASE) -> str:
    return output_of(["psql", "-XAtq", "--set=ON_ERROR_STOP=1", database], script)


def last_line(script: str, database: str = DATABASE) -> str:
    return psql(script, database).rpartition("\n")[2]


def pgbench_script(clients: Clients) -> str:
    # Without parameters pgbench pastes the values in, so they need quotes.
    script = clients.script if clients.prepared else VARIABLE.sub(r"':\1'", clients.script)
    values = ", ".join(f"{value} AS {name}" for name, value in clients.variables.items()) or "1 AS unused"
    return f"\\if :started = 0\nSELECT {values} \\gset\n\\set started 1\n\\endif\n{script}\n"


def completion_times(clients: Clients, calls_each: int, database: str) -> list[float]:
    """When each call ended, in seconds and in order."""
    with TemporaryDirectory() as logs:
        command = [
            "pgbench",
            "--no-vacuum",
            f"--protocol={'prepared' if clients.prepared else 'simple'}",
            f"--client={clients.count}",
            f"--jobs={min(clients.count, os.cpu_count() or 1)}",
            f"--transactions={calls_each}",
            f"--builtin={clients.script}" if clients.builtin else "--file=-",
            "--define=started=0",
            "--log",
            f"--log-prefix={logs}/calls",
            database,
        ]
        output_of(command, "" if clients.builtin else pgbench_script(clients))
        lines = [line for log in Path(logs).iterdir() for line in log.read_text().splitlines()]
    return sorted(int(fields[4]) + int(fields[5]) / 1e6 for fields in map(str.split, lines))


def seconds_per_call(clients: Clients, calls_each: int, database: str) -> float:
    """In the middle of a run: at its start new backends fill their caches, and at its end some are done."""
    times = completion_times(clients, calls_each, database)
    untimed = int(len(times) * UNTIMED_SHARE)
    steady = times[untimed : len(times) - untimed]
    return (steady[-1] - steady[0]) / (len(steady) - 1)
