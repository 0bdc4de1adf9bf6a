/*
 * next_lanes.cpp: at a cost that follows the lanes found, however many rows each has.
 */
#include "storage/next_lanes.h"

namespace broker {

namespace {

/* To step over more of a lane's rows than this would cost more than to descend the index again. */
constexpr int longest_stride = 4;

} // namespace

void NextLanes::scan(QueueId queue, Band band, int64 from, int64 up_to, size_t wanted)
{
    MessageScan scan(queue, band, Lane{from}, Lane{up_to});
    for (int stride = 0; count_ < wanted && stride < longest_stride && scan.next();) {
        const MessageRow &row = scan.row();
        const Lane lane = hinted_lane(row.lane);
        if (count_ > 0 && lane == lanes_[count_ - 1].lane)
            stride++;
        else if (scan.version().life != pg::Life::Gone) {
            lanes_[count_++] = {lane, row.first(), kind_of(row.lane) == LaneKind::Inbox};
            stride = 0;
        }
    }
    scan.end();
}

/* A scan tests every entry of its page that is in range, so the first try goes by the usual gap between
 * lanes. */
void NextLanes::find(QueueId queue, Band band, Lane passed, size_t wanted)
{
    static int64 usual_gap = 0;
    wanted = std::min(wanted, lanes_.size());
    const auto after = static_cast<int64>(passed);
    const auto gaps = static_cast<int64>(wanted) + 3;
    const int64 near = passed == Lane::None
                           ? PG_INT64_MAX
                           : after + gaps * std::min(usual_gap, (PG_INT64_MAX - after) / gaps);

    count_ = 0;
    scan(queue, band, after + 1, near, wanted);
    if (count_ == 0 && near < PG_INT64_MAX)
        scan(queue, band, near + 1, PG_INT64_MAX, wanted);
    if (count_ > 0 && passed != Lane::None) {
        const int64 gap = (static_cast<int64>(found().back().lane) - after) / static_cast<int64>(count_);
        usual_gap = gap < usual_gap / 64 ? gap : usual_gap / 2 + gap / 2;
    }
}

} // namespace broker
