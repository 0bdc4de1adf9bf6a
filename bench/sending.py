"""Sends on conversations."""

from dataclasses import replace
from functools import partial

from measure import CLIENTS, Session, Side, Workload, scaled
from sides import batch_sends, contest, sending_with, sends, with_clients
from systems import BareTable, Dialogs, Pgmq, PgQ, System, Table, array
from workloads import BATCH, BODIES, BODY, BODY_BYTES, COUNT_INBOX, filler, fillers

DIALOGS = Dialogs(CLIENTS)
RIVALS = [Table(), Pgmq(), PgQ(1)]
ROWS = 1000


def padded(template: str) -> str:
    return template.replace("*", filler(BODY_BYTES - len(template) + 1))


JSON_BODY = padded('{"id": 42, "item": "kettle", "quantity": 2, "note": "*"}')
XML_BODY = padded("<order><id>42</id><item>kettle</item><quantity>2</quantity><note>*</note></order>")
XML_SCHEMA = """
    <xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
      <xs:element name="order"><xs:complexType><xs:sequence>
        <xs:element name="id" type="xs:int"/>
        <xs:element name="item" type="xs:string"/>
        <xs:element name="quantity" type="xs:positiveInteger"/>
        <xs:element name="note" type="xs:string"/>
      </xs:sequence></xs:complexType></xs:element>
    </xs:schema>""".strip()


def sends_per_row(system: System) -> Side:
    source = f"CREATE TABLE source AS SELECT unnest({array(fillers(ROWS, BODY_BYTES))}) AS body;"
    return sending_with(system, system.send("body", "FROM source"), ROWS, source)


def parsed_batch_sends(system: System) -> Side:
    """pgbench sends parameters as text, and parsing this one takes every side longer than storing it."""
    side = sending_with(system, system.send_batch(":bodies::text[]"), BATCH)
    return with_clients(side, lambda run: replace(run, variables={**run.variables, "bodies": f"'{BODIES}'"}))


def multicasts(targets: int) -> Workload:
    own = f"ARRAY(SELECT handle FROM dialogs WHERE n / {targets} = :client_id)"
    side = sending_with(Dialogs(CLIENTS * targets), "SELECT broker.multicast(:handles, :body::text)", targets)
    return Workload(
        "multicast",
        f"multicast to {targets} conversations",
        with_clients(side, lambda run: replace(run, variables={**run.variables, "handles": own})),
        sending_with(Table(), Table().send(":body", f"FROM generate_series(1, {targets})"), targets),
    )


def validated_sends(validation: str, body: str) -> Side:
    schema = f"'{XML_SCHEMA}'" if validation == "valid_xml" else "NULL"
    types = f"""
        SELECT broker.create_message_type('order', validation => '{validation}', xml_schema => {schema});
        SELECT broker.create_contract('ordering', sent_by_initiator => '{{order}}');"""
    script = "SELECT broker.send(:handle, :body::text, 'order')"
    side = sending_with(Dialogs(CLIENTS, contract="ordering"), script, body=body)
    return replace(side, label=validation, setup=types + side.setup)


def validation_workload(validation: str, body: str) -> Workload:
    checked, unchecked = validated_sends(validation, body), validated_sends("none", body)
    return Workload(f"send_{validation}", f"send 1, validated as {validation}", checked, unchecked)


def long_transaction(size: int, figure: str) -> Side:
    """The figure is milliseconds or kilobytes."""
    count = scaled(size)
    script = f"""
        SELECT clock_timestamp() AS start \\gset
        BEGIN;
        DO $$
        DECLARE
            dialog uuid := (SELECT handle FROM dialogs);
        BEGIN
            FOR i IN 1..{count} LOOP
                PERFORM broker.send(dialog, '{BODY}'::text);
            END LOOP;
        END $$;
        SELECT sum(total_bytes) / 1024 AS kilobytes FROM pg_backend_memory_contexts \\gset
        COMMIT;
        SELECT 1000 * extract(epoch FROM clock_timestamp() - :'start') AS milliseconds \\gset
        SELECT :{figure};"""
    return Side(f"{count:,} sends", Dialogs(1).setup(), Session(script), count, COUNT_INBOX)


ALL: list[System] = [DIALOGS, *RIVALS]

SENDING = [
    contest("send_1", "send 1", sends, ALL, 0.85, at_least_others={"pgmq": 2}, floor=BareTable()),
    contest("send_1_durable", "send 1", sends, ALL, 0.9, durable=True, floor=BareTable()),
    contest("send_per_row", "send once per row of a statement", sends_per_row, ALL, 0.7, durable=True),
    contest(
        "send_100",
        "send 100 in a call",
        partial(batch_sends, batch=BATCH),
        ALL,
        2,
        durable=True,
        floor=BareTable(),
    ),
    contest("send_100_text", "send 100, array parsed each time", parsed_batch_sends, ALL[:2], durable=True),
    multicasts(10),
    validation_workload("json", JSON_BODY),
    validation_workload("well_formed_xml", XML_BODY),
    validation_workload("valid_xml", XML_BODY),
    Workload(
        "transaction_time",
        "sends in one transaction, time",
        long_transaction(100_000, "milliseconds"),
        long_transaction(10_000, "milliseconds"),
        at_most=12,
        unit="ms",
    ),
]
