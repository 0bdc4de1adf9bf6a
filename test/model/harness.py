"""What the generated tests share: their seed, their size, and databases in the cluster that libpq finds."""

import os
import random
import time
from contextlib import contextmanager

import psycopg
from psycopg.rows import dict_row

DISCARD_CACHES = bool(os.environ.get("DISCARD_CACHES"))


def seed():
    value = int(os.environ.get("SEED") or random.randrange(1, 1_000_000))
    print(f"SEED={value}", flush=True)
    return value


def scaled(quick, soak, discarding):
    return soak if os.environ.get("SOAK") else discarding if DISCARD_CACHES else quick


def connect(database):
    return psycopg.connect(
        dbname=database, autocommit=True, row_factory=dict_row, prepare_threshold=None, client_encoding="UTF8"
    )


@contextmanager
def new_database(name, encoding="UTF8"):
    with connect("postgres") as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    with connect(name) as connection:
        connection.execute("CREATE EXTENSION service_broker")
        yield connection


def wait_until(what, condition):
    """The limit only ends a test that hangs."""
    deadline = time.monotonic() + float(os.environ.get("PG_TEST_TIMEOUT_DEFAULT") or 180)
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.001)
