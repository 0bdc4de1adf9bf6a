"""The two things that most workloads do, in any system: send, and receive from a backlog."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from measure import BROKER, CLIENTS, Clients, Side, Workload, scaled
from systems import Queue, System
from workloads import BODY, BODY_BYTES, filler, fillers

Kind = TypeVar("Kind", bound=System)

# What a round may move at most.
MOST_CALLS = 100_000
MOST_BYTES = 120_000_000


def most_messages(per_call: int, size: int) -> int:
    return min(MOST_CALLS * per_call, MOST_BYTES // max(size, BODY_BYTES))


def running(
    system: System, script: str, per_call: int = 1, setup: str = "", body: str = BODY, clients: int = CLIENTS
) -> Side:
    """Clients that run a script, which may use :handle and :body."""
    run = Clients(script, per_call, {"handle": system.handle, "body": f"'{body}'"}, clients)
    return system.side(setup, run, most_messages(per_call, len(body)), system.count_waiting)


def sending_with(
    system: System, script: str, per_call: int = 1, setup: str = "", body: str = BODY, clients: int = CLIENTS
) -> Side:
    """Each round finds the queue emptied, and so writes to used pages, as in a queue that is being read."""
    side = running(system, script, per_call, setup, body, clients)
    return with_clients(side, lambda run: replace(run, prepare=lambda _: system.empty))


def sends(system: System, size: int = BODY_BYTES, clients: int = CLIENTS) -> Side:
    return sending_with(system, system.send(":body::text"), body=filler(size), clients=clients)


def batch_sends(system: System, batch: int, size: int = BODY_BYTES, clients: int = CLIENTS) -> Side:
    """The array is a constant of the prepared statement."""
    script = system.send_batch(system.constant(fillers(batch, size)))
    return sending_with(system, script, batch, body=filler(size), clients=clients)


def receives(
    queue: Queue,
    top: int = 1,
    sent_by: int = 1,
    size: int = BODY_BYTES,
    clients: int = CLIENTS,
    waiting: int | None = None,
    setup: str = "",
) -> Side:
    """A round's messages are sent before it, `sent_by` to a call. It leaves `waiting` messages behind."""
    fill = partial(queue.fill, bodies=fillers(sent_by, size))
    most = most_messages(top, size)
    if waiting is None:
        waiting = max(scaled(min(20_000, most // 4)), 4 * clients * max(top, sent_by))
    run = replace(queue.readers(top), count=clients, prepare=fill)
    side = queue.side(setup + fill(waiting), run, most, queue.count_received())
    return replace(side, may_come_back_empty=queue.extension == BROKER)


def with_clients(side: Side, change: Callable[[Clients], Clients]) -> Side:
    assert isinstance(side.run, Clients)
    return replace(side, run=change(side.run))


def contest(
    name: str,
    title: str,
    side_of: Callable[[Kind], Side],
    systems: Sequence[Kind],
    at_least: float | None = None,
    durable: bool = False,
    at_least_others: Mapping[str, float] | None = None,
    floor: Kind | None = None,
) -> Workload:
    """The same work in several systems: the broker, the table, and any others."""
    subject, rival, *others = map(side_of, systems)
    return Workload(
        name,
        f"{title}, durable" if durable else title,
        subject,
        rival,
        others,
        side_of(floor) if floor else None,
        at_least=at_least,
        at_least_others=at_least_others or {},
        durable=durable,
    )
