/*
 * lane_reader.cpp: an endpoint's timers, errors, requeued messages and inbox; or one lane of posts.
 */
#include "conversation/lane_reader.h"

namespace broker {

namespace {

/* The next reader's horizon lies this many times as far on as this one has gone. */
constexpr Ordinal look_ahead = 8;

/* Most endpoints have only an inbox. Where no mark says so, one scan can, in place of three. */
LaneKind first_kind(const Address &lane, Ordinal mark)
{
    if (is_post_lane(lane.lane) || mark == no_ordinal)
        return kind_of(lane.lane);
    if (mark != 0)
        return LaneKind::Timers;

    const EndpointId endpoint = endpoint_of(lane.lane);
    MessageScan scan(lane.queue, lane.band, lane_of(endpoint, LaneKind::Timers),
                     lane_of(endpoint, LaneKind::Requeued));
    const LaneKind kind = scan.next() ? kind_of(scan.row().lane) : LaneKind::Inbox;
    scan.end();
    return kind;
}

} // namespace

LaneReader::LaneReader(QueueId queue, const Visit &visit, Ordinal cursor, Snapshot snapshot,
                       std::optional<Ordinal> only, LaneRun *run)
    : address_{queue, visit.band, visit.lane}, mark_(only.value_or(visit.mark)), horizon_(visit.horizon),
      cursor_(cursor), snapshot_(snapshot), only_(only), kind_(first_kind(address_, mark_))
{
    if (run != nullptr && in_inbox() && run->enter(visit, cursor))
        run_ = run;
}

void LaneReader::end_scan()
{
    if (scan_)
        scan_->end();
    scan_.reset();
    run_ = nullptr;
}

/* A scan tests every entry of its page that is in range, so a lane is read to the horizon, and then on. */
bool LaneReader::next_in_lane(Ordinal from)
{
    if (run_ != nullptr)
        return run_->next();

    const Address address{address_.queue, address_.band, make_lane(owner_of(address_.lane), kind_)};
    if (!scan_)
        scan_.emplace(address, from, in_last_lane() ? horizon_ : no_ordinal);
    if (scan_->next())
        return true;
    if (!in_last_lane() || horizon_ == no_ordinal)
        return false;

    scan_->end();
    scan_.emplace(address, std::max(from, std::exchange(horizon_, no_ordinal) + 1));
    return scan_->next();
}

/* Goes on to the next lane at the end of one. */
bool LaneReader::next_row()
{
    for (;;) {
        const Ordinal from = in_inbox() ? cursor_ : mark_;
        if (next_in_lane(from)) {
            ordinal_ = std::max(scan().row().first(), from);
            if (in_last_lane())
                first_met_ = std::min(first_met_, ordinal_);
            if (ordinal_ <= only_.value_or(no_ordinal))
                return true;
        }
        end_scan();
        if (in_last_lane())
            return false;
        kind_ = static_cast<LaneKind>(static_cast<int>(kind_) + 1);
    }
}

void LaneReader::note_left()
{
    finding_.oldest = std::min(finding_.oldest, ordinal_);
    if (!in_inbox())
        lowest_left_ = std::min(lowest_left_, ordinal_);
}

bool LaneReader::seek()
{
    while (!at_message_ && !stopped_) {
        stopped_ = !next_row();
        if (stopped_)
            break;

        const pg::Version &version = scan().version();
        switch (version.life) {
        case pg::Life::Gone:
            break;
        case pg::Life::RemovedByMe:
            finding_.passed_own_removal |= is_ordered();
            break;
        case pg::Life::Arriving:
            /* Outside an inbox, what has not committed has no place in the order yet. */
            note_left();
            stopped_ = in_inbox();
            break;
        case pg::Life::Leaving:
            leave();
            break;
        case pg::Life::Live:
            at_message_ = version.written_before(snapshot_);
            saw_newer_ |= !at_message_;
            if (!at_message_ || ordinal_ != only_.value_or(ordinal_))
                leave();
            break;
        }
    }
    return at_message_;
}

bool LaneReader::try_claim()
{
    if (scan().remove(LockWaitSkip))
        return true;
    leave();
    return false;
}

void LaneReader::consume()
{
    finding_.took = true;
    stopped_ = only_.has_value();
    at_message_ = !stopped_ && ordinal_ < scan().row().last;
    if (ordinal_ < scan().row().last)
        ordinal_++;
    else if (is_ordered() && !scan().remove())
        elog(ERROR, "message " INT64_FORMAT " was removed without its group lock", ordinal_);
}

void LaneReader::leave()
{
    note_left();
    at_message_ = false;
    stopped_ = is_ordered();
}

Finding LaneReader::finish()
{
    if (at_message_)
        note_left();
    if (scan_ && in_last_lane()) {
        const Ordinal last = scan_->row().last;
        finding_.horizon =
            last + std::min(last - first_met_ + 1, (no_ordinal - last) / look_ahead) * look_ahead;
    }
    end_scan();

    if (only_)
        finding_.oldest = *only_;
    else if (kind_ >= LaneKind::Requeued)
        finding_.mark = lowest_left_;
    return finding_;
}

} // namespace broker
