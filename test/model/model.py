"""What the manual says that sending and ending do. receiving.py has what a reader may be handed.

Writers act on the newest committed state, whatever their isolation level. Timers, lifetimes and poison
policies take effect only where background.py says so.
"""

from dataclasses import dataclass, replace

from transactions import Refused

QUEUE_OF = {"shop": "front", "stock": "back", "billing": "back"}
FIRST_SUBSCRIBERS = ("shop", "stock")
DEFAULT_PRIORITY = 5
EXPIRED, PURGED = -8489, -8462
# (contract, remote service): level
PRIORITIES = {("bulk", None): 2, ("urgent", None): 8, ("urgent", "shop"): 10}


class Id:
    """A uuid that the server chooses. Its value is learnt when it is first seen."""

    def __init__(self, value=None):
        self.value = value


@dataclass(frozen=True)
class Group:
    queue: str
    id: Id


@dataclass(frozen=True)
class Side:
    handle: Id
    conversation: Id
    is_initiator: bool
    service: str
    far_service: str
    contract: str
    group: Group
    far: Id | None = None
    received: int = 0
    has_timer: bool = False
    expired: bool = False

    @property
    def priority(self):
        by_contract = PRIORITIES.get((self.contract, None), DEFAULT_PRIORITY)
        return PRIORITIES.get((self.contract, self.far_service), by_contract)


@dataclass(frozen=True)
class Message:
    number: int
    service: str
    body: str | bytes | int | None  # of an Error, its code
    kind: str = "message"
    to: Id | None = None  # None for a post
    group: Group | None = None  # of a post
    key: str | None = None
    delayed: bool = False
    requeued_as: int | None = None  # the sequence number that it had

    @property
    def rank(self):
        """Its place in its conversation."""
        return self.kind != "timer", self.kind != "error", self.requeued_as is None, self.number


class Broker:
    def __init__(self, database):
        self.database = database
        self.key_groups = {}

    def side(self, txn, handle):
        if side := txn.get(handle):
            return side
        raise Refused("42704")

    def members(self, txn, group):
        return [side for side in txn.latest(Side) if side.group == group]

    def lock_side(self, txn, handle):
        while True:
            group = self.side(txn, handle).group
            txn.await_free(group)
            if self.members(txn, group):
                txn.locks.add(group)
            if (side := self.side(txn, handle)).group == group:
                return side
            # The side has left the group that was waited for, which the broker may or may not have locked.
            txn.has_doubtful_lock |= group in txn.locks

    def join(self, txn, service, group_id):
        group = Group(QUEUE_OF[service], group_id)
        txn.await_free(group)
        members = self.members(txn, group)
        if any(member.service != service for member in members):
            raise Refused("22023")
        if not members:
            txn.writes["read", group] = None
        txn.locks.add(group)
        return group

    def store(self, txn, service, body, **details):
        number = next(self.database.numbers)
        txn.writes[number] = Message(number, service, body, **details)

    def begin_dialog(
        self, txn, service, far_service, contract, related_conversation=None, related_group=None
    ):
        if related_conversation:
            related = self.lock_side(txn, related_conversation)
            if related.service != service:
                raise Refused("22023")
            related_group = related.group.id
        group = self.join(txn, service, related_group or Id())
        side = Side(Id(), Id(), True, service, far_service, contract, group)
        txn.writes[side.handle] = side
        return side

    def require_far_side(self, txn, side):
        if side.expired or (side.far and not txn.get(side.far)):
            raise Refused("55000")

    def send(self, txn, handle, bodies):
        side = self.lock_side(txn, handle)
        if bodies or side.expired:
            self.require_far_side(txn, side)
        if bodies and not side.far:
            group = self.join(txn, side.far_service, Id())
            target = Side(
                Id(), side.conversation, False, side.far_service, side.service, side.contract, group
            )
            txn.writes[target.handle] = replace(target, far=handle)
            txn.writes[handle] = side = replace(side, far=target.handle)
        for body in bodies:
            self.store(txn, side.far_service, body, to=side.far)

    def multicast(self, txn, handles, body):
        sides = [self.side(txn, handle) for handle in handles]
        if len(set(handles)) < len(handles):
            raise Refused("22023")
        # The order of locking. A group whose id is still unknown is this transaction's own.
        sides.sort(key=lambda s: (s.group.queue == "back", str(s.group.id.value), s.handle.value))
        for side in sides:
            self.send(txn, side.handle, [body])

    def move(self, txn, handle, group_id):
        side = self.lock_side(txn, handle)
        group = self.join(txn, side.service, group_id)
        txn.writes |= {handle: replace(side, group=group), ("moved", handle, group): None}

    def set_timer(self, txn, handle, running):
        side = self.lock_side(txn, handle)
        if running:
            self.require_far_side(txn, side)
        txn.writes[handle] = replace(side, has_timer=running)

    def fire_timer(self, txn, handle):
        side = self.side(txn, handle)
        txn.writes[handle] = replace(side, has_timer=False)
        self.store(txn, side.service, None, to=handle, kind="timer")

    def expire(self, txn, conversation):
        for side in txn.latest(Side):
            if side.conversation is conversation:
                txn.writes[side.handle] = replace(side, expired=True)
                self.store(txn, side.service, EXPIRED, to=side.handle, kind="error")

    def waiting(self, txn, handle):
        return sorted((m for m in txn.latest(Message) if m.to is handle), key=lambda m: m.rank)

    def end(self, txn, handle, error_code=None, cleanup=False):
        side = self.lock_side(txn, handle)
        txn.writes[handle] = None
        txn.writes |= {message.number: None for message in self.waiting(txn, handle)}
        # A far side that has expired has had its last message.
        if side.far and not cleanup and not (side.expired and txn.get(side.far)):
            self.store(
                txn, side.far_service, error_code, to=side.far, kind="error" if error_code else "end_dialog"
            )

    def end_all(self, txn, service):
        sides = [side for side in txn.latest(Side) if side.service == service and not txn.holder(side.group)]
        for side in sides:
            self.end(txn, side.handle)
        return len(sides)

    def purge(self, txn, queue):
        for side in txn.latest(Side):
            waiting = self.waiting(txn, side.handle)
            if waiting and side.group.queue == queue and not txn.holder(side.group):
                is_told = txn.get(side.far) or any(message.kind == "message" for message in waiting)
                self.end(txn, side.handle, PURGED, cleanup=not is_told)
        for post in txn.latest(Message):
            if post.group and post.group.queue == queue and (post.delayed or not txn.holder(post.group)):
                txn.writes[post.number] = None
                txn.locks |= set() if post.delayed else {post.group}

    def post(self, txn, service, body, key=None, delayed=False, dedup_key=None):
        if dedup_key is not None:
            entry = ("dedup", service, dedup_key)
            txn.await_free(entry)
            if txn.get(entry):
                return False
            txn.writes[entry] = True
            txn.locks.add(entry)
        group = Group(QUEUE_OF[service], Id())
        if key is not None:
            group = self.key_groups.setdefault((service, key), group)
        self.store(txn, service, body, group=group, key=key, delayed=delayed)
        return True

    def subscribes(self, txn, service):
        changed = txn.get(("subscribes", service))
        return service in FIRST_SUBSCRIBERS if changed is None else changed

    def toggle_subscription(self, txn, service):
        txn.locks.add("topic")
        txn.writes["subscribes", service] = not self.subscribes(txn, service)

    def publish(self, txn, body, key=None, delayed=False):
        subscribers = [service for service in QUEUE_OF if self.subscribes(txn, service)]
        return sum(self.post(txn, service, body, key, delayed) for service in subscribers)

    def dead_letters(self, txn):
        """What was sent to a side that has ended, and that the ender did not discard."""
        return [m for m in txn.latest(Message) if m.to and not txn.get(m.to) and m.kind != "end_dialog"]

    def state(self, txn, side):
        if side.far and not txn.get(side.far):
            return "DI"
        return "ER" if side.expired else "CO" if side.far else "SO"
