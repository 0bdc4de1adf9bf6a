/*
 * poison.cpp: what the monitor does with a message that has used up its attempts.
 *
 * Readers pass over such a message from the rollback that condemns it until the monitor's transaction has
 * committed. The monitor gets at it as a reader would, so it holds the same lock.
 */
#include "conversation/chores.h"
#include "conversation/conversation.h"
#include "conversation/dead_letters.h"
#include "conversation/second_look.h"
#include "conversation/taker.h"
#include "core/post_lanes.h"
#include "storage/backoffs.h"

namespace broker {

namespace {

constexpr size_t strikes_per_round = 64;

bool post_is_waiting(const Address &lane, Ordinal ordinal)
{
    MessageScan scan(lane, ordinal);
    bool waiting = false;
    while (!waiting && scan.next() && scan.row().last == ordinal)
        waiting = pg::is_current(scan.version().life);
    scan.end();
    return waiting;
}

bool seize(const Queue &queue, const Address &lane, Ordinal ordinal, Intent intent, MessageSink sink)
{
    const ReceiveRequest request;
    Taker taker(queue, request, intent, GetActiveSnapshot(), sink);
    taker.confine_to(ordinal, true);
    taker.visit(taker.walk().visit(lane.band, lane.lane));
    taker.end();
    return taker.outcome().found;
}

enum class Grip : uint8_t {
    Locked,
    Busy,
    Gone /* or no longer the next of its conversation */
};

/* Sets the band of a conversation's lane. */
Grip lock_message(const Queue &queue, Address &lane, Ordinal ordinal)
{
    const auto lock = [&] { return seize(queue, lane, ordinal, Intent::Lock, [](const Message &) {}); };
    if (is_post_lane(lane.lane)) {
        if (lock())
            return Grip::Locked;
        return post_is_waiting(lane, ordinal) ? Grip::Busy : Grip::Gone;
    }

    /* Only the end of the group's reader shows what becomes of this message, and of those before it. */
    Conversation conversation{read_endpoint(endpoint_of(lane.lane)), &queue};
    if (!conversation.endpoint.exists() || conversation.endpoint.row.queue != queue.id)
        return Grip::Gone;
    lane.band = conversation.endpoint.row.band();
    if (!lock_conversation(conversation, LockWaitSkip) ||
        HintWalk(queue.id).visit(lane.band, lane.lane).held_by_another)
        return Grip::Busy;
    return lock() ? Grip::Locked : Grip::Gone;
}

/* A post without a key must not be in the way of the others. Returns its service. */
ServiceId set_aside(const Address &lane, Ordinal ordinal)
{
    const auto service = static_cast<ServiceId>(owner_of(lane.lane));
    MessageScan scan(lane, ordinal);
    while (scan.next() && scan.row().last == ordinal) {
        if (scan.version().life == pg::Life::Live && scan.remove()) {
            Envelope envelope = scan.envelope();
            envelope.backing_off = true;
            scan.copy_to({lane.queue, Band::Delayed, lane.lane}, envelope);
            break;
        }
    }
    scan.end();
    return service;
}

ServiceId service_of_key(const Address &lane, Ordinal ordinal)
{
    MessageScan scan(lane, ordinal);
    const ServiceId service = scan.next() ? scan.envelope().service.value_or(ServiceId{}) : ServiceId{};
    scan.end();
    return service;
}

/* The message's group is locked. */
void back_off(const Queue &queue, const Address &lane, const Strike &strike)
{
    ServiceId service{};
    if (kind_of(lane.lane) == LaneKind::Posts)
        service = set_aside(lane, strike.first);
    else if (kind_of(lane.lane) == LaneKind::KeyedPosts)
        service = service_of_key(lane, strike.first);
    else {
        Endpoint endpoint = read_endpoint(endpoint_of(lane.lane));
        endpoint.row.backing_off = true;
        update_endpoint(endpoint);
    }

    const int64 pause =
        backoff_pause(strike.attempts - queue.max_attempts + 1, USECS_PER_SEC, queue.max_backoff);
    const Backoff backoff{.lane = lane.lane,
                          .ordinal = kind_of(lane.lane) == LaneKind::Posts ? strike.first : 0,
                          .culprit = strike.first,
                          .retry_at = GetCurrentTimestamp() + pause,
                          .attempts = strike.attempts};
    remove_backoff(backoff.lane, backoff.ordinal);
    insert_backoff(backoff, service, strike.error.data());
    request_chore_at_commit(Chore::Alarms, backoff.retry_at);
}

/* The message is locked. False if another lock was in the way. */
bool apply_policy(const Queue &queue, const Address &lane, const Strike &strike,
                  Callback<void(const Queue &)> on_queue_disabled)
{
    switch (queue.on_poison) {
    case PoisonPolicy::BackOff:
        back_off(queue, lane, strike);
        return true;
    case PoisonPolicy::DeadLetter:
        return seize(queue, lane, strike.first, Intent::Take, [&](const Message &message) {
            insert_dead_letter(queue.id, message,
                               {DeadLetterReason::Poison, strike.attempts, strike.error.data()});
            note_flow(queue.id, {.change = {.waiting = -1}});
        });
    case PoisonPolicy::DisableQueue:
        break;
    }

    if (!queue.enabled)
        return true;
    if (!try_lock_queue_of(queue.activation.notify_service) || !try_disable_queue(queue.id))
        return false;
    note_definitions_changed();
    ereport(LOG,
            errmsg("queue %s was disabled after %d attempts at one message", queue.name, strike.attempts),
            errdetail("The last error was: %s", strike.error.data()));
    on_queue_disabled(queue);
    return true;
}

bool settle(const Strike &strike, Callback<void(const Queue &)> on_queue_disabled)
{
    if (!try_lock_queue(strike.lane.queue))
        return false;
    const Queue *queue = lock_queue(strike.lane.queue);
    Address lane{strike.lane.queue, post_band, strike.lane.lane};
    const Grip grip =
        queue != nullptr && queue->max_attempts > 0 ? lock_message(*queue, lane, strike.first) : Grip::Gone;
    if (grip == Grip::Busy ||
        (grip == Grip::Locked && !apply_policy(*queue, lane, strike, on_queue_disabled)))
        return false;
    reprieve_at_commit(lane.queue, lane.lane, strike.first, strike.attempts);
    return true;
}

} // namespace

TimestampTz settle_poison(Callback<void(const Queue &)> on_queue_disabled)
{
    static constinit SecondLook second_look;
    auto *room = static_cast<Strike *>(palloc(Strikes::capacity * sizeof(Strike)));
    const std::span<Strike> condemned = list_condemned({room, Strikes::capacity});

    /* Newer than the list, so that it sees every message on it. */
    PushActiveSnapshot(GetLatestSnapshot());
    size_t settled = 0;
    bool blocked = false;
    for (size_t i = 0; i < condemned.size() && settled < strikes_per_round; i++) {
        if (settle(condemned[i], on_queue_disabled))
            settled++;
        else
            blocked = true;
    }
    PopActiveSnapshot();
    return settled == strikes_per_round ? at_once : second_look.when(blocked);
}

} // namespace broker
