"""Calls every function of the extension with odd values in each argument.

The functions come from the catalog. A call that works is found for each, and then one argument at a time is
replaced. Any result will do, and any error that has a proper SQLSTATE, but no crash and no internal error.
The call that works is also made in a read-only transaction, where it must be refused or write nothing.
"""

from collections import Counter
from itertools import islice, product

from psycopg import pq

from harness import new_database, wait_until

VALIDATIONS = ("empty", "json", "well_formed_xml", "valid_xml")
SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="a"/></schema>'

OWN_ADDRESS = (
    "format('host=%s port=%s dbname=%s user=%s', current_setting('unix_socket_directories'),"
    " current_setting('port'), current_database(), current_user)"
)

# What is named "it" is in use, and what is named "spare" can be dropped.
# A message always waits, so no call does.
FIXTURE = f"""
SELECT broker.create_message_type(v, v, CASE v WHEN 'valid_xml' THEN '{SCHEMA}' END)
FROM unnest('{{{",".join(VALIDATIONS)}}}'::text[]) v;
SELECT broker.create_message_type('spare'), broker.create_contract('spare', '{{DEFAULT}}'),
       broker.create_contract('it', sent_by_any => '{{DEFAULT,{",".join(VALIDATIONS)}}}'),
       broker.create_queue('it', max_attempts => 0), broker.create_queue('spare'),
       broker.create_priority('spare', remote_service => 'spare');
SELECT broker.create_service('it', 'it', '{{DEFAULT,it}}'), broker.create_service('spare', 'it');
CREATE PROCEDURE it() LANGUAGE sql AS '';
CREATE TABLE fixture AS
SELECT broker.begin_dialog('it', 'it', 'it') AS handle, broker.begin_dialog('it', 'it') AS ended,
       repeat('x', 200) || 'y' AS short, repeat('x', 100000) AS compressed, '{{it}}'::text[] AS short_array,
       (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i) AS external,
       array_fill('it'::text, '{{3000}}') AS compressed_array;
SELECT broker.send(ended, 'x') FROM fixture;
SELECT broker.end_conversation(conversation_handle) FROM broker.receive('it');
SELECT broker.end_conversation(ended), broker.send(handle, 'x') FROM fixture;
SELECT broker.create_service('poisoned',
    broker.create_queue('poisoned', on_poison => 'dead_letter', max_attempts => 1));
SELECT broker.post('poisoned', 'x');
SELECT broker.create_topic('it'), broker.create_topic('spare'), broker.subscribe('it', 'spare');
SELECT broker.create_route('spare', {OWN_ADDRESS}, service => 'far away');
"""

# A value that was accepted must not break what reads it later.
PREPARE_READING = """
SELECT 'PREPARE read_views AS SELECT '
       || string_agg(format('(SELECT count(v::text) FROM (TABLE %s LIMIT 20) v)', oid::regclass), ', ') AS sql
FROM pg_class WHERE relkind = 'v' AND (relnamespace = 'broker'::regnamespace OR relname = 'it')
  AND relname !~ '^sb_.*(problems|leftovers|pauses|transactions|ways|framed)|_metrics'
"""
GO_ON = """
EXECUTE read_views;
SELECT broker.post('it', 'x', dedup_key => 'x');
SELECT broker.error_description(m) FROM broker.receive('it', top => 20, max_groups => NULL) m
"""


def stored(*columns):
    return [f"(SELECT {column} FROM fixture)" for column in columns]


def quoted(*values):
    return [f"'{value}'" for value in values]


# The first combination of these that works is the call to start from.
USUAL = {
    "text": quoted("it", "spare", "new"),
    "name": ["current_user"],
    "regclass": quoted("it"),
    "uuid": stored("handle"),
    "uuid[]": stored("ARRAY[handle]"),
    "bigint": ["(SELECT id FROM broker.dead_letters)"],
    "interval": quoted("1 hour"),
}

WRONGLY_ENCODED = [
    r"\xff",
    r"\x22c322",
    r"\x3c613eeda0803c2f613e",
    r"\xfffe3c",
    r"\xfeffd800",
    r"\xefbbbf",
    r"\xa4",
]
BYTES = [
    *quoted("", r"\x00", *WRONGLY_ENCODED),
    r"repeat('\377', 1000000)::bytea",
    *stored("external::bytea"),
]
TEXTS = [
    *quoted(
        "",
        " ",
        ".",
        '"',
        '""',
        "''",
        "%s%n",
        "a.b.c.d",
        "it(",
        "it()",
        "it(nothing)",
        "pg_temp.it",
        "-1",
        "<a>",
        "&#0;",
    ),
    r"E'\x01\r\n'",
    "repeat('x', 64)",
    "repeat('x', 1000000)",
    "repeat('[', 100000)",
    "repeat('<a>', 100000)",
    r"repeat(convert_from('\xc3a9', 'UTF8'), 200)",
    *(f"convert_from('{value}', 'SQL_ASCII')" for value in WRONGLY_ENCODED),
    *stored("short", "compressed", "external"),
]
INTEGERS = quoted(0, -1, 1, 32767, 32768, 2**31 - 1, -(2**31))
OIDS = [
    *quoted(0, 1, 2**32 - 1),
    *(f"'{name}'::regclass" for name in ("pg_class", "fixture", "broker.queues")),
]
ODD = {
    "text": TEXTS,
    "name": [*TEXTS, *quoted("public", "none", "pg_monitor")],
    "cstring": [f"textout({text})" for text in TEXTS],
    "bytea": BYTES,
    "boolean": ["true", "false"],
    "smallint": quoted(0, -1, 1, 32767, -32768),
    "integer": INTEGERS,
    "bigint": [*INTEGERS, *quoted(2**63 - 1, -(2**63))],
    "oid": OIDS,
    "regclass": OIDS,
    "uuid": [
        *quoted("0" * 32, "f" * 32, "0000000000018000" + "9b05700000000000"),
        *stored("ended", "handle"),
    ],
    "interval": quoted(
        "0",
        "1 us",
        "-1 us",
        "178000000 years",
        "-178000000 years",
        "2147483647 days",
        "9223372036854775807 us",
        "-9223372036854775807 us",
        "1 month -30 days",
        "292000 years",
        "infinity",
        "-infinity",
    ),
    "timestamp with time zone": quoted("infinity", "-infinity", "4713-01-01 BC", "294276-01-01"),
    "broker.message": [
        f"jsonb_populate_record(NULL::broker.message,"
        f" jsonb_build_object('kind', 'error', 'message_body', {text}))"
        for text in ["NULL", *TEXTS]
    ],
}
OTHER_BODIES = [
    "'NaN'::numeric",
    "'-infinity'::float8",
    "'infinity'::date",
    "'null'::jsonb",
    "ROW(1, NULL)",
    "''::void",
]

# Arguments that are only looked at in the company of others.
TYPED = [{"message_type": f"'{validation}'"} for validation in VALIDATIONS]
COMPANY = {
    "body": TYPED,
    "bytes": TYPED,
    "xml_schema": [{"validation": "'valid_xml'"}],
    "error_code": [{"description": "'x'"}],
    "description": [{"error_code": "1"}],
    "execute_as": [{"procedure": "'it'"}],
    "keys": [{"bodies": "ARRAY['x']"}],
}
NEEDED = {
    "create_contract": {"sent_by_any": "'{DEFAULT}'"},
    "create_route": {"address": OWN_ADDRESS},
    "forget_peer": {"if_exists": "true"},
}
# Whatever is odd about an address, it names this cluster.
ADDRESSES = ["NULL", *(f"{OWN_ADDRESS} || ' application_name=' || {text}" for text in TEXTS)]

FUNCTIONS = """
SELECT proname AS name, prokind = 'p' AS is_procedure, provolatile = 'v' AS writes,
       pronargs - pronargdefaults AS required,
       ARRAY(SELECT format_type(t, NULL) FROM unnest(proargtypes) t) AS types,
       ARRAY(SELECT n FROM unnest(proargnames, proargmodes) a (n, mode)
             WHERE mode IS NULL OR mode IN ('i', 'b')) AS names
FROM pg_proc WHERE pronamespace = 'broker'::regnamespace AND 'internal'::regtype <> ALL (proargtypes)
ORDER BY proname, oid
"""


def odd_values(type_name):
    if type_name == "anycompatible":
        return [*odd_values("text"), *odd_values("bytea"), *OTHER_BODIES, "ARRAY[1]", "NULL"]
    if type_name == "anycompatiblearray":
        return [*odd_values("text[]"), *odd_values("bytea[]"), *(f"ARRAY[{body}]" for body in OTHER_BODIES)]
    if type_name.endswith("[]"):
        elements = odd_values(type_name[:-2])
        one = f"({USUAL.get(type_name[:-2], elements[1:])[0]})::{type_name[:-2]}"
        values = ["'{}'", *(f"ARRAY[{element}]" for element in elements), f"ARRAY[{one}, NULL]"]
        values += [
            f"array_fill({one}, {shape})"
            for shape in ("'{2,2}'", "'{1}', '{2147483646}'", "'{2}', '{-9}'", "'{10000}'")
        ]
        values += stored("short_array", "compressed_array") if type_name == "text[]" else []
    elif type_name in ("broker.sb_role", "broker.sb_relation"):
        values = quoted("0", "nothing", "4294967295")
    else:
        values = ODD[type_name]
    return [f"({value})::{type_name}" for value in ["NULL", *values]]


def depends_on_encoding(value):
    return "\\x" in value


def call_of(function, arguments):
    given = (f"{key} => {value}" if isinstance(key, str) else value for key, value in arguments.items())
    return f"broker.{function['name']}({', '.join(given)})"


class Caller:
    def __init__(self, connection, is_wanted):
        self.connection = connection
        self.is_wanted = is_wanted
        self.outcomes = Counter()
        self.faults = []

    def sqlstate(self, sql):
        """Through libpq itself, as a message may quote bytes that are no text."""
        result = self.connection.pgconn.exec_(sql.encode())
        assert self.connection.pgconn.status == pq.ConnStatus.OK, f"the connection was lost in: {sql}"
        sqlstate = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"00000").decode()
        if sqlstate.startswith("XX"):
            self.faults.append(f"{sql}\n    {result.error_message[:300]}")
        return sqlstate

    def call(self, function, arguments):
        call = call_of(function, arguments)
        if function["is_procedure"]:
            # Outside a transaction block, as a procedure may commit.
            sqlstate = self.sqlstate(f"CALL {call}")
        else:
            self.sqlstate("BEGIN")
            sqlstate = self.sqlstate(f"SELECT {call}")
            if sqlstate == "00000" and function["writes"]:
                self.sqlstate(f"/* after {call} */ {GO_ON}")
            self.sqlstate("ROLLBACK")
        self.outcomes[sqlstate] += 1
        return sqlstate

    def call_read_only(self, function, arguments):
        """The broker writes its tables without the executor, which would refuse for it."""
        call = f"{'CALL' if function['is_procedure'] else 'SELECT'} {call_of(function, arguments)}"
        self.sqlstate("BEGIN READ ONLY")
        sqlstate = self.sqlstate(call)
        if sqlstate == "00000":
            if self.connection.execute("SELECT pg_current_xact_id_if_assigned() AS id").fetchone()["id"]:
                self.faults.append(f"{call} writes in a read-only transaction")
        elif sqlstate != "25006":
            self.faults.append(f"{call} raises {sqlstate} in a read-only transaction")
        self.sqlstate("ROLLBACK")

    def working_call(self, function, parameters):
        required = parameters[: function["required"]]
        choices = [USUAL.get(type_name) or odd_values(type_name)[1:2] for _, type_name in required]
        for values in islice(product(*choices), 100):
            arguments = {
                key: f"{value}::{type_name}" for (key, type_name), value in zip(required, values, strict=True)
            }
            arguments |= NEEDED.get(function["name"], {})
            if self.call(function, arguments) == "00000":
                self.call_read_only(function, arguments)
                return arguments
        # Some internal functions are for triggers, or take what only the broker makes.
        if not function["name"].startswith("sb_"):
            self.faults.append(
                f"No call of {function['name']} works: add what it needs to FIXTURE or NEEDED."
            )
        return arguments

    def try_function(self, function):
        parameters = list(
            zip(function["names"] or range(len(function["types"])), function["types"], strict=True)
        )
        usual = self.working_call(function, parameters)
        for key, type_name in parameters:
            for company in [{}, *COMPANY.get(key, [])]:
                if company.keys() <= set(function["names"]):
                    for value in filter(
                        self.is_wanted, ADDRESSES if key == "address" else odd_values(type_name)
                    ):
                        self.call(function, usual | company | {key: value})


def main():
    faults = []
    # SQL_ASCII lets any bytes into text, and in EUC_JP not every character can be converted.
    for encoding in ("UTF8", "SQL_ASCII", "EUC_JP"):
        with new_database("arguments", encoding) as connection:
            connection.execute(FIXTURE)
            connection.execute("BEGIN; SELECT broker.receive('poisoned'); ROLLBACK")
            wait_until(
                "there is a dead letter", lambda c=connection: c.execute("TABLE broker.dead_letters").rowcount
            )
            functions = connection.execute(FUNCTIONS).fetchall()
            connection.execute(connection.execute(PREPARE_READING).fetchone()["sql"])
            caller = Caller(connection, bool if encoding == "UTF8" else depends_on_encoding)
            caller.sqlstate(f"SET client_encoding = '{encoding}'")
            for function in functions:
                caller.try_function(function)
            print(encoding, len(functions), "functions", dict(sorted(caller.outcomes.items())), flush=True)
            faults += [f"{encoding}: {fault}" for fault in caller.faults]
    assert not faults, "\n" + "\n".join(faults)


if __name__ == "__main__":
    main()
