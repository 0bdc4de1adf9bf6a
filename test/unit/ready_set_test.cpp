#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <vector>

#include "core/post_lanes.h"
#include "core/ready_set.h"

namespace broker {
namespace {

constexpr Band band = band_of(default_priority);
constexpr Holder me{1};
constexpr Holder other{2};

Lane lane(int64_t owner)
{
    return make_lane(owner, LaneKind::KeyedPosts);
}

struct Fixture {
    explicit Fixture(uint32_t capacity) : memory(ReadySet::memory_for(capacity)), set(memory.data(), capacity)
    {
        set.forget(queue);
        end_sweep();
    }

    void end_sweep() { set.advance_sweep(queue, band, queue[band].sweep, Lane::None); }
    void publish(int64_t owner, Ordinal ordinal)
    {
        set.publish(queue, {lane(owner), ordinal, ordinal, band, false});
    }
    Visit visit(int64_t owner, Holder reader = me) { return set.visit(queue, band, lane(owner), reader); }

    Visit next(Holder reader)
    {
        Place place{.gives_way = true};
        return set.next(queue, band, reader, place).value_or(Visit{});
    }

    std::vector<int64_t> order(Holder reader = me, bool gives_way = false)
    {
        std::vector<int64_t> owners;
        Place place{.gives_way = gives_way};
        while (const std::optional<Visit> next = set.next(queue, band, reader, place))
            owners.push_back(owner_of(next->lane));
        return owners;
    }

    std::vector<std::byte> memory;
    ReadySet set;
    QueueHints queue;
};

using Owners = std::vector<int64_t>;

TEST(ReadySet, ALaneKeepsItsTurnOnlyWhileItIsTheOldest)
{
    Fixture f(16);
    f.publish(1, 10);
    f.publish(2, 20);
    f.set.settle(f.queue, f.visit(1), {.oldest = 11, .mark = 11, .took = true}, me);
    EXPECT_EQ(f.order(), (Owners{1, 2}));
    f.set.settle(f.queue, f.visit(1), {.oldest = 30, .mark = 30, .took = true}, me);
    EXPECT_EQ(f.order(), (Owners{2, 1}));
    f.set.publish(f.queue, {lane(1), 11, 11, band, true});
    EXPECT_EQ(f.order(), (Owners{1, 2}));
}

TEST(ReadySet, AHintPublishedDuringAVisitSurvivesAnEmptyFinding)
{
    Fixture f(16);
    f.publish(1, 10);
    const Visit stale = f.visit(1);
    f.publish(1, 11);
    f.set.settle(f.queue, stale, {}, me);
    EXPECT_EQ(f.order(), Owners{1});
    f.set.settle(f.queue, f.visit(1), {}, me);
    EXPECT_EQ(f.order(), Owners{});
    EXPECT_EQ(f.set.free_count(), 16U);
}

TEST(ReadySet, AHeldLaneIsPassedOverAndGoesOnlyWhenReleased)
{
    Fixture f(16);
    f.publish(1, 10);
    f.set.settle(f.queue, f.visit(1), {.mark = no_ordinal, .took = true, .locked = true}, me);
    EXPECT_TRUE(f.visit(1, other).held_by_another);
    EXPECT_EQ(f.queue.count, 1U);
    f.publish(1, 11);
    EXPECT_EQ(f.order(other), Owners{});
    EXPECT_EQ(f.order(me), Owners{1});
    f.set.release(f.queue, lane(1), me);
    EXPECT_EQ(f.order(other), Owners{1});
}

TEST(ReadySet, ALaneThatAnotherIsVisitingComesLast)
{
    Fixture f(16);
    f.publish(1, 10);
    f.publish(2, 20);
    const Visit first = f.next(other);
    EXPECT_EQ(f.order(me, true), (Owners{2, 1, 2}));
    f.set.settle(f.queue, first, {.oldest = 10, .mark = 10}, other);
    EXPECT_EQ(f.order(me, true), (Owners{1, 2}));
}

TEST(ReadySet, AReaderOfManyLanesReservesAStretchUntilItLeaves)
{
    Fixture f(32);
    for (int owner = 1; owner <= 12; owner++)
        f.publish(owner, owner);
    Place place{.gives_way = true};
    for (int owner = 1; owner <= 5; owner++) {
        const Visit visit = f.set.next(f.queue, band, other, place).value_or(Visit{});
        EXPECT_EQ(owner_of(visit.lane), owner);
        f.set.settle(f.queue, visit, {.mark = no_ordinal, .took = true, .locked = true}, other);
    }
    EXPECT_EQ(owner_of(f.next(me).lane), 9);
    ReadySet::leave(f.queue, band, place);
    EXPECT_EQ(owner_of(f.next(me).lane), 6);
}

TEST(ReadySet, AVisitThatIsNeverSettledHoldsNobodyUpForLong)
{
    Fixture f(16);
    f.publish(1, 10);
    f.publish(2, 20);
    f.next(other);
    int passed_over = 0;
    for (Visit visit; passed_over < 100 && owner_of((visit = f.next(me)).lane) == 2; passed_over++)
        f.set.settle(f.queue, visit, {.oldest = 20, .mark = 20}, me);
    EXPECT_EQ(passed_over, 32);
}

TEST(ReadySet, OneBacklogLeavesRoomForOtherQueues)
{
    Fixture f(16);
    for (int owner = 1; owner <= 100; owner++)
        f.publish(owner, owner);
    EXPECT_FALSE(f.queue[band].complete);
    EXPECT_EQ(f.set.free_count(), 4U);
}

TEST(ReadySet, OnlyAWholeCycleWithoutOverflowCompletesABand)
{
    Fixture f(1);
    f.publish(1, 1);
    f.publish(2, 2);
    const Sweep first = f.queue[band].sweep;
    EXPECT_FALSE(f.set.adopt(f.queue, band, first, {lane(2), 2, false}));
    f.end_sweep();
    EXPECT_FALSE(f.queue[band].complete);

    f.set.advance_sweep(f.queue, band, first, Lane::None);
    EXPECT_FALSE(f.queue[band].complete) << "a sweep from an earlier cycle";
    f.set.advance_sweep(f.queue, band, {f.queue[band].sweep.cycle, lane(5)}, Lane::None);
    EXPECT_FALSE(f.queue[band].complete) << "a sweep that skipped the start";
    f.end_sweep();
    EXPECT_TRUE(f.queue[band].complete);
}

TEST(ReadySet, AnEvictionSpoilsTheCycleButKeepsTheSweepsPlace)
{
    Fixture f(1);
    f.publish(1, 1);
    f.publish(2, 2);
    f.set.advance_sweep(f.queue, band, f.queue[band].sweep, lane(1));
    f.set.evict(f.queue);
    EXPECT_EQ(f.set.free_count(), 1U);
    EXPECT_EQ(f.queue[band].sweep.passed, lane(1));
    f.end_sweep();
    EXPECT_FALSE(f.queue[band].complete);
}

TEST(ReadySet, ASweptInboxIsTakenToHaveNoNoticeUnlessOneMayHaveBeenLost)
{
    const Lane inbox = make_lane(9, LaneKind::Inbox);
    const auto mark_after = [&](const auto &meanwhile) {
        Fixture f(1);
        f.publish(1, 1);
        f.publish(2, 2);
        const Sweep from = f.set.sweep_of(f.queue, band);
        meanwhile(f);
        f.set.settle(f.queue, f.visit(1), {}, me);
        EXPECT_TRUE(f.set.adopt(f.queue, band, from, {inbox, 3, true}));
        return f.set.visit(f.queue, band, inbox, me).mark;
    };
    EXPECT_EQ(mark_after([&](Fixture &f) {
                  f.set.publish(f.queue, {inbox, 4, no_ordinal, band, false});
              }),
              no_ordinal);
    EXPECT_EQ(mark_after([&](Fixture &f) { f.set.publish(f.queue, {inbox, 4, 4, band, false}); }), 0);
    EXPECT_EQ(mark_after([](Fixture &f) { f.set.publish_all(f.queue, band); }), 0);
    EXPECT_EQ(mark_after([](Fixture &f) { f.set.forget(f.queue); }), 0);
}

/*
 * Writers insert and later publish; readers visit, later read and later settle; a sweeper walks; hints are
 * lost. However these interleave, a published row must be reachable: by a hint whose mark is not above it, or
 * because the band is incomplete.
 */
class Simulation {
public:
    explicit Simulation(unsigned seed) : random_(seed), f_(1 + seed % 12) {}

    void step()
    {
        const unsigned choice = random_() % 100;
        if (choice < 15)
            unpublished_.emplace_back(1 + random_() % 6, ++last_ordinal_, false);
        else if (choice < 45 && !unpublished_.empty())
            advance_writer();
        else if (choice < 88)
            advance_reader(readers_[random_() % readers_.size()]);
        else if (choice < 98)
            advance_sweeper();
        else if (choice < 99)
            f_.set.evict(f_.queue);
        else
            f_.set.forget(f_.queue);
    }

    bool every_row_is_reachable()
    {
        for (const auto &[owner, ordinal] : published_) {
            const Visit visit = f_.visit(owner);
            if (visit.known_empty || visit.mark > ordinal)
                return false;
        }
        return true;
    }

private:
    struct Reader {
        std::optional<Visit> visit;
        std::optional<Finding> finding;
    };

    void advance_writer()
    {
        const auto writer = unpublished_.begin() + static_cast<ptrdiff_t>(random_() % unpublished_.size());
        auto &[owner, ordinal, inserted] = *writer;
        if (!std::exchange(inserted, true)) {
            rows_.emplace(owner, ordinal);
            return;
        }
        f_.publish(owner, ordinal);
        published_.emplace(owner, ordinal);
        unpublished_.erase(writer);
    }

    void advance_reader(Reader &reader)
    {
        if (!reader.visit)
            reader.visit = f_.visit(static_cast<int64_t>(1 + random_() % 6));
        else if (!reader.finding) {
            const int64_t owner = owner_of(reader.visit->lane);
            auto row = rows_.lower_bound({owner, reader.visit->mark});
            const bool takes = row != rows_.end() && row->first == owner && published_.erase(*row) > 0;
            if (takes)
                row = rows_.erase(row);
            const Ordinal left = row != rows_.end() && row->first == owner ? row->second : no_ordinal;
            reader.finding = {.oldest = left, .mark = left, .took = takes};
        } else {
            f_.set.settle(f_.queue, *reader.visit, *reader.finding, me);
            reader = {};
        }
    }

    void advance_sweeper()
    {
        if (!sweep_) {
            sweep_ = f_.queue[band].sweep;
            const auto row = rows_.lower_bound({owner_of(sweep_->passed) + 1, 0});
            swept_to_ = row == rows_.end() ? Lane::None : lane(row->first);
            return;
        }
        if (swept_to_ != Lane::None)
            f_.set.adopt(f_.queue, band, *sweep_, {swept_to_, 0, false});
        f_.set.advance_sweep(f_.queue, band, *sweep_, swept_to_);
        sweep_.reset();
    }

    std::mt19937 random_;
    Fixture f_;
    Ordinal last_ordinal_ = 0;
    std::vector<std::tuple<int64_t, Ordinal, bool>> unpublished_;
    std::set<std::pair<int64_t, Ordinal>> rows_;
    std::set<std::pair<int64_t, Ordinal>> published_;
    std::array<Reader, 3> readers_;
    std::optional<Sweep> sweep_;
    Lane swept_to_ = Lane::None;
};

TEST(ReadySet, NoInterleavingStrandsARow)
{
    for (unsigned seed = 0; seed < 600; seed++) {
        Simulation simulation(seed);
        for (int step = 0; step < 1000; step++) {
            simulation.step();
            ASSERT_TRUE(simulation.every_row_is_reachable()) << "seed " << seed << ", step " << step;
        }
    }
}

TEST(Ids, AUuidKeepsItsSerialNumberAndSortsByIt)
{
    const std::array<int64_t, 6> serials{0, 1, 0xFFF, 0x1000, int64_t{1} << 40, (int64_t{1} << 60) - 1};
    for (size_t i = 0; i < serials.size(); i++) {
        EXPECT_EQ(serial_of(make_uuid(serials[i], ~uint64_t{0})), serials[i]);
        EXPECT_TRUE(i == 0 || make_uuid(serials[i - 1], ~uint64_t{0}).bytes < make_uuid(serials[i], 0).bytes);
    }
}

TEST(Ids, OnlyTheGroupIdOfAPostLeadsToALane)
{
    const Lane keyed = keyed_lane(ServiceId{7}, "customer 42");
    const Lane unkeyed = unkeyed_lane(ServiceId{std::numeric_limits<int32_t>::max()});
    const PostGroup none{Lane::None, std::nullopt};
    EXPECT_EQ(post_group_of(post_group_id(keyed, 99)).value_or(none).lane, keyed);
    EXPECT_EQ(post_group_of(post_group_id(unkeyed, 99)).value_or(none).lane, unkeyed);
    EXPECT_EQ(post_group_of(post_group_id(unkeyed, 99)).value_or(none).ordinal, 99);
    EXPECT_FALSE(post_group_of(make_uuid(99, post_group_tag | conversation_group_tag)));
    EXPECT_FALSE(post_group_of(Uuid{}));
}

} // namespace
} // namespace broker
