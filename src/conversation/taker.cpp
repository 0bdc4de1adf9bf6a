/*
 * taker.cpp: probe, lock, check again, take.
 *
 * A lane is read without a lock until a message is seen, so that an empty receive writes nothing. The group
 * is then locked without waiting. Every receive updates its endpoint, so if that is still the version that
 * the probe began from, the probe's scan simply goes on.
 */
#include "conversation/taker.h"
#include "conversation/retention.h"
#include "core/post_lanes.h"
#include "storage/groups.h"
#include "storage/key_claims.h"

namespace broker {

namespace {

Visit without_mark(Visit visit)
{
    visit.mark = 0;
    return visit;
}

void end_backoff(const Taking &taking, Ordinal culprit)
{
    if (kind_of(taking.lane) == LaneKind::Posts) {
        remove_backoff(taking.lane, culprit);
        return;
    }

    /* The hint of a paused lane was dropped, so a newer one does not know how far back the lane goes. */
    remove_backoff(taking.lane);
    note_arrival(
        taking.queue, taking.band,
        is_post_lane(taking.lane) ? taking.lane : lane_of(endpoint_of(taking.lane), LaneKind::Timers), 0);
}

} // namespace

Taker::Taker(const Queue &queue, const ReceiveRequest &request, Intent intent, Snapshot snapshot,
             MessageSink sink)
    : queue_(queue), request_(request), intent_(intent), snapshot_(snapshot), sink_(sink),
      walk_(queue.id, intent == Intent::Look ? HintWalk::Purpose::Look : HintWalk::Purpose::Take),
      run_(queue.id)
{
}

void Taker::confine_to(Ordinal ordinal, bool as_monitor)
{
    only_ = ordinal;
    as_monitor_ = as_monitor;
}

bool Taker::is_full() const
{
    if (intent_ != Intent::Take)
        return outcome_.found;
    return outcome_.messages >= request_.top || bytes_ >= request_.max_bytes || took_suspect_;
}

bool Taker::is_done() const
{
    return is_full() || groups_ >= request_.max_groups;
}

void Taker::found(const Uuid &group)
{
    groups_ += static_cast<int>(outcome_.group != group);
    outcome_.group = group;
    outcome_.found = true;
}

bool Taker::is_paused() const
{
    return backoff_ && !as_monitor_ && !request_.conversation && backoff_->is_pausing();
}

/* Zero unless the reader is at a message that has caused a pause. */
int32 Taker::recorded_attempts(LaneReader &reader, Lane lane) const
{
    if (kind_of(lane) != LaneKind::Posts)
        return backoff_ && backoff_->culprit == reader.ordinal() ? backoff_->attempts : 0;
    const std::optional<Backoff> own =
        reader.scan().envelope().backing_off ? find_backoff(lane, reader.ordinal()) : std::nullopt;
    return own ? own->attempts : 0;
}

/* Moves to the next message that this call may take. */
bool Taker::seek(LaneReader &reader, Lane lane)
{
    while (reader.seek()) {
        const Standing standing = walk_.has_strikes() && !as_monitor_
                                      ? standing_of(queue_.id, lane, reader.ordinal(), queue_.max_attempts)
                                      : Standing::Clear;
        recorded_attempts_ = recorded_attempts(reader, lane);
        at_suspect_ = standing != Standing::Clear || (recorded_attempts_ > 0 && !as_monitor_);
        if (!at_suspect_)
            return true;
        if (standing != Standing::Condemned || request_.conversation) {
            if (outcome_.messages == 0 && !holds_messages(queue_.id))
                return true;
            outcome_.held_back = true;
        }
        reader.leave();
    }
    return false;
}

Taking Taker::taking_of(const Visit &visit) const
{
    return {.queue = queue_.id, .band = visit.band, .lane = visit.lane, .max_attempts = queue_.max_attempts};
}

/* The group is locked, unless the lane is of posts without a key. `endpoint` is null for posts. */
void Taker::drain(LaneReader &reader, EndpointRow *endpoint, Taking &taking)
{
    const std::optional<Recipient> recipient =
        endpoint ? std::optional(Recipient::of(*endpoint)) : std::nullopt;
    const bool is_unkeyed = kind_of(taking.lane) == LaneKind::Posts;

    while (!is_full() && seek(reader, taking.lane)) {
        if (is_unkeyed && !reader.try_claim())
            continue;

        Message message = read_message(reader.scan(), reader.ordinal(), recipient ? &*recipient : nullptr);
        if (endpoint != nullptr && reader.in_inbox()) {
            message.sequence_number = endpoint->receive_sequence++;
            endpoint->cursor = message.queuing_order + 1;
        }
        sink_(message);

        if (recipient && queue_.retention && !as_monitor_)
            retain_received(*recipient, message);
        if (recorded_attempts_ > 0) {
            end_backoff(taking, message.queuing_order);
            taking.recorded_attempts = recorded_attempts_;
            if (endpoint != nullptr)
                endpoint->backing_off = false;
        }

        taking.first = std::min(taking.first, message.queuing_order);
        taking.last = std::max(taking.last, message.queuing_order);
        taking.count += static_cast<int>(!as_monitor_);
        taking.is_suspect = took_suspect_ = at_suspect_;
        outcome_.messages++;
        bytes_ += message.body.data != nullptr ? static_cast<int64>(VARSIZE_ANY_EXHDR(message.body.data)) : 0;
        reader.consume();
    }

    /* One row further, to learn whether the hint can go. */
    reader.seek();
}

void Taker::settle(const Visit &visit, const Finding &finding, const Taking &taking)
{
    /* A lane that looks empty to a transaction that has written may look so only because of that. */
    const bool may_be_undone =
        finding.oldest == no_ordinal && TransactionIdIsValid(GetTopTransactionIdIfAny());
    if (finding.took || finding.locked || may_be_undone)
        note_taking(taking);
    walk_.settle(visit, finding);
}

void Taker::settle(const Visit &visit, LaneReader &reader, const Taking &taking, bool locked)
{
    Finding finding = reader.finish();
    finding.locked = locked;
    outcome_.saw_newer |= reader.saw_newer();
    settle(visit, finding, taking);
}

/* A statement that is bound to a snapshot must also see what the group's last reader did. */
bool Taker::is_readable(const Endpoint &endpoint, bool locked)
{
    if (request_.snapshot == nullptr)
        return true;

    /*
     * Asking walks a shared group's members, so it is done once before the lock and once after. A sole member
     * is asked about only before the lock, so there an earlier visit's answer will not do.
     */
    if (!endpoint.row.shares_group || !checked_ || checked_->group != endpoint.row.group ||
        (locked && !checked_->locked))
        checked_ = {endpoint.row.group, locked, group_changed_since(endpoint, request_.snapshot)};
    outcome_.saw_newer |= checked_->changed;
    return !checked_->changed;
}

std::optional<EndpointRow> Taker::visit_endpoint(const Visit &visit, const Uuid *group)
{
    Taking taking = taking_of(visit);
    Endpoint endpoint = read_endpoint(endpoint_of(visit.lane));
    EndpointRow &row = endpoint.row;

    for (bool locked = false;;) {
        if (TransactionIdIsValid(endpoint.version.holder()))
            return std::nullopt;
        backoff_ = endpoint.exists() && row.backing_off ? find_backoff(visit.lane) : std::nullopt;
        if (!endpoint.exists() || row.queue != queue_.id || is_paused()) {
            settle(visit, Finding{}, taking);
            return std::nullopt;
        }
        if (group != nullptr && row.group != *group)
            return std::nullopt;

        LaneReader reader(queue_.id, row.backing_off ? without_mark(visit) : visit, row.cursor, snapshot_,
                          only_, &run_);
        bool available = seek(reader, visit.lane) && is_readable(endpoint, locked);

        if (available && intent_ == Intent::Look)
            available = !row.shares_group || !group_is_held_by_another(queue_.id, row.group);
        else if (available && !locked) {
            note_group_lock(queue_.id);
            available = locked = lock_group(endpoint, LockWaitSkip);
            outcome_.locked_in_vain |= locked;
            if (!locked || row.shares_group) {
                const Endpoint fresh = read_endpoint(row.id());
                if (fresh.version.life != pg::Life::Live || !fresh.is_still(endpoint)) {
                    reader.finish();
                    locked = locked && fresh.exists() && fresh.row.group == row.group;
                    endpoint = fresh;
                    continue;
                }
                available = locked && is_readable(endpoint, locked);
            }
        }

        if (available) {
            if (intent_ == Intent::Take) {
                drain(reader, &row, taking);
                update_endpoint(endpoint);
            }
            found(row.group);
        }
        settle(visit, reader, taking, locked);
        return available ? std::optional(row) : std::nullopt;
    }
}

void Taker::visit_key(const Visit &visit)
{
    Taking taking = taking_of(visit);
    for (bool locked = false;; locked = true) {
        backoff_ = find_backoff(visit.lane);
        if (is_paused()) {
            settle(visit, Finding{}, taking);
            return;
        }

        LaneReader reader(queue_.id, backoff_ ? without_mark(visit) : visit, 0, snapshot_, only_);
        bool available = seek(reader, visit.lane);
        if (available && !locked) {
            if (intent_ != Intent::Look)
                note_group_lock(queue_.id);
            const KeyState state =
                (intent_ == Intent::Look ? key_state : claim_key)(visit.lane, request_.snapshot);
            outcome_.saw_newer |= state == KeyState::ReadSince;
            available = state == KeyState::Available;

            /* Nothing tells whether another reader came and went since the probe. */
            if (available && intent_ != Intent::Look) {
                outcome_.locked_in_vain = true;
                reader.finish();
                continue;
            }
        }

        if (available) {
            if (intent_ == Intent::Take)
                drain(reader, nullptr, taking);
            found(post_group_id(visit.lane, 0));
        }
        settle(visit, reader, taking, locked);
        return;
    }
}

void Taker::visit_posts(const Visit &visit)
{
    Taking taking = taking_of(visit);
    LaneReader reader(queue_.id, visit, 0, snapshot_, only_);
    if (intent_ != Intent::Look)
        note_group_lock(queue_.id);

    if (intent_ == Intent::Take) {
        drain(reader, nullptr, taking);

        /* These do not count against max_groups, so the posts of the queue's other services can follow. */
        outcome_.found |= taking.first != no_ordinal;
    }
    while (intent_ != Intent::Take && !outcome_.found && seek(reader, visit.lane)) {
        if (intent_ == Intent::Look ? reader.scan().version().is_free() : reader.scan().lock(LockWaitSkip))
            found(post_group_id(visit.lane, reader.ordinal()));
        else
            reader.leave();
    }
    settle(visit, reader, taking, false);
}

std::optional<Uuid> Taker::visit(const Visit &visit)
{
    CHECK_FOR_INTERRUPTS();
    if (visit.held_by_another)
        return std::nullopt;

    if (kind_of(visit.lane) == LaneKind::Posts)
        visit_posts(visit);
    else if (kind_of(visit.lane) == LaneKind::KeyedPosts)
        visit_key(visit);
    else if (const std::optional<EndpointRow> endpoint = visit_endpoint(visit, nullptr))
        if (endpoint->shares_group && !is_full())
            return endpoint->group;
    return std::nullopt;
}

void Taker::visit_member(const Visit &visit, const Uuid &group)
{
    CHECK_FOR_INTERRUPTS();
    if (!visit.held_by_another && !is_post_lane(visit.lane))
        visit_endpoint(visit, &group);
}

} // namespace broker
