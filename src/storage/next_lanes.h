/*
 * next_lanes.h: the lanes of a band that have rows, a few at a time and in index order.
 */
#pragma once

#include "core/ready_set.h"
#include "storage/messages.h"

namespace broker {

/* Rows that this transaction has deleted count, as they come back if it rolls back. */
class NextLanes {
public:
    /* May stop short of `wanted`, but leaves none out, and finds none only if there is none. */
    void find(QueueId queue, Band band, Lane passed, size_t wanted);

    [[nodiscard]] std::span<const FoundLane> found() const { return std::span(lanes_).first(count_); }

private:
    void scan(QueueId queue, Band band, int64 from, int64 up_to, size_t wanted);

    std::array<FoundLane, 64> lanes_;
    size_t count_ = 0;
};

} // namespace broker
