"""The bodies, tables and scraps of SQL that workloads share."""

import random
import string

BODY_BYTES = 200
BATCH = 100
CONVERSATIONS = 200


def filler(length: int, seed: int = 0) -> str:
    """Text that does not compress, and needs no quoting."""
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def fillers(count: int, length: int) -> list[str]:
    return [filler(length, seed) for seed in range(count)]


BODY = filler(BODY_BYTES)
BODIES = "{" + ",".join(fillers(BATCH, BODY_BYTES)) + "}"

# Every side keeps its messages in a queue or table named inbox.
COUNT_INBOX = "SELECT count(*) FROM inbox"
COUNT_HANDLED = "SELECT count(*) FROM handled"
KEEP_PAGES = "vacuum_truncate = off, toast.vacuum_truncate = off"
QUEUE_TABLE = f"""
    CREATE TABLE inbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text) WITH ({KEEP_PAGES});"""
HANDLER = """
    CREATE TABLE handled (body text, at timestamptz DEFAULT clock_timestamp());
    CREATE PROCEDURE handle(m broker.message) LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled (body) VALUES (m.message_body);
    END $$;"""

# A counter for messages that leave no other trace.
TALLY = "CREATE SEQUENCE tally; SELECT nextval('tally');"
COUNT_TALLY = "SELECT last_value FROM tally"


def until(condition: str, pause: float) -> str:
    """PL/pgSQL that waits without holding a snapshot for long."""
    return f"WHILE NOT ({condition}) LOOP PERFORM pg_sleep({pause}); COMMIT; END LOOP;"
