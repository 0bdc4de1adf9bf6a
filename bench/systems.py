"""How the broker and each rival send and receive. docs/performance.md says why each is used as it is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import ClassVar

from measure import BROKER, CLIENTS, Clients, Program, Session, Side
from workloads import CONVERSATIONS, COUNT_INBOX, KEEP_PAGES, QUEUE_TABLE

RECEIVE_ALL = "SELECT count(*) FROM broker.receive('inbox', top => NULL, max_groups => NULL);"


def array(bodies: Sequence[str]) -> str:
    return f"'{{{','.join(bodies)}}}'::text[]"


class System(ABC):
    """`body` and `bodies` are SQL expressions, of text and of an array. Statements may use :handle."""

    label: ClassVar[str]
    extension: ClassVar[str | None] = None
    # What each client's :handle is.
    handle: ClassVar[str] = "gen_random_uuid()"
    count_waiting: ClassVar[str] = COUNT_INBOX
    empty: ClassVar[str] = "DELETE FROM inbox;"

    @abstractmethod
    def setup(self) -> str: ...

    @abstractmethod
    def send(self, body: str, source: str = "") -> str:
        """Once, or for each row of the FROM clause `source`."""

    def send_batch(self, bodies: str) -> str:
        return self.send("body", f"FROM unnest({bodies}) body")

    def constant(self, bodies: Sequence[str]) -> str:
        return array(bodies)

    def side(self, setup: str, run: Clients | Session | Program, messages: int, moved: str) -> Side:
        return Side(self.label, self.setup() + setup, run, messages, moved, extension=self.extension)


class Queue(System):
    @abstractmethod
    def receive(self, top: int) -> str:
        """It returns each message, and removes it."""

    def readers(self, top: int) -> Clients:
        return Clients(self.receive(top), top)

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        """Adds at least so many, sent len(bodies) to a call."""
        calls = ceil(messages / len(bodies))
        return f"{self.send('body', f'FROM generate_series(1, {calls}), unnest({array(bodies)}) body')};"

    def count_received(self) -> str:
        return f"SELECT -({self.count_waiting})"


def plpgsql_send(system: System, handle: str, body: str) -> str:
    return system.send(body).replace("SELECT", "PERFORM", 1).replace(":handle", handle)


def call(function: str, source: str) -> str:
    """One row comes back, however many calls there are."""
    return f"SELECT count({function}) {source}" if source else f"SELECT {function}"


def insert(body: str, source: str) -> str:
    return f"INSERT INTO inbox (body) {f'SELECT {body} {source}' if source else f'VALUES ({body})'}"


class BareTable(System):
    label = "bare INSERT"

    def setup(self) -> str:
        return f"CREATE TABLE inbox (body text) WITH ({KEEP_PAGES});"

    def send(self, body: str, source: str = "") -> str:
        return insert(body, source)


def take(table: str, count: int, after: str = "") -> str:
    """One statement, which finds the locked rows again by TID, not through the index."""
    rows = f"{table} WHERE id > {after}" if after else table
    oldest = f"SELECT ctid FROM {rows} ORDER BY id FOR UPDATE SKIP LOCKED LIMIT {count}"
    match = f"({oldest})" if count == 1 else f"ANY (ARRAY({oldest}))"
    return f"DELETE FROM {table} WHERE ctid = {match} RETURNING id, body"


class Table(Queue):
    label = "table"

    def setup(self) -> str:
        return QUEUE_TABLE

    def send(self, body: str, source: str = "") -> str:
        return insert(body, source)

    def send_batch(self, bodies: str) -> str:
        return insert(f"unnest({bodies})", " ")

    def receive(self, top: int) -> str:
        return take("inbox", top)


class ResumingTable(Table):
    """Its readers step over no deleted rows, but never return for one that commits late or is given back."""

    label = "resuming table"

    def readers(self, top: int) -> Clients:
        return Clients(f"{take('inbox', top, ':id')} \\aset", top, {"id": "0"})


@dataclass(frozen=True)
class Dialogs(Queue):
    conversations: int = CONVERSATIONS
    max_groups: int = 1
    contract: str = "DEFAULT"

    label = "broker"
    extension = BROKER
    empty = RECEIVE_ALL
    handle = "(SELECT handle FROM dialogs WHERE n = :client_id)"

    def setup(self) -> str:
        return f"""
            SELECT broker.create_service('client', broker.create_queue('replies'));
            SELECT broker.create_service('server', broker.create_queue('inbox'), ARRAY['{self.contract}']);
            CREATE TABLE dialogs (n integer PRIMARY KEY, handle uuid);
            INSERT INTO dialogs
            SELECT n, broker.begin_dialog('client', 'server', '{self.contract}')
            FROM generate_series(0, {self.conversations - 1}) n;"""

    def send(self, body: str, source: str = "") -> str:
        return call(f"broker.send(:handle, {body})", source)

    def send_batch(self, bodies: str) -> str:
        return f"SELECT broker.send_batch(:handle, {bodies})"

    def receive(self, top: int) -> str:
        groups = f", max_groups => {self.max_groups}" if self.max_groups > 1 else ""
        return f"SELECT conversation_handle, message_body FROM broker.receive('inbox', top => {top}{groups})"

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        """The conversations take turns. A batch is stored otherwise than single sends."""
        send = f"send_batch(handle, {array(bodies)})" if bodies[1:] else f"send(handle, '{bodies[0]}'::text)"
        return f"""
            SELECT count(broker.{send})
            FROM (SELECT (SELECT handle FROM dialogs WHERE n = call % {self.conversations}) AS handle
                  FROM generate_series(0, {ceil(messages / len(bodies)) - 1}) call) calls;"""


class NewDialogs(Dialogs):
    def setup(self) -> str:
        """A queue is read by its index until a reader has been through it once."""
        return super().setup() + RECEIVE_ALL

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        send = f"broker.send_batch(broker.begin_dialog('client', 'server'), {array(bodies)})"
        return call(send, f"FROM generate_series(1, {ceil(messages / len(bodies))})") + ";"


@dataclass(frozen=True)
class Posts(Queue):
    # Each post has a key of its own.
    keyed: bool = False

    label = "broker"
    extension = BROKER
    count_waiting = f"{COUNT_INBOX} WHERE status = 'ready'"
    empty = RECEIVE_ALL

    def setup(self) -> str:
        return "SELECT broker.create_service('server', broker.create_queue('inbox')); CREATE SEQUENCE keys;"

    def send(self, body: str, source: str = "") -> str:
        key = ", key => nextval('keys')::text" if self.keyed else ""
        return call(f"broker.post('server', {body}{key})", source)

    def send_batch(self, bodies: str) -> str:
        return f"SELECT broker.post_batch('server', {bodies})"

    def receive(self, top: int) -> str:
        return f"SELECT queuing_order, message_body FROM broker.receive('inbox', top => {top})"

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        if self.keyed or len(bodies) == 1:
            return super().fill(messages, bodies)
        calls = f"FROM generate_series(1, {ceil(messages / len(bodies))})"
        return call(f"broker.post_batch('server', {array(bodies)})", calls) + ";"


class Pgmq(Queue):
    """Its messages are JSON, so each body is a JSON string."""

    label = "pgmq"
    extension = "pgmq"
    count_waiting = "SELECT count(*) FROM pgmq.q_inbox"
    empty = "DELETE FROM pgmq.q_inbox;"

    def setup(self) -> str:
        return f"SELECT pgmq.create('inbox'); ALTER TABLE pgmq.q_inbox SET ({KEEP_PAGES});"

    def send(self, body: str, source: str = "") -> str:
        send = f"pgmq.send('inbox', to_jsonb({body}))"
        return f"SELECT count(*) {source}, {send}" if source else f"SELECT * FROM {send}"

    def send_batch(self, bodies: str) -> str:
        return f"SELECT count(*) FROM pgmq.send_batch('inbox', {bodies})"

    def constant(self, bodies: Sequence[str]) -> str:
        return array([f'"\\"{body}\\""' for body in bodies]).replace("::text[]", "::jsonb[]")

    def receive(self, top: int) -> str:
        if top == 1:
            return "SELECT msg_id, message FROM pgmq.pop('inbox')"
        return f"""
            WITH taken AS MATERIALIZED (SELECT msg_id, message FROM pgmq.read('inbox', 30, {top}))
            SELECT msg_id, message FROM taken
            WHERE (SELECT count(*) FROM pgmq.delete('inbox', ARRAY(SELECT msg_id FROM taken))) > 0"""

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        rows = f"generate_series(1, {ceil(messages / len(bodies))}), unnest({self.constant(bodies)}) body"
        return self.send_batch(f"ARRAY(SELECT body FROM {rows})") + ";"


@dataclass(frozen=True)
class PgQ(Queue):
    """A consumer reads alone, so each client has a queue. It takes what lies between two ticks."""

    queues: int = CLIENTS

    label = "PgQ"
    extension = "pgq"
    count_waiting = "SELECT count(*) FROM pgq.event_template"
    # As its rotation of tables does.
    empty = "TRUNCATE pgq.event_template;"

    def setup(self) -> str:
        names = f"FROM (SELECT n::text AS name FROM generate_series(0, {self.queues - 1}) n) names"
        return f"""
            SELECT pgq.create_queue(name) {names};
            SELECT pgq.set_queue_config(name, 'ticker_max_count', '1') {names};
            SELECT pgq.register_consumer(name, 'reader') {names};
            CREATE FUNCTION consume(queue text) RETURNS TABLE (id bigint, body text) LANGUAGE plpgsql AS $$
            DECLARE
                batch bigint := pgq.next_batch(queue, 'reader');
            BEGIN
                IF batch IS NOT NULL THEN
                    RETURN QUERY SELECT ev_id, ev_data FROM pgq.get_batch_events(batch);
                    PERFORM pgq.finish_batch(batch);
                END IF;
            END $$;"""

    def send(self, body: str, source: str = "") -> str:
        return call(f"pgq.insert_event('0', 'message', {body})", source)

    def receive(self, top: int) -> str:
        return "SELECT id, body FROM consume(:client_id)"

    def fill(self, messages: int, bodies: Sequence[str]) -> str:
        """With a tick after each call. An event's type names its queue."""
        return f"""
            DO $$ BEGIN
                FOR i IN 1..{ceil(messages / len(bodies) / self.queues)} LOOP
                    PERFORM count(pgq.insert_event(queue_name, queue_name, body))
                    FROM pgq.queue, unnest({array(bodies)}) body;
                    COMMIT;
                    PERFORM pgq.ticker();
                    COMMIT;
                END LOOP;
            END $$;"""

    def count_received(self) -> str:
        return """
            SELECT count(*) FROM pgq.queue
            JOIN pgq.subscription ON sub_queue = queue_id
            JOIN pgq.tick ON (tick_queue, tick_id) = (queue_id, sub_last_tick)
            JOIN pgq.event_template ON ev_type = queue_name
            WHERE txid_visible_in_snapshot(ev_txid, tick_snapshot)"""
