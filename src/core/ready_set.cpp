/*
 * ready_set.cpp: a pool of hints, each on its band's list and in one hash table.
 */
#include <algorithm>
#include <utility>

#include "core/ready_set.h"

namespace broker {

namespace {

/*
 * A visit that ends in an error is never settled, so its right of way must run out. Until then it keeps a
 * lane that fails every reader out of the way of the others.
 */
constexpr uint8_t most_giving_way = 32;
constexpr int longest_stretch = 32;

bool is_held_by_another(const Hint &hint, Holder reader)
{
    return hint.holder != Holder{} && hint.holder != reader;
}

/* A reader that goes through many lanes gets a stretch of them, so that it has their pages to itself. */
void reserve(Hint *hint, Place &place)
{
    int count = std::clamp(place.visited, 1, longest_stretch);
    for (; count > 0 && hint != nullptr && hint->right_of_way == 0; count--, hint = hint->next) {
        /* Posts without a key have no group, so their lane has room for all. */
        if (kind_of(hint->lane) != LaneKind::Posts && hint->holder == Holder{})
            hint->right_of_way = most_giving_way;
        place.reserved_to = hint->position;
    }
}

void set_holder(Hint &hint, Holder holder)
{
    hint.queue->held += static_cast<int>(holder != Holder{}) - static_cast<int>(hint.holder != Holder{});
    hint.holder = holder;
}

} // namespace

size_t ReadySet::memory_for(uint32_t capacity)
{
    return capacity * (sizeof(Hint) + sizeof(void *));
}

ReadySet::ReadySet(void *memory, uint32_t capacity)
    : hints_(static_cast<Hint *>(memory)), buckets_(reinterpret_cast<Hint **>(hints_ + capacity)),
      capacity_(capacity), free_count_(capacity)
{
    std::fill_n(buckets_, capacity, nullptr);
}

Hint **ReadySet::bucket_of(const QueueHints &queue, Lane lane)
{
    const auto hash =
        static_cast<uint32_t>(scatter(static_cast<uint64_t>(lane) ^ reinterpret_cast<uintptr_t>(&queue)));
    return &buckets_[uint64_t{hash} * capacity_ >> 32];
}

Hint *ReadySet::find(const QueueHints &queue, Lane lane)
{
    Hint *hint = *bucket_of(queue, lane);
    while (hint != nullptr && (hint->lane != lane || hint->queue != &queue))
        hint = hint->next_in_bucket;
    return hint;
}

void ReadySet::link(Hint &hint, bool at_front)
{
    BandHints &band = (*hint.queue)[hint.band];
    const auto stamp = static_cast<int64_t>(++clock_);
    hint.position = at_front ? -stamp : stamp;
    hint.previous = at_front ? nullptr : band.last;
    hint.next = at_front ? band.first : nullptr;
    (hint.previous != nullptr ? hint.previous->next : band.first) = &hint;
    (hint.next != nullptr ? hint.next->previous : band.last) = &hint;
}

void ReadySet::unlink(Hint &hint)
{
    BandHints &band = (*hint.queue)[hint.band];
    (hint.previous != nullptr ? hint.previous->next : band.first) = hint.next;
    (hint.next != nullptr ? hint.next->previous : band.last) = hint.previous;
    hint.position = 0;
}

/* A band may have three times the hints that are left for the others, so one backlog cannot take all. */
Hint *ReadySet::add(QueueHints &queue, Band band, Lane lane, Ordinal oldest)
{
    if (queue[band].count / 3 >= free_count_) {
        overflow(queue, band);
        return nullptr;
    }

    Hint *hint = free_ != nullptr ? std::exchange(free_, free_->next) : &hints_[ever_used_++];
    free_count_--;
    queue[band].count++;
    queue.count++;

    Hint **bucket = bucket_of(queue, lane);
    *hint = {};
    hint->queue = &queue;
    hint->lane = lane;
    hint->band = band;
    hint->oldest = oldest;
    hint->mark = queue[band].complete ? no_ordinal : 0;
    hint->lowest_published = hint->horizon = no_ordinal;
    hint->generation = hint->epoch = ++clock_;
    hint->next_in_bucket = *bucket;
    *bucket = hint;
    link(*hint, false);
    return hint;
}

void ReadySet::remove(Hint &hint)
{
    Hint **from = bucket_of(*hint.queue, hint.lane);
    while (*from != &hint)
        from = &(*from)->next_in_bucket;
    *from = hint.next_in_bucket;

    set_holder(hint, Holder{});
    unlink(hint);
    (*hint.queue)[hint.band].count--;
    hint.queue->count--;
    hint.next = free_;
    free_ = &hint;
    free_count_++;
}

void ReadySet::begin_cycle(BandHints &band)
{
    band.sweep = {++clock_, Lane::None};
    band.overflowed = false;
}

void ReadySet::forget(QueueHints &queue)
{
    for (BandHints &band : queue.bands) {
        while (band.first != nullptr)
            remove(*band.first);
        band.complete = false;
        begin_cycle(band);
    }
    queue.mark_lost_at = ++clock_;
    queue.incomplete_bands = ready_band_count;
}

void ReadySet::evict(QueueHints &queue)
{
    for (BandHints &band : queue.bands) {
        if (band.first == nullptr)
            continue;
        overflow(queue, band.first->band);
        queue.mark_lost_at = ++clock_;
        while (band.first != nullptr)
            remove(*band.first);
    }
}

void ReadySet::overflow(QueueHints &queue, Band band)
{
    BandHints &hints = queue[band];
    if (!hints.complete) {
        hints.overflowed = true;
        return;
    }
    hints.complete = false;
    queue.incomplete_bands++;
    begin_cycle(hints);
}

void ReadySet::refresh(Hint &hint, Ordinal mark)
{
    hint.mark = std::min(hint.mark, mark);
    hint.lowest_published = std::min(hint.lowest_published, mark);
    hint.generation = ++clock_;
    hint.drained = false;
}

void ReadySet::publish(QueueHints &queue, const Publication &publication)
{
    Hint *hint = find(queue, publication.lane);
    if (hint == nullptr)
        hint = add(queue, publication.band, publication.lane, publication.oldest);
    if (hint == nullptr) {
        if (publication.mark != no_ordinal)
            queue.mark_lost_at = ++clock_;
        return;
    }

    if (publication.urgent || hint->drained) {
        unlink(*hint);
        link(*hint, publication.urgent);
    }
    hint->oldest = std::min(hint->oldest, publication.oldest);
    refresh(*hint, publication.mark);
}

void ReadySet::send_to_back(QueueHints &queue, Lane lane)
{
    if (Hint *hint = find(queue, lane)) {
        unlink(*hint);
        link(*hint, false);
    }
}

void ReadySet::publish_all(QueueHints &queue, Band band)
{
    overflow(queue, band);
    queue.mark_lost_at = ++clock_;
    for (Hint *hint = queue[band].first; hint != nullptr; hint = hint->next)
        refresh(*hint, 0);
}

Visit ReadySet::visit_of(const Hint &hint, Holder reader) const
{
    return {.lane = hint.lane,
            .band = hint.band,
            .oldest = hint.oldest,
            .mark = hint.mark,
            .horizon = hint.horizon,
            .generation = hint.generation,
            .epoch = hint.epoch,
            .time = clock_,
            .known_empty = hint.drained,
            .held_by_another = is_held_by_another(hint, reader)};
}

std::optional<Visit> ReadySet::next(QueueHints &queue, Band band, Holder reader, Place &place) const
{
    const bool still_there = place.hint != nullptr && place.hint->position == place.position;
    if (still_there && place.gives_way)
        place.hint->right_of_way = 0;

    for (Hint *hint = still_there ? place.hint->next : queue[band].first; hint != nullptr;
         hint = hint->next) {
        if (hint->position <= place.position || hint->drained || is_held_by_another(*hint, reader))
            continue;
        if (place.gives_way && hint->right_of_way > 0 && hint->position > place.reserved_to) {
            hint->right_of_way--;
            place.gave_way = true;
            continue;
        }

        if (place.gives_way && hint->position > place.reserved_to)
            reserve(hint, place);
        place.visited++;
        place.hint = hint;
        place.position = hint->position;
        return visit_of(*hint, reader);
    }

    if (!place.gave_way)
        return std::nullopt;
    place = {};
    return next(queue, band, reader, place);
}

void ReadySet::leave(QueueHints &queue, Band band, const Place &place)
{
    if (place.reserved_to <= place.position)
        return;
    for (Hint *hint = queue[band].first; hint != nullptr && hint->position <= place.reserved_to;
         hint = hint->next)
        if (hint->position > place.position)
            hint->right_of_way = 0;
}

Visit ReadySet::visit(QueueHints &queue, Band band, Lane lane, Holder reader)
{
    const Hint *hint = find(queue, lane);
    return hint != nullptr
               ? visit_of(*hint, reader)
               : Visit{.lane = lane, .band = band, .time = clock_, .known_empty = queue[band].complete};
}

void ReadySet::settle(QueueHints &queue, const Visit &visit, const Finding &finding, Holder reader)
{
    Hint *hint = find(queue, visit.lane);
    if (hint == nullptr)
        return;

    hint->right_of_way = 0;
    if (finding.locked)
        set_holder(*hint, reader);
    if (hint->holder != reader && (hint->holder != Holder{} || finding.passed_own_removal))
        return;

    if (finding.oldest == no_ordinal && hint->generation == visit.generation) {
        if (hint->holder == Holder{}) {
            remove(*hint);
            return;
        }
        hint->drained = true;
    }

    if (finding.mark && hint->epoch == visit.epoch) {
        hint->mark = std::min(*finding.mark, hint->lowest_published);
        hint->lowest_published = no_ordinal;
        hint->epoch = ++clock_;
    }

    /* A lane keeps its turn only while its messages are older than those of the lane behind it. */
    if (finding.took || hint->drained) {
        hint->oldest = finding.oldest;
        hint->horizon = finding.horizon;
        if (hint->next != nullptr && (hint->oldest > hint->next->oldest || hint->drained)) {
            unlink(*hint);
            link(*hint, false);
        }
    }
}

void ReadySet::release(QueueHints &queue, Lane lane, Holder reader)
{
    Hint *hint = find(queue, lane);
    if (hint == nullptr || hint->holder != reader)
        return;
    if (hint->drained)
        remove(*hint);
    else
        set_holder(*hint, Holder{});
}

Sweep ReadySet::sweep_of(QueueHints &queue, Band band) const
{
    Sweep sweep = queue[band].sweep;
    sweep.read_at = clock_;
    return sweep;
}

bool ReadySet::adopt(QueueHints &queue, Band band, const Sweep &from, const FoundLane &found)
{
    if (find(queue, found.lane) != nullptr)
        return true;

    /* A notice that came after the sweep had looked would have made a hint, unless its mark was lost. */
    Hint *hint = add(queue, band, found.lane, found.oldest);
    if (hint != nullptr)
        hint->mark = found.only_inbox && queue.mark_lost_at <= from.read_at ? no_ordinal : 0;
    return hint != nullptr;
}

void ReadySet::advance_sweep(QueueHints &queue, Band band, const Sweep &from, Lane to)
{
    BandHints &hints = queue[band];
    if (hints.complete || from.cycle != hints.sweep.cycle || from.passed > hints.sweep.passed)
        return;

    if (to != Lane::None) {
        hints.sweep.passed = std::max(hints.sweep.passed, to);
        hints.sweep.first_young = std::min(hints.sweep.first_young, from.first_young);
        return;
    }
    hints.complete = !hints.overflowed;
    queue.incomplete_bands -= static_cast<int>(hints.complete);
    begin_cycle(hints);
}

} // namespace broker
