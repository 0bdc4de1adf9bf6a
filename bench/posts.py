"""One-way messages."""

from functools import partial

from measure import Workload, scaled
from sending import sends_per_row
from sides import batch_sends, contest, receives, sending_with, sends
from systems import Pgmq, PgQ, Posts, Queue, ResumingTable, Table
from workloads import BATCH

BOTH: list[Queue] = [Posts(), Table()]
SUBSCRIBERS = 4

DEDUPLICATING_TABLE = "ALTER TABLE inbox ADD key text UNIQUE;"
NEW_KEY = "gen_random_uuid()::text"

TOPIC = f"""
    SELECT broker.create_topic('news');
    SELECT broker.create_service('reader ' || n, 'inbox') FROM generate_series(1, {SUBSCRIBERS}) n;
    SELECT broker.subscribe('news', 'reader ' || n) FROM generate_series(1, {SUBSCRIBERS}) n;"""


POSTS = [
    contest("post_1", "post 1", sends, [*BOTH, Pgmq(), PgQ(1)], 1),
    contest("post_1_durable", "post 1", sends, BOTH, 0.9, durable=True),
    contest("post_per_row", "post once per row of a statement", sends_per_row, BOTH, 0.7, durable=True),
    contest("post_100", "post 100 in a call", partial(batch_sends, batch=BATCH), BOTH, 1, durable=True),
    Workload(
        "post_dedup",
        "post 1 with a dedup_key",
        sending_with(Posts(), f"SELECT broker.post('server', :body::text, dedup_key => {NEW_KEY})"),
        sending_with(
            Table(),
            f"INSERT INTO inbox (body, key) VALUES (:body, {NEW_KEY}) ON CONFLICT DO NOTHING",
            setup=DEDUPLICATING_TABLE,
        ),
    ),
    Workload(
        "publish",
        f"publish to {SUBSCRIBERS} subscribers",
        sending_with(Posts(), "SELECT broker.publish('news', :body::text)", SUBSCRIBERS, TOPIC),
        sending_with(Table(), Table().send(":body", f"FROM generate_series(1, {SUBSCRIBERS})"), SUBSCRIBERS),
    ),
    contest("receive_post_1", "receive 1 post", receives, [*BOTH, ResumingTable(), Pgmq()], 2),
    contest("receive_post_1_durable", "receive 1 post", receives, BOTH, 0.9, durable=True),
    contest(
        "receive_post_100",
        "receive 100 posts",
        partial(receives, top=BATCH, sent_by=BATCH),
        [*BOTH, ResumingTable(), Pgmq(), PgQ()],
        2.5,
        durable=True,
    ),
    contest(
        "receive_key",
        "receive 1 post, each with a key of its own",
        partial(receives, waiting=scaled(100_000)),
        [Posts(keyed=True), Table()],
        1,
    ),
]
