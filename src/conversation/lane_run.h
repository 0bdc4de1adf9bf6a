/*
 * lane_run.h: one index scan for several inboxes, while a reader comes to them in index order.
 *
 * Lanes are numbered as their dialogs begin, so that is the usual order when each dialog carries one request.
 */
#pragma once

#include "core/ready_set.h"
#include "storage/messages.h"

namespace broker {

/* It lasts for one look at a queue, and must begin after the look's snapshot. */
class LaneRun {
public:
    explicit LaneRun(QueueId queue) : queue_(queue) {}

    /* Moves to just before the inbox's first unread row. False if the caller must scan the lane itself. */
    bool enter(const Visit &visit, Ordinal cursor);

    /* False at the end of the inbox that was entered. */
    bool next();

    [[nodiscard]] MessageScan &scan() { return *scan_; }
    void end();

private:
    bool covers(const Visit &visit);
    bool step();

    QueueId queue_;
    Band band_{};
    Lane lane_ = Lane::None; /* the last that was offered */
    int in_order_ = 0;       /* lanes in a row */
    int64 last_gap_ = 0;
    int setbacks_ = 0; /* scans that ended at too long a stride */

    std::optional<MessageScan> scan_;
    Lane last_lane_ = Lane::None; /* of the scan's range */
    uint64 began_at_ = 0;         /* by the ready set's clock */
    bool is_ahead_ = false;       /* the scan is at a row that next() has not returned */
    bool is_exhausted_ = false;
};

} // namespace broker
