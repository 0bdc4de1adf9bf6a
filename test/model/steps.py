"""What the three sessions may do next."""

import sys
from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import receiving
from driver import CONTRACTS, QUEUES, TABLES, Driver, shown
from model import QUEUE_OF, Message

seen = Counter()  # what the run has exercised

# Steps name things by a number, which picks among those that exist. So any step can be left out in shrinking.
pick = st.integers(0, 11)
who = st.integers(0, 2)
services = st.sampled_from(list(QUEUE_OF))
contracts = st.sampled_from(CONTRACTS)
queues = st.sampled_from(QUEUES[::-1])
keys = st.sampled_from([None, "k", "l", ""])
delays = st.sampled_from([None] * 5 + ["1 day"])
isolations = st.sampled_from(["READ COMMITTED", "REPEATABLE READ", "READ COMMITTED", "SERIALIZABLE"])
endings = st.sampled_from(["commit", "rollback", "cancel"])
# (padding, as bytes): bodies that share a row, fill one, or go to TOAST.
shapes = st.sampled_from([(0, False)] * 5 + [(0, True), (3000, False), (3000, True), (20000, False)])
# None is one message by the call for one. A row packs 256.
batch_sizes = st.sampled_from([None] * 8 + [0, 1, 2, 2, 3, 3, 5, 260])
tops = st.sampled_from([1, 1, 1, 2, 3, 0, 257, None])
forms = st.sampled_from(
    [
        "SELECT * FROM {}",
        "SELECT (m).* FROM (SELECT {} AS m) AS taken",
        "WITH taken AS MATERIALIZED (SELECT * FROM {}) SELECT taken.* FROM taken WHERE EXISTS (TABLE one)",
    ]
)


def literal(value):
    return "NULL" if value is None else f"'{getattr(value, 'value', value)}'"


def call(function, *arguments, **named):
    """Named arguments that are None are left out."""
    given = [f"{name} => {literal(value)}" for name, value in named.items() if value is not None]
    return f"broker.{function}({', '.join([*arguments, *given])})"


class Steps(RuleBasedStateMachine):
    sessions = None

    def __init__(self):
        super().__init__()
        self.driver = Driver(self.sessions)
        self.broker = self.driver.broker
        self.habits = (None, None, None)

    def teardown(self):
        # Hypothesis calls this after a failed step too.
        if not (error := sys.exception()):
            self.driver.wind_up()
        elif isinstance(error, Exception) and not seen["failures"]:
            seen["failures"] += 1
            print(f"{self.sessions.script}\n{error!r}\n\nShrinking.\n", flush=True)
        seen["examples"] += 1
        for line in self.sessions.script.lines:
            seen.update(["statements", *(note for note in line[1:] if note.startswith(("waits", "raises")))])

    def bodies(self, shape, count):
        """Bodies that no other call has, as values and as SQL: an array, unless count is None."""
        padding, as_bytes = shape if (count or 0) < 100 else (0, shape[1])
        label = f"{next(self.driver.database.numbers):03}"
        values = [f"{label}.{i:03}:" + "x" * padding for i in range(1 if count is None else count)]
        sql = f"'{label}.000:'::text" if count is None else f"'{label}.' || to_char(i, 'FM000') || ':'"
        sql += f" || repeat('x', {padding})" if padding else ""
        if as_bytes:
            values, sql = [value.encode() for value in values], f"({sql})::bytea"
        return values, sql if count is None else f"ARRAY(SELECT {sql} FROM generate_series(0, {count - 1}) i)"

    def handle(self, who, pick):
        """Mostly a side that the session can use; sometimes one that has ended or is not committed yet."""
        txn = self.driver.transactions.get(self.sessions.all[who]) or self.driver.database.records
        if not self.driver.handles:
            self.begin_dialog(who, "shop", "stock", "DEFAULT", None, False, 0, "cancel")
        handles = [handle for handle in self.driver.handles if txn.get(handle)]
        if pick == 11 or not handles:
            handles = self.driver.handles
        return handles[-1 - pick % len(handles)]

    def group_id(self, pick):
        return self.driver.group_ids[pick % len(self.driver.group_ids)]

    def statement(self, who, sql, blocked="cancel"):
        if self.habits[who]:
            self.begin(who, self.habits[who])
        return self.driver.statement(self.sessions.all[who], sql, blocked)

    def select(self, who, expression, blocked="cancel"):
        return self.statement(who, f"SELECT {expression}", blocked)

    def value(self, who):
        session = self.sessions.all[who]
        (value,) = session.result()[0].values()
        session.note(f"returns {value}")
        return value

    @initialize(
        habits=st.tuples(*[st.none() | isolations] * 3),
        backlog=st.lists(st.tuples(services, services, contracts, st.booleans()), max_size=6),
    )
    def start(self, habits, backlog):
        """A session with a habit runs every statement in a transaction of that level."""
        for service, far, contract, shared in backlog:
            self.begin_dialog(0, service, far, contract, None, False, 0, "cancel")
            self.send(0, 0, (0, False), 3, "cancel")
            if shared:
                self.move(0, 0, 0, "cancel")
        self.habits = habits

    @rule(who=who, isolation=isolations)
    def begin(self, who, isolation):
        if (session := self.sessions.all[who]) not in self.driver.transactions:
            self.driver.begin(session, isolation)

    @rule(
        who=who, command=st.sampled_from(["SAVEPOINT", "ROLLBACK TO", "SAVEPOINT", "ROLLBACK TO", "RELEASE"])
    )
    def savepoint(self, who, command):
        self.begin(who, "READ COMMITTED")
        session = self.sessions.all[who]
        txn = self.driver.transactions[session]
        if command == "SAVEPOINT" or not txn.savepoints:
            session.run("SAVEPOINT s")
            txn.savepoint()
        elif command == "RELEASE":
            session.run("RELEASE s")
            txn.release()
        else:
            self.driver.roll_back_to_savepoint(session)

    @rule(pick=pick, commit=st.sampled_from([True, True, False]))
    def finish(self, pick, commit):
        if transactions := self.driver.database.open:
            self.driver.finish(transactions[pick % len(transactions)], commit)

    @rule(who=who)
    def prepare(self, who):
        if (session := self.sessions.all[who]) in self.driver.transactions and len(self.driver.prepared) < 2:
            self.driver.prepare(session)

    @rule(
        who=who,
        service=services,
        far=services,
        contract=contracts,
        related=st.sampled_from([None, None, "conversation", "group"]),
        lifetime=st.booleans(),
        pick=pick,
        blocked=endings,
    )
    def begin_dialog(self, who, service, far, contract, related, lifetime, pick, blocked):
        relation = {}
        if related == "group":
            relation["related_group"] = self.group_id(pick)
        elif related:
            relation["related_conversation"] = handle = self.handle(who, pick)
            if pick < 10 and (other := self.driver.database.records.get(handle)):
                service = other.service
        names = map(literal, (service, far, contract))
        sql = call("begin_dialog", *names, lifetime="9 days" if lifetime else None, **relation)
        with self.select(who, f"h, broker.conversation_id(h) AS id FROM {sql} AS h", blocked) as txn:
            side = self.broker.begin_dialog(txn, service, far, contract, **relation)
            session = self.sessions.all[who]
            (row,) = session.result()
            session.note(f"returns {row['h']}")
            self.driver.bind_initiator(side, row)

    @rule(who=who, pick=pick, shape=shapes, count=batch_sizes, blocked=endings)
    def send(self, who, pick, shape, count, blocked):
        handle = self.handle(who, pick)
        bodies, sql = self.bodies(shape, count)
        with self.select(
            who, call("send" if count is None else "send_batch", literal(handle), sql), blocked
        ) as txn:
            self.broker.send(txn, handle, bodies)

    @rule(who=who, picks=st.lists(pick, max_size=4, unique=True), shape=shapes, blocked=endings)
    def multicast(self, who, picks, shape, blocked):
        handles = [self.handle(who, pick) for pick in picks]
        if 10 not in picks:
            handles = list(dict.fromkeys(handles))
        (body,), sql = self.bodies(shape, None)
        array = f"ARRAY[{', '.join(map(literal, handles))}]::uuid[]"
        with self.select(who, call("multicast", array, sql), blocked) as txn:
            self.broker.multicast(txn, handles, body)

    @rule(who=who, pick=pick, group=pick, blocked=endings)
    def move(self, who, pick, group, blocked):
        handle, group_id = self.handle(who, pick), self.group_id(group)
        with self.select(who, call("move_conversation", literal(handle), literal(group_id)), blocked) as txn:
            self.broker.move(txn, handle, group_id)

    @rule(who=who, pick=pick, timeout=st.sampled_from([None, "1 day"]), blocked=endings)
    def set_timer(self, who, pick, timeout, blocked):
        handle = self.handle(who, pick)
        with self.select(
            who, call("begin_conversation_timer", literal(handle), literal(timeout)), blocked
        ) as txn:
            self.broker.set_timer(txn, handle, timeout is not None)

    @rule(who=who, pick=pick, how=st.sampled_from(["clean", "error", "cleanup"]), blocked=endings)
    def end(self, who, pick, how, blocked):
        handle = self.handle(who, pick)
        code = next(self.driver.database.numbers) if how == "error" else None
        cleanup = how == "cleanup" or None
        sql = call(
            "end_conversation", literal(handle), error_code=code, description=code and "no", cleanup=cleanup
        )
        with self.select(who, sql, blocked) as txn:
            self.broker.end(txn, handle, code, cleanup)

    @rule(
        who=who,
        service=services,
        shape=shapes,
        key=keys,
        delay=delays,
        dedup_key=st.sampled_from([None, None, "d", "e"]),
        blocked=endings,
    )
    def post(self, who, service, shape, key, delay, dedup_key, blocked):
        (body,), sql = self.bodies(shape, None)
        sql = call("post", literal(service), sql, key=key, delay=delay, dedup_key=dedup_key)
        with self.select(who, sql, blocked) as txn:
            assert self.broker.post(txn, service, body, key, delay is not None, dedup_key) == self.value(who)

    @rule(who=who, service=services, shape=shapes, keys=st.lists(keys, max_size=4))
    def post_batch(self, who, service, shape, keys):
        bodies, sql = self.bodies(shape, len(keys))
        array = f"keys => ARRAY[{', '.join(map(literal, keys))}]::text[]"
        with self.select(who, call("post_batch", literal(service), sql, array)) as txn:
            for body, key in zip(bodies, keys, strict=True):
                self.broker.post(txn, service, body, key)

    @rule(who=who, shape=shapes, key=keys, delay=delays)
    def publish(self, who, shape, key, delay):
        (body,), sql = self.bodies(shape, None)
        with self.select(who, call("publish", "'news'", sql, key=key, delay=delay)) as txn:
            assert self.broker.publish(txn, body, key, delay is not None) == self.value(who)

    @rule(who=who, service=services)
    def toggle_subscription(self, who, service):
        """One transaction at a time: isolation/topics has those that meet."""
        own = self.driver.transactions.get(self.sessions.all[who])
        if any("topic" in other.locks for other in self.driver.database.open if other is not own):
            return
        subscribes = self.broker.subscribes(own or self.driver.database.records, service)
        sql = call("unsubscribe" if subscribes else "subscribe", "'news'", literal(service))
        with self.select(who, sql) as txn:
            self.broker.toggle_subscription(txn, service)

    def filter(self, who, queue, by, pick):
        """The queue to read, and the conversation and group to read from it."""
        if not by:
            return queue, None, None
        records = self.driver.database.records
        posts = [m.group for m in records.values() if isinstance(m, Message) and m.group]
        if by == "post" and posts:
            return posts[pick % len(posts)].queue, None, posts[pick % len(posts)].id
        handle = self.handle(who, pick)
        side = records.get(handle)
        if side and pick != 10:
            queue = side.group.queue
        if by == "conversation":
            return queue, handle, None
        return queue, None, side.group.id if side else self.group_id(pick)

    @rule(
        who=who,
        queue=queues,
        top=tops,
        max_groups=st.sampled_from([1, 1, 2, None]),
        by=st.sampled_from([None, None, None, "conversation", "group", "post"]),
        pick=pick,
        form=forms,
        wait=st.sampled_from([None, None, None, "1 ms"]),
    )
    def receive(self, who, queue, top, max_groups, by, pick, form, wait):
        queue, handle, group_id = self.filter(who, queue, by, pick)
        limits = (f"top => {literal(top)}", f"max_groups => {literal(max_groups)}")
        sql = call(
            "receive", literal(queue), *limits, conversation=handle, conversation_group=group_id, wait=wait
        )
        with self.statement(who, form.format(sql)) as txn:
            self.take(
                who, txn, receiving.offered(txn, queue, handle, group_id) if top != 0 else [], top, max_groups
            )

    def take(self, who, txn, lanes, top, max_groups):
        session = self.sessions.all[who]
        rows = list(map(shown, session.result()))
        session.note(f"returns {[str(row['body'])[:10] for row in rows[:9]]}")
        seen["messages received"] += len(rows)
        receiving.take(txn, lanes, rows, top, max_groups)

    @rule(
        who=who,
        queue=queues,
        by=st.sampled_from([None, None, "conversation", "group", "post"]),
        pick=pick,
        ending=endings,
    )
    def receive_waiting(self, who, queue, by, pick, ending):
        """Sleeps until another transaction ends. A lost wake-up makes it hang."""
        session = self.sessions.all[who]
        queue, handle, group_id = self.filter(who, queue, by, pick)
        if session in self.driver.transactions and self.driver.transactions[session].keeps_snapshot:
            return
        sql = call("receive", literal(queue), wait="-1", conversation=handle, conversation_group=group_id)
        with self.driver.statement(session, f"SELECT * FROM {sql}") as txn:
            others = [other for other in self.driver.database.open if other is not txn]
            holder = others[pick % len(others)] if others else None
            while not (lanes := receiving.offered(txn, queue, handle, group_id)):
                session.expect_wait(session.is_asleep)
                self.driver.end_wait(session, holder, ending)
                holder = None
            self.take(who, txn, lanes, 1, 1)

    @rule(who=who, queue=queues)
    def get_conversation_group(self, who, queue):
        with self.select(who, call("get_conversation_group", literal(queue))) as txn:
            receiving.lock_group(txn, receiving.offered(txn, queue), self.value(who))

    @rule(who=who, queue=queues)
    def ask_whether_ready(self, who, queue):
        with self.statement(who, f"CALL broker.wait('{queue}', '0')") as txn:
            assert self.value(who) == bool(receiving.offered(txn, queue, bound=False))

    @rule(who=who, queue=queues)
    def peek(self, who, queue):
        with self.select(who, f"* FROM {queue}") as txn:
            self.driver.check_peek(txn, queue, self.sessions.all[who].result())

    @rule(vacuum=st.booleans())
    def look_on(self, vacuum):
        if vacuum:
            self.sessions.run(f"VACUUM {TABLES}")
        self.driver.check_committed_state()
