"""What many clients, conversations, waiting messages and dead rows do to the broker's own rate."""

from collections.abc import Callable
from dataclasses import replace

from measure import CLIENTS, PLAIN_PORT, PORT, Clients, Session, Side, Workload, scaled
from sides import contest, receives, running, sends, with_clients
from systems import Dialogs, Posts, Queue, Table, plpgsql_send
from workloads import BODY, CONVERSATIONS, COUNT_TALLY, TALLY

MILLION = scaled(1_000_000, 1000)
AGING = scaled(100_000, 200)
COUNT_NUMBERED = "SELECT coalesce(sum(receive_sequence), 0) FROM broker.conversation_endpoints"


def named(label: str, side: Side) -> Side:
    return replace(side, label=label)


def crowd(name: str, title: str, side_of: Callable[[Queue, int], Side]) -> Workload:
    """Each of 64 new backends must fill its caches, so these rounds are longer."""

    def long(label: str, queue: Queue, clients: int) -> Side:
        side = replace(side_of(queue, clients), label=label, messages=200_000)
        return with_clients(side, lambda run: replace(run, seconds=0.6 + clients / 64))

    fewer = [long(f"{n} client{'s' * (n > 1)}", Dialogs(), n) for n in (1, 4, 16)]
    most = long("64 clients", Dialogs(), 64)
    table = long("table, 64 clients", Table(), 64)
    return Workload(name, title, most, None, fewer, table, at_least=0.8, against_best=True)


def deep_receives(waiting: int) -> Side:
    """Short bodies sent ten to a call keep the setup short. To count ten million would take longer still."""
    side = receives(Dialogs(), sent_by=10, size=20, waiting=waiting)
    return replace(side, label=f"{waiting:,} waiting", moved=COUNT_NUMBERED)


def scattered_sends(conversations: int) -> Side:
    """Each has had a message, so both its sides exist."""
    dialogs = Dialogs(conversations)
    script = f"""
        \\set n random(0, {conversations - 1})
        SELECT broker.send(handle, :body::text) FROM dialogs WHERE n = :n"""
    side = running(dialogs, script, setup=dialogs.fill(conversations, [BODY]))
    return named(f"{conversations:,} conversations", side)


def steady_keys(waiting: int) -> Side:
    """Each receive posts under a new key, so that the number of waiting keys stays as it is."""
    posts = Posts(keyed=True)
    script = f"""{posts.send("'again'::text")}, nextval('tally') FROM broker.receive('inbox')"""
    side = running(posts, script, setup=posts.fill(waiting, ["first"]) + TALLY)
    return replace(side, label=f"{waiting:,} keys", moved=COUNT_TALLY, may_come_back_empty=True)


def come_and_go(queue: Queue, conversations: int = 1, messages: int = AGING) -> str:
    """Each send and each receive is a transaction, and so leaves dead rows of its own."""
    handles = "ARRAY(SELECT handle FROM dialogs)" if isinstance(queue, Dialogs) else "NULL"
    send = plpgsql_send(queue, f"handles[1 + i % {conversations}]", f"'{BODY}'::text")
    return f"""
        DO $$
        DECLARE
            handles uuid[] := {handles};
            answer record;
        BEGIN
            FOR i IN 1..{messages} LOOP
                {send};
                COMMIT;
                {queue.receive(1)} INTO STRICT answer;
                COMMIT;
            END LOOP;
        END $$;"""


def vacuumed(queue: Queue) -> Side:
    """The only rounds that pay for cleaning up."""
    between, times = scaled(5000, 200), 4
    turn = f"{come_and_go(queue, CONVERSATIONS, between)} VACUUM :own;"
    script = f"""
        SELECT string_agg(relid::regclass::text, ', ') AS own FROM pg_stat_user_tables \\gset
        SELECT clock_timestamp() AS start \\gset
        {turn * times}
        SELECT {between * times} / extract(epoch FROM clock_timestamp() - :'start');"""
    ids_gone = f"SELECT coalesce(pg_sequence_last_value('inbox_id_seq'), 0) - ({queue.count_waiting})"
    moved = COUNT_NUMBERED if isinstance(queue, Dialogs) else ids_gone
    return queue.side("", Session(script), between * times, moved)


def aged(name: str, title: str, side_of: Callable[[str], Side], history: str, *others: Side) -> Workload:
    """`side_of` takes SQL to run after the queue is made."""
    old = replace(side_of(history), label="aged", under_old_snapshot=True)
    title = f"{title}, after {AGING:,} under an old snapshot"
    return Workload(name, title, old, named("fresh", side_of("")), others, at_least=0.8)


# Message by message it would take the table many minutes to get there.
AGED_TABLE = replace(
    receives(Table(), setup=Table().fill(AGING, [BODY]) + "DELETE FROM inbox;"),
    label="aged table",
    messages=2000,
    under_old_snapshot=True,
)


def plain_pgbench(label: str, port: int) -> Side:
    setup = """
        \\setenv PGDATABASE :DBNAME
        \\setenv PGPORT :PORT
        \\! pgbench --initialize --quiet --scale=4 2> /dev/null
        """
    run = Clients("tpcb-like", builtin=True)
    return Side(label, setup, run, 50_000, "SELECT count(*) FROM pgbench_history", extension=None, port=port)


IDLE = f"SELECT count(broker.begin_dialog('server', 'client')) FROM generate_series(1, {MILLION});"
DELAYED = f"SELECT count(broker.post('server', n, delay => '1 day')) FROM generate_series(1, {MILLION}) n;"
ONE: list[Queue] = [Dialogs(1), Table()]

LOAD = [
    crowd("send_64_clients", "send 1, 64 clients", lambda queue, n: sends(queue, clients=n)),
    crowd("receive_64_clients", "receive 1, 64 clients", lambda queue, n: receives(queue, clients=n)),
    contest("send_alone", "send 1, one client and conversation", lambda q: sends(q, clients=1), ONE),
    contest("receive_alone", "receive 1, one client and conversation", lambda q: receives(q, clients=1), ONE),
    contest(
        "vacuumed", "send 1 and receive 1 in PL/pgSQL, with VACUUM timed", vacuumed, [Dialogs(), Table()]
    ),
    Workload(
        "send_scattered",
        "send 1 on a random conversation",
        scattered_sends(scaled(100_000, 300)),
        scattered_sends(200),
    ),
    Workload(
        "receive_backlog",
        "receive 1 from a deep queue",
        deep_receives(10 * MILLION),
        deep_receives(2000),
        at_least=0.9,
    ),
    Workload(
        "receive_idle",
        "receive 1 among idle conversations",
        named(f"{MILLION:,} idle", receives(Dialogs(), setup=IDLE)),
        named("none idle", receives(Dialogs())),
        at_least=0.9,
    ),
    Workload(
        "receive_post_delayed",
        "receive 1 post among delayed ones",
        named(f"{MILLION:,} delayed", receives(Posts(), setup=DELAYED)),
        named("none delayed", receives(Posts())),
        at_least=0.9,
    ),
    Workload(
        "receive_key_backlog",
        "receive 1 post and post 1, among many keys",
        steady_keys(MILLION),
        steady_keys(500),
        at_least=0.8,
    ),
    aged(
        "send_old_snapshot",
        "send 1",
        lambda history: running(Dialogs(CLIENTS), Dialogs().send(":body::text"), setup=history),
        come_and_go(Dialogs(), CLIENTS),
    ),
    aged(
        "receive_old_snapshot",
        "receive 1",
        lambda history: receives(Dialogs(), setup=history),
        come_and_go(Dialogs(), Dialogs().conversations),
        AGED_TABLE,
    ),
    aged(
        "receive_post_old_snapshot",
        "receive 1 post",
        lambda history: receives(Posts(), setup=history),
        come_and_go(Posts()),
    ),
    Workload(
        "receive_table_old_snapshot",
        "for comparison, the table under an old snapshot",
        AGED_TABLE,
        named("fresh table", receives(Table())),
    ),
    Workload(
        "preloaded",
        "pgbench on a server that does not use the broker",
        plain_pgbench("preloaded", PORT),
        plain_pgbench("not loaded", PLAIN_PORT),
        at_least=0.99,
        unit="transactions/s",
        rounds_factor=4,
    ),
]
