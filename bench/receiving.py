"""Receives from conversations, and whole exchanges."""

from dataclasses import replace
from functools import partial

from measure import Side, Workload, scaled
from sides import contest, receives, running, with_clients
from systems import BareTable, Dialogs, NewDialogs, Pgmq, PgQ, Queue, ResumingTable, System, Table, take
from workloads import BATCH, COUNT_TALLY, TALLY

# PgQ has no way to take one message.
SINGLY: list[Queue] = [Dialogs(), Table(), ResumingTable(), Pgmq()]


def scattered_receives(waiting: int) -> Side:
    """Each message has a new dialog. A round takes at most what fits in the ready set."""
    return replace(receives(NewDialogs(0, max_groups=BATCH), BATCH, waiting=waiting), messages=40_000)


def exchanges(system: System, script: str, setup: str = "") -> Side:
    """Three transactions: ask, answer, read the answer. Any client may answer any other."""
    side = running(system, script, setup=setup + TALLY)
    return replace(side, messages=30_000, moved=COUNT_TALLY, may_come_back_empty=True)


BROKER_EXCHANGE = """
    SELECT broker.send(broker.begin_dialog('client', 'server'), :body::text);
    SELECT message_body, broker.send(conversation_handle, :body::text),
           broker.end_conversation(conversation_handle)
    FROM broker.receive('inbox', wait => '1s');
    SELECT message_body, broker.end_conversation(conversation_handle), nextval('tally')
    FROM broker.receive('replies', wait => '1s')"""

REPLY_TABLE = "CREATE TABLE replies (id bigint PRIMARY KEY, body text);"
TABLE_EXCHANGE = f"""
    INSERT INTO inbox (body) VALUES (:body);
    WITH request AS ({take("inbox", 1)}), reply AS (INSERT INTO replies SELECT id, :body FROM request)
    SELECT body FROM request;
    {take("replies", 1)}, nextval('tally')"""

# What any receive of a batch must do: hand the client its rows, and commit.
ROWS_ALONE = replace(
    running(
        BareTable(),
        f"""WITH written AS (INSERT INTO inbox DEFAULT VALUES)
            SELECT :handle::uuid, :body::text FROM generate_series(1, {BATCH})""",
        BATCH,
    ),
    label="rows alone",
    moved=f"SELECT {BATCH} * count(*) FROM inbox",
)

# More than the ready set holds.
SWEPT = scaled(200_000, 1000)
RETAIN = "SELECT broker.alter_queue('inbox', retention => true);"

RECEIVING = [
    contest("receive_1", "receive 1", receives, SINGLY, 2),
    contest("receive_1_durable", "receive 1", receives, SINGLY, 0.9, durable=True),
    replace(
        contest(
            "receive_100",
            "receive 100 that were sent in a call",
            partial(receives, top=BATCH, sent_by=BATCH),
            [*SINGLY, PgQ()],
            4,
            durable=True,
        ),
        floor=ROWS_ALONE,
    ),
    Workload(
        "receive_100_whole",
        "receive 100 with all 13 columns, durable",
        with_clients(
            receives(Dialogs(), BATCH, BATCH),
            lambda run: replace(run, script=f"SELECT * FROM broker.receive('inbox', top => {BATCH})"),
        ),
        receives(Table(), BATCH),
        durable=True,
    ),
    Workload(
        "receive_100_singles",
        "receive 100 that were sent one by one, durable",
        replace(receives(Dialogs(20, max_groups=BATCH), BATCH), messages=300_000),
        receives(Table(), BATCH),
        durable=True,
    ),
    Workload(
        "receive_100_groups",
        "receive 100 from 100 conversations, durable",
        scattered_receives(0),
        receives(Table(), BATCH),
        at_least=1,
        durable=True,
    ),
    Workload(
        "receive_100_swept",
        f"receive 100 from 100 of {SWEPT:,} conversations, durable",
        scattered_receives(SWEPT),
        receives(Table(), BATCH, waiting=SWEPT),
        durable=True,
    ),
    Workload(
        "receive_retained",
        "receive 1, with retention",
        replace(
            receives(Dialogs(), setup=RETAIN),
            label="retained",
            moved="SELECT count(*) FROM inbox WHERE status = 'received'",
        ),
        replace(receives(Dialogs()), label="not retained"),
    ),
    Workload(
        "request_reply",
        "request and reply on a new dialog",
        exchanges(Dialogs(0), BROKER_EXCHANGE),
        replace(exchanges(Table(), TABLE_EXCHANGE, REPLY_TABLE), label="two tables"),
        at_least=1,
        unit="exchanges/s",
    ),
]
