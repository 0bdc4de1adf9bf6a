"""What workers and an operator do between the statements of the sessions.

Each step waits until the worker is done, so that the model knows when it happened.
"""

from dataclasses import replace
from functools import wraps

import psycopg
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

import receiving
from driver import MAX_ATTEMPTS, shown
from harness import wait_until
from model import Side
from steps import Steps, call, contracts, keys, literal, pick, queues, seen, services, shapes

# Those that the sessions set are a day or more away.
NEAR_ALARMS = "broker.sb_alarm WHERE due < now() + '1 hour'"


def seldom(step):
    """For one that ends much of what the sessions have to work on."""

    @wraps(step)
    def counted(self, **arguments):
        self.upheavals += 1
        step(self, **arguments)

    return precondition(lambda self: self.upheavals < 4)(counted)


class AllSteps(Steps):
    upheavals = 0

    def free_side(self, pick, is_fit):
        with self.driver.observing() as txn:
            sides = [side for side in txn.latest(Side) if not txn.holder(side.group) and is_fit(txn, side)]
        return sides[pick % len(sides)] if sides else None

    @rule(pick=pick)
    def fire_timer(self, pick):
        if not (side := self.free_side(pick, lambda txn, side: self.broker.state(txn, side) in ("SO", "CO"))):
            return
        handle = literal(side.handle)
        with self.driver.meanwhile() as txn:
            self.sessions.run(f"SELECT broker.begin_conversation_timer({handle}, '1 microsecond')")
            self.broker.set_timer(txn, side.handle, True)
        with self.driver.meanwhile() as txn:
            self.sessions.await_none(
                f"broker.conversation_endpoints WHERE conversation_handle = {handle} AND dialog_timer NOTNULL"
            )
            self.broker.fire_timer(txn, side.handle)
        seen["timers fired"] += 1

    @rule(service=services, shape=shapes, key=keys)
    def release_delayed_post(self, service, shape, key):
        (body,), sql = self.bodies(shape, None)
        with self.driver.meanwhile() as txn:
            self.sessions.run("SELECT " + call("post", literal(service), sql, key=key, delay="1 ms"))
            self.sessions.await_none(NEAR_ALARMS)
            self.broker.post(txn, service, body, key)
        seen["delays ended"] += 1

    def begin_briefly(self, names, body, seconds=0.002):
        """With the shortest lifetime in which this machine gets as far as the send."""
        begin = call("begin_dialog", *map(literal, names), lifetime=f"{seconds} s")
        send = f", broker.send(h, {body})" if body else ""
        try:
            return self.sessions.run(f"SELECT h, broker.conversation_id(h) AS id FROM {begin} AS h{send}")[0]
        except psycopg.errors.ObjectNotInPrerequisiteState:
            return self.begin_briefly(names, body, 2 * seconds)

    @rule(service=services, far=services, contract=contracts, sends=st.booleans())
    @seldom
    def expire(self, service, far, contract, sends):
        bodies, sql = self.bodies((0, False), None) if sends else ([], None)
        with self.driver.meanwhile() as txn:
            row = self.begin_briefly((service, far, contract), sql)
            side = self.broker.begin_dialog(txn, service, far, contract)
            self.driver.bind_initiator(side, row)
            self.broker.send(txn, side.handle, bodies)
            self.sessions.await_none(NEAR_ALARMS)
            self.broker.expire(txn, side.conversation)
        seen["conversations expired"] += 1

    @rule(pick=pick, requeues=st.booleans())
    @seldom
    def poison(self, pick, requeues):
        def begins_with_message(txn, side):
            return [message.kind for message in self.broker.waiting(txn, side.handle)[:1]] == ["message"]

        # Changing a queue would wait for them.
        self.driver.commit_all()
        if not (side := self.free_side(pick, begins_with_message)):
            return
        queue, letters = side.group.queue, "SELECT * FROM broker.dead_letters WHERE reason = 'poison'"
        self.sessions.run(f"SELECT broker.alter_queue('{queue}', max_attempts => 1)")
        self.sessions.run(
            f"BEGIN; SELECT broker.receive('{queue}', conversation => {literal(side.handle)}); ROLLBACK"
        )
        wait_until("the message is a dead letter", lambda: self.sessions.query(letters))
        self.sessions.run(f"SELECT broker.alter_queue('{queue}', max_attempts => {MAX_ATTEMPTS[queue]})")

        with self.driver.meanwhile() as txn:
            (lane,) = receiving.offered(txn, queue, side.handle)
            message, expected = lane.pop()
            (letter,) = map(shown, self.sessions.run(letters))
            assert {column: letter[column] for column in expected} == expected
            self.sessions.run(f"SELECT broker.{'requeue' if requeues else 'discard'}({letter['id']})")
            back = replace(message, requeued_as=expected["message_sequence_number"])
            txn.writes |= {side.handle: lane.side, message.number: back if requeues else None}
        seen["messages poisoned"] += 1

    @rule(service=services)
    @seldom
    def end_conversations(self, service):
        with self.driver.meanwhile() as txn:
            (row,) = self.sessions.run(f"SELECT broker.end_conversations('{service}') AS count")
            assert row["count"] == self.broker.end_all(txn, service)
        seen["sides ended in bulk"] += row["count"]

    @rule(queue=queues)
    @seldom
    def purge(self, queue):
        with self.driver.meanwhile() as txn:
            # Where both sides are on the queue, the outcome depends on which of them is purged first.
            sides = {side.handle: side for side in txn.latest(Side) if side.group.queue == queue}
            if not any(
                side.far in sides and self.broker.waiting(txn, side.handle) for side in sides.values()
            ):
                (row,) = self.sessions.run(f"SELECT broker.purge_queue('{queue}') AS count")
                self.broker.purge(txn, queue)
                seen["purged"] += row["count"]
