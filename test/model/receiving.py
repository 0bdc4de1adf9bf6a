"""What a reader may be handed, and what it must be.

The broker is free to choose among groups of equal priority, so the model does not predict a receive. It
checks the rows that came, and then takes the same messages.
"""

from dataclasses import dataclass, replace
from itertools import takewhile

from model import DEFAULT_PRIORITY, QUEUE_OF, Group, Message, Side
from transactions import Refused, overlay


@dataclass
class Lane:
    """Messages that come in order: those of a side or of a key, or one post that has no key."""

    side: Side | None
    group: Group
    messages: list
    is_owed: bool = True  # otherwise the reader may pass it over

    def __post_init__(self):
        self.priority = self.side.priority if self.side else DEFAULT_PRIORITY
        first = self.messages[0]
        # What is drained as one. A service's posts without a key are, but do not count against max_groups.
        self.unit = first.service if not self.side and first.key is None else self.group

    def pop(self):
        """Removes the first message, and returns it with the row that shows it."""
        message, side, sequence = self.messages.pop(0), self.side, None
        if message.kind in ("error", "timer"):
            sequence = -1
        elif message.requeued_as is not None:
            sequence = message.requeued_as
        elif side:
            sequence, self.side = side.received, replace(side, received=side.received + 1)
        return message, {
            "priority": self.priority,
            "conversation_group_id": self.group.id.value,
            "conversation_handle": side and side.handle.value,
            "message_sequence_number": sequence,
            "service_name": message.service,
            "service_contract_name": side.contract if side else "DEFAULT",
            "kind": message.kind,
            "message_key": message.key,
            "body": message.body,
        }


def lanes_in(records, queue):
    by_owner = {}
    for message in records.values():
        if isinstance(message, Message) and QUEUE_OF[message.service] == queue:
            by_owner.setdefault((message.to, message.group, message.delayed), []).append(message)
    for (handle, group, _), messages in by_owner.items():
        messages.sort(key=lambda message: message.rank)
        if side := records.get(handle):
            yield Lane(side, side.group, messages)
        elif not handle:
            yield Lane(None, group, messages)


def peek(txn, queue):
    for lane in lanes_in(overlay(txn.snapshot, txn.writes), queue):
        while lane.messages:
            message, row = lane.pop()
            yield row | {"status": "delayed" if message.delayed else "ready"}


def is_disturbed(txn, group):
    """Whether others have changed the group since the snapshot, or a side that was then moved to it."""
    moved = (
        txn.database.records.get(key[1])
        for key in txn.writes
        if type(key) is tuple and key[::2] == ("moved", group)
    )
    return txn.missed_holder(group) or any(side and txn.missed_holder(side.group) for side in moved)


def offered(txn, queue, conversation=None, group_id=None, bound=True):
    if conversation and not ((side := txn.get(conversation)) and side.group.queue == queue):
        raise Refused("42704")

    lanes = []
    for lane in lanes_in(overlay(txn.database.records, txn.writes), queue):
        if conversation not in (None, lane.messages[0].to) or group_id not in (None, lane.group.id):
            continue
        if lane.messages[0].delayed or txn.holder(lane.group):
            continue
        if bound and txn.keeps_snapshot:
            # The statement must see what the sender and the group's last reader did.
            if txn.missed_change(("read", lane.group)) and txn.get(("read", lane.group)):
                continue
            lane.messages = list(takewhile(lambda message: txn.sees(message.number), lane.messages))
            lane.is_owed = not is_disturbed(txn, lane.group)
        if lane.messages:
            lanes.append(lane)
    return lanes


def owed(lanes, unit=None):
    return [lane for lane in lanes if lane.is_owed and lane.messages and unit in (None, lane.unit)]


def check_priority(priority, rivals):
    assert all(rival.priority <= priority for rival in rivals), "a higher priority was passed over"


def take(txn, lanes, rows, top, max_groups):
    units = []
    for row in rows:
        source = (row["conversation_handle"], row["conversation_group_id"])
        lane = next((x for x in lanes if (x.side and x.side.handle.value, x.group.id.value) == source), None)
        assert lane and lane.messages, f"this reader may not have {row}"
        if units[-1:] == [lane.unit]:
            check_priority(lane.priority, owed(lanes, lane.unit))
        else:
            assert lane.unit not in units, "a group's messages did not stay together"
            assert not (units and owed(lanes, units[-1])), "a group was left before it was drained"
            check_priority(lane.priority, owed(lanes))
            units.append(lane.unit)

        message, expected = lane.pop()
        assert row == expected, f"got {row}\nnot {expected}"
        txn.locks.add(lane.group)
        txn.writes |= {message.number: None, ("read", lane.group): message.number}
        if lane.side:
            txn.writes[lane.side.handle] = lane.side

    assert top is None or len(rows) <= top, "more than top"
    groups = [unit for unit in units if isinstance(unit, Group)]
    assert max_groups is None or len(groups) <= max_groups, "more than max_groups"
    if len(rows) != top:
        left = owed(lanes, groups[-1] if len(groups) == max_groups else None)
        assert not left, f"{left[0].messages[0]} was left behind"


def lock_group(txn, lanes, group_id):
    if group_id is None:
        assert not owed(lanes), "a group with a message was passed over"
        return
    own = [lane for lane in lanes if lane.group.id.value == group_id]
    assert own, f"this reader may not have group {group_id}"
    check_priority(max(lane.priority for lane in own), owed(lanes))
    txn.locks.add(own[0].group)
