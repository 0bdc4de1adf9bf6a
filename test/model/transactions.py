"""PostgreSQL's transactions in miniature: records, snapshots, savepoints and exclusive locks."""

from itertools import count


class Refused(Exception):
    """The statement must fail with this SQLSTATE."""

    def __init__(self, sqlstate):
        super().__init__(sqlstate)
        self.sqlstate = sqlstate


def overlay(records, writes):
    return {key: value for key, value in (records | writes).items() if value is not None}


class Database:
    def __init__(self):
        self.records = {}  # replaced at each commit, so an earlier one serves as a snapshot
        self.open = []
        self.numbers = count(1)


class Transaction:
    def __init__(self, database, keeps_snapshot=False):
        self.database = database
        self.keeps_snapshot = keeps_snapshot
        self.snapshot = None
        self.writes = {}  # None deletes
        self.locks = set()
        self.has_doubtful_lock = False  # then it must end before another can meet that
        self.savepoints = []
        self.wait_for = None
        database.open.append(self)

    def begin_statement(self, wait_for):
        """wait_for(holder) returns once the holder has ended, or raises Refused."""
        self.wait_for = wait_for
        if self.snapshot is None or not self.keeps_snapshot:
            self.snapshot = self.database.records

    def get(self, key):
        """The newest committed record, or this transaction's own."""
        return self.writes.get(key, self.database.records.get(key))

    def latest(self, kind):
        return [r for r in overlay(self.database.records, self.writes).values() if isinstance(r, kind)]

    def sees(self, key):
        return key in self.writes or key in self.snapshot

    def missed_change(self, key):
        return self.snapshot.get(key) != self.database.records.get(key)

    def missed_holder(self, resource):
        """Whether a transaction that held this lock has committed since the snapshot."""
        return self.missed_change(("held", resource))

    def holder(self, resource):
        return next((t for t in self.database.open if t is not self and resource in t.locks), None)

    def await_free(self, resource):
        while holder := self.holder(resource):
            self.wait_for(holder)

    def savepoint(self):
        self.savepoints.append((dict(self.writes), set(self.locks)))

    def release(self):
        self.savepoints.pop()

    def roll_back_to_savepoint(self):
        self.writes, self.locks = self.savepoints.pop()
        self.savepoint()

    def end(self, commit):
        self.database.open.remove(self)
        if commit:
            held = {("held", resource): next(self.database.numbers) for resource in self.locks}
            self.database.records = overlay(self.database.records, self.writes | held)
