"""Connections whose statements may block, and the script of what they ran."""

import re
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg

from harness import DISCARD_CACHES, connect, wait_until


class Script:
    def __init__(self):
        self.lines = []

    def add(self, who, sql):
        self.lines.append([f"/* {who} */ {sql};"])
        return self.lines[-1]

    def __str__(self):
        names = {}
        text = "\n".join("   -- ".join(line) for line in self.lines)
        uuid = r"'?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})'?"
        return re.sub(uuid, lambda found: names.setdefault(found[1], f":'id{len(names) + 1}'"), text)


class Sessions:
    """The sessions under test, and one more that watches them."""

    def __init__(self, database, names):
        self.observer = connect(database)
        self.threads = ThreadPoolExecutor(len(names))
        self.script = Script()
        self.warnings = []
        self.all = [Session(self, name, connect(database)) for name in names]

    def query(self, sql):
        return rows_of(self.observer, sql)

    def run(self, sql):
        self.script.add("-", sql)
        return self.query(sql)

    def await_none(self, rows):
        wait_until(f"there are no {rows}", lambda: not self.query(f"SELECT 1 FROM {rows}"))

    def reset(self):
        for session in self.all:
            session.cancel()
            session.connection.rollback()
        for row in self.query("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"):
            self.query(f"ROLLBACK PREPARED '{row['gid']}'")
        self.script = Script()
        self.warnings.clear()


def rows_of(connection, sql):
    cursor = connection.execute(sql)
    return cursor.fetchall() if cursor.description else []


class Session:
    def __init__(self, sessions, name, connection):
        self.sessions, self.name, self.connection = sessions, name, connection
        self.pid = connection.info.backend_pid
        self.pending = self.line = None
        connection.add_notice_handler(self.hear)
        if DISCARD_CACHES:
            connection.execute("SET debug_discard_caches = 1")

    def hear(self, notice):
        if notice.severity_nonlocalized == "WARNING":
            self.sessions.warnings.append(notice.message_primary)

    def run(self, sql):
        self.sessions.script.add(self.name, sql)
        return rows_of(self.connection, sql)

    def start(self, sql):
        self.line = self.sessions.script.add(self.name, sql)
        self.pending = self.sessions.threads.submit(rows_of, self.connection, sql)

    def note(self, remark):
        self.line.append(remark)

    def is_done(self, patience=0.0):
        return bool(wait([self.pending], patience).done)

    def is_blocked(self):
        # 0 is a prepared transaction. The broker's workers hold locks only for a moment.
        others = [0, *(session.pid for session in self.sessions.all)]
        return self.sessions.query(f"SELECT pg_blocking_pids({self.pid}) && ARRAY{others} AS yes")[0]["yes"]

    def is_asleep(self):
        query = f"SELECT FROM pg_stat_activity WHERE pid = {self.pid} AND wait_event_type = 'Extension'"
        return self.sessions.observer.execute(query).rowcount > 0

    def expect_wait(self, condition):
        wait_until("the statement waits", lambda: self.is_done() or condition())
        assert not self.is_done(), f"the statement should have waited: {self.pending.exception() or ''}"
        self.note("waits")

    def result(self):
        wait_until("the statement ends", lambda: self.is_done(0.05) or self.is_blocked())
        assert self.is_done(), "the statement should not wait for a lock"
        return self.pending.result()

    def expect_error(self, sqlstate):
        try:
            self.result()
        except psycopg.Error as error:
            if error.sqlstate != sqlstate:
                raise
            self.note(f"raises {sqlstate}")
        else:
            raise AssertionError(f"the statement should have raised {sqlstate}")

    def cancel(self):
        if self.pending and not self.is_done():
            self.connection.cancel()
            wait_until("the statement is cancelled", self.is_done)
