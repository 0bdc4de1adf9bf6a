/*
 * positions.h: finding the current version of a row that is read again and again.
 *
 * An index leads to the oldest version that any snapshot keeps, and the way from there gets longer with
 * every update. So each backend remembers where it last saw a row, and follows on from there. For a row
 * that it has not seen, it starts from where another backend has. A position may hold anything by now, but a
 * current version with the right key is the row, however it was found.
 */
#pragma once

#include "pg/table.h"
#include "storage/places.h"

namespace broker {

template <typename Row>
class RowFinder {
public:
    constexpr explicit RowFinder(pg::Table &table) : table_(table) {}

    /*
     * `hash` is the row's hash(), `matches` recognizes it, and `keys` makes the conditions for the primary
     * key. Returns the current version, or else one that is Arriving or RemovedByMe, or else one that is
     * Gone.
     */
    template <typename Matches, typename MakeKeys>
    pg::Version find(uint64 hash, Row &row, const Matches &matches, const MakeKeys &keys)
    {
        const uint64 tag = tag_of(hash);
        Position *own = lookup(tag);
        if (const std::optional<ItemPointerData> start = own ? own->tid : shared_place(tag)) {
            const std::optional<pg::Version> version = follow_nearby(*start, row, matches);
            if (version && pg::is_current(version->life) && matches(row)) {
                if (own == nullptr && !is_on_same_page(*start, version->tid))
                    share_place(tag, version->tid);
                remember(tag, version->tid);
                return *version;
            }
        }

        /*
         * A scan can miss the newest version, if an update commits while it runs. It cannot miss the one that
         * was current when it began, and that leads to the newest.
         */
        pg::Version best;
        pg::Scan scan(table_, 0, keys());
        for (Row candidate; scan.next();) {
            std::optional<pg::Version> version = scan.version();
            candidate = scan.prefix<Row>();
            if (version->life != pg::Life::Live)
                version = follow(version->tid, candidate);
            if (!version || !matches(candidate))
                continue;
            if (version->life > best.life) {
                best = *version;
                row = candidate;
            }

            /* Unless keys are used again, a row has one line of versions, and we are at its end. */
            if (pg::is_current(best.life) || (!Row::keys_are_reused && version->life != pg::Life::Arriving))
                break;
        }
        scan.end();

        if (pg::is_current(best.life)) {
            share_neighbours(ItemPointerGetBlockNumber(&best.tid));
            share_place(tag, best.tid);
            remember(tag, best.tid);
        }
        return best;
    }

    /* Of a version that this transaction has written. Others cannot start from an update before it commits.
     */
    void remember(const Row &row, ItemPointerData tid) { remember(tag_of(row.hash()), tid); }
    void remember_new(const Row &row, ItemPointerData tid) { share_place(tag_of(row.hash()), tid); }

private:
    static constexpr size_t ways = 4;

    struct Position {
        uint64 tag;
        ItemPointerData tid;
    };
    using Set = std::array<Position, ways>;

    /* Never 0, which marks a position that is unused. */
    static uint64 tag_of(uint64 hash)
    {
        return scatter(hash + (uint64{MyDatabaseId} << 40)) | uint64{1} << 63;
    }
    static bool is_on_same_page(ItemPointerData a, ItemPointerData b)
    {
        return ItemPointerGetBlockNumber(&a) == ItemPointerGetBlockNumber(&b);
    }

    static Set &set_of(uint64 tag) { return sets_[tag % sets_.size()]; }

    static Position *lookup(uint64 tag)
    {
        for (Position &position : set_of(tag))
            if (position.tag == tag)
                return &position;
        return nullptr;
    }

    void remember(uint64 tag, ItemPointerData tid)
    {
        Position *position = lookup(tag);
        if (position == nullptr)
            position = &set_of(tag)[next_victim_++ % ways];
        *position = {tag, tid};
    }

    /* Rows that were made one after another are mostly read so. Two finds on one page, or on one and the
     * next, are the sign. */
    void share_neighbours(BlockNumber block)
    {
        if (block - std::exchange(last_block_, block) > 1)
            return;
        table_.for_each_on_page(block, [&](ItemPointerData tid, const void *row) {
            share_place(tag_of(static_cast<const Row *>(row)->hash()), tid);
        });
    }

    std::optional<pg::Version> follow(ItemPointerData tid, Row &row)
    {
        return table_.follow(tid, std::as_writable_bytes(std::span(&row, 1)));
    }

    /* If others have updated the row and pruned what we saw, it has mostly stayed on its page. */
    template <typename Matches>
    std::optional<pg::Version> follow_nearby(ItemPointerData tid, Row &row, const Matches &matches)
    {
        if (const std::optional<pg::Version> version = follow(tid, row); version && matches(row))
            return version;
        table_.for_each_on_page(ItemPointerGetBlockNumber(&tid), [&](ItemPointerData at, const void *found) {
            if (matches(*static_cast<const Row *>(found)))
                tid = at;
        });
        return follow(tid, row);
    }

    static inline std::array<Set, 4096> sets_{};
    pg::Table &table_;
    size_t next_victim_ = 0;
    BlockNumber last_block_ = InvalidBlockNumber; /* of the last row that was found through the index */
};

} // namespace broker
