/*
 * hints.cpp: the ready set under its lock.
 */
#include "readiness/hints.h"
#include "readiness/shared.h"

namespace broker {

using namespace readiness;

namespace {

/* Outside the walk, which an error takes with it. */
struct Stretch {
    QueueId queue;
    Band band;
    Place place;
};

constinit std::optional<Stretch> reserved;

/* Needs the lock. */
void leave_stretch()
{
    if (QueueState *state = reserved ? find_state(reserved->queue) : nullptr)
        ReadySet::leave(state->hints, reserved->band, reserved->place);
    reserved.reset();
}

} // namespace

void abandon_walk()
{
    if (!reserved)
        return;
    lock();
    leave_stretch();
    unlock();
}

std::optional<HintWalk::Stop> HintWalk::next()
{
    std::optional<Stop> stop;

    lock();
    QueueState *state = enter_state(queue_);
    if (state != nullptr) {
        has_strikes_ = state->has_strikes;
        wakes_at_start_ = wakes_at_start_.value_or(state->wakes);
    }
    while (!stop && band_ < ready_band_count) {
        const auto band = static_cast<Band>(band_);
        if (state == nullptr)
            stop = Stop{band, std::nullopt, {}};
        else if (!state->hints[band].complete)
            stop = Stop{band, std::nullopt, shared->ready_set.sweep_of(state->hints, band)};
        else if (const auto visit = shared->ready_set.next(state->hints, band, this_process(), place_))
            stop = Stop{band, visit, {}};
        else
            skip_band();
    }
    if (takes() && stop && stop->visit)
        reserved = {queue_, stop->band, place_};
    else if (takes())
        leave_stretch();
    unlock();
    return stop;
}

void HintWalk::skip_band()
{
    band_++;
    place_ = {.gives_way = takes()};
}

Visit HintWalk::visit(Band band, Lane lane)
{
    Visit visit{.lane = lane, .band = band};
    lock(LW_SHARED);
    if (QueueState *state = find_state(queue_)) {
        has_strikes_ = state->has_strikes;
        visit = shared->ready_set.visit(state->hints, band, lane, this_process());
    }
    unlock();
    return visit;
}

void HintWalk::settle(const Visit &visit, const Finding &finding)
{
    lock();
    if (QueueState *state = find_state(queue_))
        shared->ready_set.settle(state->hints, visit, finding, this_process());
    unlock();
}

bool HintWalk::adopt(Band band, const Sweep &from, std::span<const FoundLane> lanes)
{
    bool adopted = false;
    lock();
    if (QueueState *state = find_state(queue_)) {
        make_room(*state);
        adopted = true;
        for (const FoundLane &found : lanes)
            adopted &= shared->ready_set.adopt(state->hints, band, from, found);
    }
    unlock();
    return adopted;
}

bool HintWalk::advance_sweep(Band band, Sweep &here, Lane to)
{
    const Sweep from = std::exchange(here, {});
    bool complete = false;
    lock();
    if (QueueState *state = find_state(queue_)) {
        shared->ready_set.advance_sweep(state->hints, band, from, to);
        complete = state->hints[band].complete;
        here = shared->ready_set.sweep_of(state->hints, band);
    }
    unlock();
    here.passed = to;
    return !complete;
}

void HintWalk::finish_with_messages() const
{
    lock();
    leave_stretch();
    if (QueueState *state = find_state(queue_)) {
        state->receives++;
        offer(*state);
    }
    unlock();
}

void HintWalk::finish_empty() const
{
    const TimestampTz now = GetCurrentTimestamp();
    lock();
    if (QueueState *state = find_state(queue_)) {
        if (wakes_at_start_ && *wakes_at_start_ <= state->wakes)
            state->wakes_settled = std::max(state->wakes_settled, *wakes_at_start_);
        state->last_empty = now;
        state->busy_since = 0;
    }
    unlock();
}

} // namespace broker
