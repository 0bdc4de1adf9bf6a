/*
 * lane_run.cpp: when to begin a run, and when to give up.
 */
#include "conversation/lane_run.h"

namespace broker {

namespace {

/* A scan tests every entry of its page that is in range, so it is begun only on good evidence. */
constexpr int evidence = 4;
constexpr int64 widest = 128;

/* To step over more rows than this would cost more than to descend the index again. */
constexpr int longest_stride = 16;
constexpr int most_setbacks = 4;

} // namespace

bool LaneRun::covers(const Visit &visit)
{
    const int64 gap = static_cast<int64>(visit.lane) - static_cast<int64>(std::exchange(lane_, visit.lane));
    const bool follows = std::exchange(band_, visit.band) == visit.band && gap > 0;
    in_order_ = follows ? in_order_ + 1 : 0;

    /* One wide gap is mostly the lanes that another reader has taken. */
    const int64 usual_gap = std::min(gap, std::exchange(last_gap_, gap));

    /* A scan may have missed what was published after it began, and must not let that hint go. */
    if (scan_ && (!follows || lane_ > last_lane_ || visit.generation > began_at_))
        end();

    if (!scan_ && in_order_ >= evidence && setbacks_ < most_setbacks) {
        const auto first = static_cast<int64>(lane_);
        const int64 lanes = std::min(int64{4} * in_order_, widest);
        last_lane_ = Lane{first + lanes * std::min(usual_gap, (PG_INT64_MAX - first) / lanes)};
        began_at_ = visit.time;
        scan_.emplace(queue_, band_, lane_, last_lane_);
    }
    return scan_.has_value();
}

bool LaneRun::step()
{
    is_exhausted_ = is_exhausted_ || !scan_->next();
    return !is_exhausted_;
}

bool LaneRun::enter(const Visit &visit, Ordinal cursor)
{
    if (!covers(visit))
        return false;

    if (is_ahead_)
        scan_->examine_again();
    for (int stride = 0; stride < longest_stride; stride++) {
        is_ahead_ = is_ahead_ || step();
        if (!is_ahead_ || std::pair(scan_->row().lane, scan_->row().last) >= std::pair(lane_, cursor))
            return true;
        is_ahead_ = false;
    }
    setbacks_++;
    end();
    return false;
}

bool LaneRun::next()
{
    if (!is_ahead_ && !step())
        return false;
    is_ahead_ = scan_->row().lane != lane_;
    return !is_ahead_;
}

void LaneRun::end()
{
    if (scan_)
        scan_->end();
    scan_.reset();
    is_ahead_ = is_exhausted_ = false;
}

} // namespace broker
