/*
 * search.cpp: by the hints where a band is complete, and otherwise by the sweep.
 *
 * The sweep is the one way back from lost hints. Readers share its position, and each goes on from there only
 * as far as it needs to, giving every lane that it passes a hint. So while a band is incomplete its lanes are
 * served in index order, round and round, and none starves. A reader that finds nothing goes all the way
 * round.
 *
 * A lane that the position passes has had its turn. So a reader that only looks moves it no further than to
 * the lane that it finds, and one that wants a group's members, and ignores the rest, goes on alone.
 *
 * New endpoints lie beyond all older ones. If the sweep served each of them, it would never get round while
 * dialogs begin as fast as they are read. So it hurries past those that were made during its cycle.
 */
#include "conversation/search.h"
#include "core/post_lanes.h"
#include "pg/vector.h"
#include "storage/counter.h"
#include "storage/groups.h"
#include "storage/next_lanes.h"

namespace broker {

namespace {

/* A band with no more lanes than this is completed at once, so that it is served oldest first. */
constexpr int few_lanes = 64;

/* A look hurries past a few lanes for each group that it may take, counting no more groups than this. */
constexpr int64 most_hurrying_groups = 16;

bool complete_small_band(HintWalk &walk, Band band, Sweep start)
{
    NextLanes lanes;
    Lane passed = Lane::None;
    for (size_t seen = 0; seen <= few_lanes; seen += lanes.found().size()) {
        lanes.find(walk.queue(), band, passed, few_lanes);
        if (lanes.found().empty())
            return !walk.advance_sweep(band, start, Lane::None);
        if (!walk.adopt(band, start, lanes.found()))
            break;
        passed = lanes.found().back().lane;
    }
    return false;
}

/* Their turn comes with their hints, or in the next cycle. False if the band has become complete. */
bool pass_young_lanes(HintWalk &walk, Band band, Sweep &here, int64 groups)
{
    if (here.first_young == beyond_all_lanes)
        if (const std::optional<int64> next = peek_number())
            here.first_young = lane_of(EndpointId{*next}, LaneKind::Timers);

    NextLanes lanes;
    for (int64 left = few_lanes * std::min(groups, most_hurrying_groups); left > 0;) {
        if (here.passed < here.first_young || is_post_lane(here.passed))
            break;
        lanes.find(walk.queue(), band, here.passed, few_lanes);
        const std::span<const FoundLane> young{
            lanes.found().begin(), std::ranges::find_if(lanes.found(), is_post_lane, &FoundLane::lane)};
        if (young.empty())
            break;
        walk.adopt(band, here, young);
        if (!walk.advance_sweep(band, here, young.back().lane))
            return false;
        left -= std::ssize(young);
    }
    return true;
}

/* What the sweep has seen may stand in for a mark, unless the lane has been published since it looked. */
Visit visit_of(HintWalk &walk, Band band, const Sweep &from, const FoundLane &found)
{
    Visit visit = walk.visit(band, found.lane);
    if (visit.generation <= from.read_at && found.only_inbox)
        visit.mark = no_ordinal;
    return visit;
}

/* Returns whether to go on. */
using LaneVisitor = Callback<bool(const Visit &)>;

/*
 * False if the visitor has had enough. Otherwise the walk moves to the next band, unless this one has become
 * complete: then its hints lead to the lanes that were not visited.
 */
bool sweep(HintWalk &walk, Band band, Sweep start, int64 groups, LaneVisitor visit)
{
    if (start.passed == Lane::None && complete_small_band(walk, band, start))
        return true;
    if (!pass_young_lanes(walk, band, start, groups))
        return true;

    NextLanes lanes;
    bool wrapped = false;
    size_t wanted = 1;
    for (Sweep here = start; !wrapped || here.passed < start.passed;) {
        lanes.find(walk.queue(), band, here.passed, wanted);
        wanted = 2 * std::max<size_t>(lanes.found().size(), 1);
        walk.adopt(band, here, lanes.found());

        if (lanes.found().empty()) {
            if (!walk.advance_sweep(band, here, Lane::None))
                return true;
            if (std::exchange(wrapped, true))
                break;
        }

        /* What was read in one cycle does not count towards the next. */
        const Sweep from = here;
        for (const FoundLane &next : lanes.found()) {
            if (!walk.takes() && !visit(visit_of(walk, band, from, next)))
                return false;
            if (walk.purpose() == HintWalk::Purpose::FindMembers)
                here.passed = next.lane;
            else if (!walk.advance_sweep(band, here, next.lane))
                return true;
            if (walk.takes() && !visit(visit_of(walk, band, from, next)))
                return false;
            if (here.cycle != from.cycle || (wrapped && here.passed >= start.passed))
                break;
        }
    }
    walk.skip_band();
    return true;
}

/* Returns whether it got through all of them. The visitor takes from at most so many `groups`. */
bool for_each_ready_lane(HintWalk &walk, int64 groups, LaneVisitor visit)
{
    while (const std::optional<HintWalk::Stop> stop = walk.next())
        if (!(stop->visit ? visit(*stop->visit) : sweep(walk, stop->band, stop->sweep, groups, visit)))
            return false;
    return true;
}

/* The most urgent first, and of equals the oldest. False, with none visited, if there are over `most`. */
bool visit_members(Taker &taker, const Uuid &group, int64 most)
{
    pg::Vector<Visit> ready;
    for_each_member(taker.queue(), group, [&](const Endpoint &member) {
        const Visit visit = taker.walk().visit(member.row.band(), member.row.lane(LaneKind::Inbox));
        if (!visit.known_empty)
            ready.append(visit);
        return --most >= 0;
    });
    std::sort(ready.begin(), ready.end(), [](const Visit &a, const Visit &b) {
        return std::tie(a.band, a.oldest, a.lane) < std::tie(b.band, b.oldest, b.lane);
    });

    for (size_t i = 0; most >= 0 && i < ready.size() && !taker.is_full(); i++)
        taker.visit_member(ready[i], group);
    ready.release();
    return most >= 0;
}

/*
 * A group's ready lanes are among its members, and among the queue's ready lanes. Either list may be huge, so
 * both are tried with a growing allowance, and the cost follows the shorter.
 */
void search_members(Taker &taker, const Uuid &group)
{
    for (int64 allowance = few_lanes; !visit_members(taker, group, allowance); allowance *= 4) {
        if (group_is_held_by_another(taker.queue(), group))
            return;
        HintWalk walk(taker.queue(), HintWalk::Purpose::FindMembers);
        int64 left = allowance;
        const bool saw_all = for_each_ready_lane(walk, 1, [&](const Visit &visit) {
            taker.visit_member(visit, group);
            return --left > 0 && !taker.is_full();
        });
        if (saw_all || taker.is_full())
            return;
    }
}

} // namespace

void search_queue(Taker &taker)
{
    for_each_ready_lane(taker.walk(), taker.most_groups(), [&](const Visit &visit) {
        if (const std::optional<Uuid> group = taker.visit(visit))
            search_members(taker, *group);
        return !taker.is_done();
    });
}

void search_group(Taker &taker, const Uuid &group)
{
    const std::optional<PostGroup> posts = post_group_of(group);
    if (!posts) {
        search_members(taker, group);
        return;
    }
    if (posts->ordinal)
        taker.confine_to(*posts->ordinal);
    taker.visit(taker.walk().visit(post_band, posts->lane));
}

} // namespace broker
