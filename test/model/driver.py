"""Runs each statement on the server and on the model, and compares what they do."""

from collections import Counter
from contextlib import contextmanager
from uuid import UUID

import receiving
from model import FIRST_SUBSCRIBERS, PRIORITIES, QUEUE_OF, Broker, Id, Message, Side
from transactions import Database, Refused, Transaction

MAX_ATTEMPTS = {"front": 0, "back": 1_000_000}
QUEUES = tuple(MAX_ATTEMPTS)
CONTRACTS = ("DEFAULT", "bulk", "urgent")
TABLES = "broker.sb_group, broker.sb_endpoint, broker.sb_message, broker.sb_key_claim, broker.sb_dedup_key"


def define_once(connection):
    connection.execute("CREATE TABLE one AS SELECT 1 AS one")
    connection.execute("SELECT broker.create_topic('news')")
    for contract in CONTRACTS[1:]:
        connection.execute("SELECT broker.create_contract(%s, sent_by_any => '{DEFAULT}')", [contract])
    for (contract, remote), level in PRIORITIES.items():
        connection.execute(
            "SELECT broker.create_priority(%s, %s::int, %s, remote_service => %s)",
            [f"level {level}", level, contract, remote],
        )


def shown(row):
    """A row of a receive or a peek, in the model's terms."""
    row = dict(row)
    text, data = row.pop("message_body"), row.pop("message_bytes")
    if row["kind"] == "error":
        text = int(text.partition("<Code>")[2].partition("<")[0])
    for column in ("queuing_order", "message_type_name", "message_enqueue_time"):
        del row[column]
    return row | {"body": text if data is None else data}


def assert_same(what, actual, expected):
    actual, expected = (Counter(tuple(sorted(row.items())) for row in rows) for rows in (actual, expected))
    assert actual == expected, (
        f"{what}\nhas {list(actual - expected)[:3]}\nlacks {list(expected - actual)[:3]}"
    )


class Driver:
    def __init__(self, sessions):
        self.sessions = sessions
        self.database = Database()
        self.broker = Broker(self.database)
        self.transactions = {}  # by session
        self.prepared = {}  # by name
        self.handles = []
        self.group_ids = [Id(UUID(int=0xF << 124 | n)) for n in (1, 2)]

        sessions.reset()
        sessions.query(f"DROP VIEW IF EXISTS {', '.join(QUEUES)}")
        for queue, attempts in MAX_ATTEMPTS.items():
            options = (
                f"max_attempts => {attempts}, on_poison => 'dead_letter', retention => {queue == 'back'}"
            )
            sessions.run(f"SELECT broker.create_queue('{queue}', {options})")
        for service, queue in QUEUE_OF.items():
            sessions.run(f"SELECT broker.create_service('{service}', '{queue}', '{{{','.join(CONTRACTS)}}}')")
        for service in FIRST_SUBSCRIBERS:
            sessions.run(f"SELECT broker.subscribe('news', '{service}')")

    def begin(self, session, isolation):
        session.run(f"BEGIN ISOLATION LEVEL {isolation}")
        self.transactions[session] = Transaction(self.database, isolation != "READ COMMITTED")

    def prepare(self, session):
        name = f"p{next(self.database.numbers)}"
        session.run(f"PREPARE TRANSACTION '{name}'")
        self.prepared[name] = self.transactions.pop(session)

    def finish(self, txn, commit):
        verb = "COMMIT" if commit else "ROLLBACK"
        for session in [session for session, its in self.transactions.items() if its is txn]:
            session.run(verb)
            del self.transactions[session]
        for name in [name for name, its in self.prepared.items() if its is txn]:
            self.sessions.run(f"{verb} PREPARED '{name}'")
            del self.prepared[name]
        txn.end(commit)
        self.learn_committed()

    def commit_all(self):
        for txn in list(self.database.open):
            self.finish(txn, commit=True)

    def roll_back_to_savepoint(self, session):
        session.run("ROLLBACK TO s")
        self.transactions[session].roll_back_to_savepoint()

    @contextmanager
    def statement(self, session, sql, when_blocked="cancel"):
        """Starts the statement, and gives the transaction in which the model is to do the same."""

        def wait_for(holder):
            session.expect_wait(session.is_blocked)
            self.end_wait(session, holder, when_blocked)

        txn = self.transactions.get(session) or Transaction(self.database)
        txn.begin_statement(wait_for)
        session.start(sql)
        try:
            yield txn
            session.result()
        except Refused as refusal:
            session.expect_error(refusal.sqlstate)
            if txn.savepoints:
                self.roll_back_to_savepoint(session)
            else:
                self.finish(txn, commit=False)
        else:
            if session not in self.transactions or txn.has_doubtful_lock:
                self.finish(txn, commit=True)
            else:
                self.learn(txn, session.connection)

    def end_wait(self, session, holder, how):
        if how == "cancel" or holder is None:
            session.cancel()
            raise Refused("57014")
        self.finish(holder, commit=how == "commit")

    @contextmanager
    def observing(self):
        txn = Transaction(self.database)
        txn.begin_statement(None)
        yield txn
        txn.end(commit=False)

    @contextmanager
    def meanwhile(self):
        """A transaction of the observer or of a worker, which the sessions never find open."""
        txn = Transaction(self.database)
        txn.begin_statement(None)
        yield txn
        self.finish(txn, commit=True)

    def bind(self, unknown, value, known=None):
        if unknown.value is None:
            unknown.value = value
            if known is not None:
                known.append(unknown)

    def bind_initiator(self, side, row):
        self.bind(side.handle, row["h"], self.handles)
        self.bind(side.conversation, row["id"])

    def learn(self, txn, connection):
        """Finds the ids that new messages show, by a peek: reading a view would take predicate locks."""
        sides = {side.handle: side for side in txn.latest(Side)}
        for message in txn.latest(Message):
            side = sides.get(message.to)
            group = side.group if side else message.group
            if not group or group.id.value:
                continue
            row = connection.execute(
                f"SELECT conversation_handle, conversation_group_id FROM {group.queue}"
                " WHERE status IN ('ready', 'delayed') AND " + self.condition_for(message, side)
            ).fetchone()
            assert row, f"a peek does not show {message}"
            self.bind(group.id, row["conversation_group_id"], self.group_ids if side else None)
            if side:
                self.bind(side.handle, row["conversation_handle"], self.handles)

    def condition_for(self, message, side):
        if not side:
            start = message.body[:8] if isinstance(message.body, str) else message.body[:8].decode()
            body = "coalesce(message_body, convert_from(message_bytes, 'UTF8'))"
            return f"service_name = '{message.service}' AND starts_with({body}, '{start}')"
        if side.handle.value:
            return f"conversation_handle = '{side.handle.value}'"
        known = ",".join(str(handle.value) for handle in self.handles)
        return (
            f"CASE WHEN conversation_handle <> ALL ('{{{known}}}')"
            f" THEN broker.conversation_id(conversation_handle) = '{side.conversation.value}' END"
        )

    def learn_committed(self):
        with self.observing() as txn:
            self.learn(txn, self.sessions.observer)
            for side in txn.latest(Side):
                if not side.group.id.value:
                    row = self.sessions.query(
                        "SELECT conversation_handle, conversation_group_id FROM broker.conversation_endpoints"
                        f" WHERE conversation_id = '{side.conversation.value}'"
                        f" AND is_initiator = {side.is_initiator}"
                    )[0]
                    self.bind(side.handle, row["conversation_handle"], self.handles)
                    self.bind(side.group.id, row["conversation_group_id"], self.group_ids)

    def check_peek(self, txn, queue, rows):
        assert len({row["queuing_order"] for row in rows}) == len(rows), "queuing_order is not unique"
        # A transaction that changes a side which is newer than its snapshot sees two versions of it.
        sides = txn.latest(Side) + [side for side in txn.snapshot.values() if isinstance(side, Side)]
        blurred = {s.handle.value for s in sides if txn.locks and txn.missed_holder(s.group)}
        actual = (shown(row) for row in rows if row["status"] not in ("sent", "received"))
        assert_same(
            f"a peek at {queue}",
            (row for row in actual if row["conversation_handle"] not in blurred),
            (row for row in receiving.peek(txn, queue) if row["conversation_handle"] not in blurred),
        )

    def check_committed_state(self):
        with self.observing() as txn:
            for queue in QUEUES:
                self.check_peek(txn, queue, self.sessions.run(f"SELECT * FROM {queue}"))
            sides = txn.latest(Side)
            assert_same(
                "conversation_endpoints",
                self.sessions.run(
                    "SELECT conversation_handle AS handle, conversation_group_id AS group, state, priority,"
                    " receive_sequence, dialog_timer IS NOT NULL AS has_timer"
                    " FROM broker.conversation_endpoints"
                ),
                (
                    {
                        "handle": side.handle.value,
                        "group": side.group.id.value,
                        "state": self.broker.state(txn, side),
                        "priority": side.priority,
                        "receive_sequence": side.received,
                        "has_timer": side.has_timer,
                    }
                    for side in sides
                ),
            )
            assert_same(
                "conversation_groups",
                self.sessions.run(
                    "SELECT conversation_group_id, service_name FROM broker.conversation_groups"
                ),
                (
                    {"conversation_group_id": group.id.value, "service_name": service}
                    for group, service in {(side.group, side.service) for side in sides}
                ),
            )

    def receive_all(self, session, queue):
        sql = f"SELECT * FROM broker.receive('{queue}', top => NULL, max_groups => NULL)"
        with self.statement(session, sql) as txn:
            receiving.take(txn, receiving.offered(txn, queue), list(map(shown, session.result())), None, None)

    def wind_up(self):
        """Every message is received or is a dead letter, and ending every side leaves no row behind."""
        self.commit_all()
        self.check_committed_state()
        session = self.sessions.all[0]
        for queue in QUEUES:
            self.receive_all(session, queue)

        self.sessions.run(
            "SELECT broker.end_conversation(conversation_handle, cleanup => true)"
            " FROM broker.conversation_endpoints"
        )
        self.sessions.await_none("broker.sb_orphan_note")
        with self.observing() as txn:
            assert_same(
                "dead_letters",
                (
                    {column: row[column] for column in ("conversation_handle", "body")}
                    for row in map(shown, self.sessions.run("SELECT * FROM broker.dead_letters"))
                ),
                ({"conversation_handle": m.to.value, "body": m.body} for m in self.broker.dead_letters(txn)),
            )
            rows = self.sessions.run(
                "SELECT id FROM broker.sb_group UNION ALL SELECT NULL FROM broker.sb_message"
            )
            assert len(rows) == sum(message.delayed for message in txn.latest(Message)), (
                "rows were left behind"
            )
        assert not self.sessions.warnings, self.sessions.warnings
