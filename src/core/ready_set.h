/*
 * ready_set.h: which lanes may hold messages, per queue and priority, oldest first.
 *
 * The set holds hints and has a fixed size. A band of a queue is *complete* while every lane that has a
 * committed message has a hint. When a hint does not fit, the band becomes incomplete, and readers walk its
 * index range (the sweep) until one whole cycle has found room for every lane.
 *
 * A reader works in three steps. It visits a lane, which copies the hint; it reads the rows, with no lock on
 * the set; and it settles the visit with what it found. Two rules make that safe, given that a lane is always
 * published after its rows are written:
 *
 * - A hint goes only if the reader found no row, not even an uncommitted one, and the hint's generation has
 *   not changed since the visit.
 * - The mark, below which a lane without a cursor has no rows, rises only as far as the first row found, and
 *   never above anything published since the hint's epoch began. Moving it begins a new epoch, so of several
 *   readers only the first to finish moves it.
 *
 * A reader passes over the rows that it has deleted itself, and so publishes the lane again if it rolls back.
 * Its group lock is gone a moment before it can do that. To keep others from reading an ordered lane by too
 * high a mark in that moment, the hint names the lock's holder, and stays until the holder releases it.
 *
 * The caller serializes all calls.
 */
#pragma once

#include <cstddef>
#include <optional>

#include "core/ids.h"

namespace broker {

/* A process. Zero is nobody. */
enum class Holder : int32_t {
};

struct QueueHints;

struct Hint {
    QueueHints *queue;
    Lane lane;
    Hint *previous; /* in its band */
    Hint *next;
    Hint *next_in_bucket;
    int64_t position; /* rises along the band */
    Ordinal oldest;
    Ordinal mark;
    Ordinal lowest_published; /* in this epoch */
    Ordinal horizon;
    uint64_t generation;
    uint64_t epoch;
    Holder holder;
    Band band;
    bool drained;         /* by its holder, and not published since */
    uint8_t right_of_way; /* how many more readers give way to the one that is visiting it */
};

constexpr Lane beyond_all_lanes{std::numeric_limits<int64_t>::max()};

/* How far a band's sweep has come. */
struct Sweep {
    uint64_t cycle = 0;
    Lane passed = Lane::None;
    uint64_t read_at = 0;                /* in a reader's copy: as Visit::time */
    Lane first_young = beyond_all_lanes; /* endpoints from here on were made during the cycle */
};

/* What the sweep has seen of a lane. */
struct FoundLane {
    Lane lane; /* as it is hinted */
    Ordinal oldest;
    bool only_inbox; /* of an endpoint's lanes */
};

struct BandHints {
    Hint *first = nullptr;
    Hint *last = nullptr;
    uint32_t count = 0;
    bool complete = false;
    bool overflowed = false; /* in this cycle */
    Sweep sweep;
};

struct QueueHints {
    std::array<BandHints, ready_band_count> bands;
    uint32_t count = 0;
    uint32_t held = 0;
    int incomplete_bands = ready_band_count;
    uint64_t mark_lost_at = 0; /* when it last failed to keep a publication's mark */

    BandHints &operator[](Band band) { return bands[static_cast<size_t>(band)]; }
    [[nodiscard]] bool may_have_messages() const { return count > 0 || incomplete_bands > 0; }
    [[nodiscard]] bool may_have_free_messages() const { return count > held || incomplete_bands > 0; }
};

struct Publication {
    Lane lane;
    Ordinal oldest; /* of the rows published */
    Ordinal mark;   /* the lowest of them that is in a lane without a cursor, or no_ordinal */
    Band band;
    bool urgent; /* goes before the band's other lanes */
};

struct Visit {
    Lane lane;
    Band band;
    Ordinal oldest = 0;
    Ordinal mark = 0;
    Ordinal horizon = no_ordinal;
    uint64_t generation = 0; /* 0 if the lane has no hint */
    uint64_t epoch = 0;
    uint64_t time = 0;        /* whatever is published later gets a higher generation */
    bool known_empty = false; /* or paused */
    bool held_by_another = false;
};

struct Finding {
    Ordinal oldest = no_ordinal;  /* of the rows left; no_ordinal if there is none, or the lane is paused */
    std::optional<Ordinal> mark;  /* the same for the lanes without a cursor, if all of them were read */
    Ordinal horizon = no_ordinal; /* a guess at how far the next reader needs to look */
    bool took = false;
    bool locked = false;             /* the reader holds the lane's group until it calls release() */
    bool passed_own_removal = false; /* in an ordered lane */
};

/* A reader's place in a band. It stays meaningful when the hint there goes. */
struct Place {
    Hint *hint = nullptr;
    int64_t position = std::numeric_limits<int64_t>::min();
    bool gives_way = false;
    bool gave_way = false;
    int visited = 0;
    int64_t reserved_to = std::numeric_limits<int64_t>::min(); /* its right of way ends here */
};

class ReadySet {
public:
    static size_t memory_for(uint32_t capacity);
    ReadySet(void *memory, uint32_t capacity);

    /* Drops all hints of a queue, or prepares a new one. */
    void forget(QueueHints &queue);

    /* Drops them to make room. A sweep goes on from where it is, or its last lanes might starve. */
    void evict(QueueHints &queue);

    void publish(QueueHints &queue, const Publication &publication);
    void send_to_back(QueueHints &queue, Lane lane);

    /* For a caller that wrote to more lanes of the band than it could list. */
    void publish_all(QueueHints &queue, Band band);

    /*
     * The next lane after `place` that is neither held by another nor drained. A reader that gives way leaves
     * the lanes that others are visiting until it has tried the rest, since only one can have the group.
     */
    std::optional<Visit> next(QueueHints &queue, Band band, Holder reader, Place &place) const;

    /* Gives up the right of way to the lanes that next() has reserved and not yet handed out. */
    static void leave(QueueHints &queue, Band band, const Place &place);

    Visit visit(QueueHints &queue, Band band, Lane lane, Holder reader);
    void settle(QueueHints &queue, const Visit &visit, const Finding &finding, Holder reader);

    /* After a rollback, publish the lane first. */
    void release(QueueHints &queue, Lane lane, Holder reader);

    [[nodiscard]] Sweep sweep_of(QueueHints &queue, Band band) const;

    /* Gives a hint to a lane that the caller found after it read `from`. False if there is no room. */
    bool adopt(QueueHints &queue, Band band, const Sweep &from, const FoundLane &found);

    /*
     * The caller read `from.cycle`, then adopted every lane after `from.passed` up to `to`, or to the band's
     * end if that is Lane::None. The cycle keeps the lowest `first_young` that it is told.
     */
    void advance_sweep(QueueHints &queue, Band band, const Sweep &from, Lane to);

    [[nodiscard]] uint32_t free_count() const { return free_count_; }

private:
    [[nodiscard]] Visit visit_of(const Hint &hint, Holder reader) const;
    Hint **bucket_of(const QueueHints &queue, Lane lane);
    Hint *find(const QueueHints &queue, Lane lane);
    Hint *add(QueueHints &queue, Band band, Lane lane, Ordinal oldest);
    void remove(Hint &hint);
    void link(Hint &hint, bool at_front);
    static void unlink(Hint &hint);
    void begin_cycle(BandHints &band);
    void overflow(QueueHints &queue, Band band);
    void refresh(Hint &hint, Ordinal mark);

    Hint *hints_;
    Hint **buckets_;
    Hint *free_ = nullptr;
    uint32_t capacity_;
    uint32_t ever_used_ = 0; /* the pages of the rest stay untouched */
    uint32_t free_count_;
    uint64_t clock_ = 0; /* for generations, epochs, cycles and positions, so that none comes twice */
};

} // namespace broker
