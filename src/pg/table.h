/*
 * table.h: the broker's own tables, read and written without the executor.
 *
 * A table or index is locked on first use, until the transaction ends. Callers need an active snapshot, which
 * keeps the row versions that they meet from being pruned, but no snapshot decides what a scan returns: it
 * returns every version that somebody might still see, and says what has become of it. So a caller can tell a
 * row in progress from one that is absent, and a serializable transaction takes no predicate locks here.
 */
#pragma once

#include "pg/server.h"

extern "C" {
#include "access/genam.h"
#include "access/skey.h"
#include "executor/tuptable.h"
#include "nodes/lockoptions.h"
#include "utils/rel.h"
#include "utils/snapshot.h"
}

namespace broker::pg {

/* What has become of a row version, as of now. */
enum class Life : uint8_t {
    Gone,        /* its writer rolled back, or it was deleted or updated by a committed transaction */
    RemovedByMe, /* deleted or updated by this transaction */
    Arriving,    /* written by another transaction that is still open */
    Leaving,     /* being deleted or updated by another transaction that is still open */
    Live,
};

/* Whether the version is the one that the latest commits, and this transaction's own work, leave. */
constexpr bool is_current(Life life)
{
    return life == Life::Live || life == Life::Leaving;
}

/* Conditions on the leading columns of an index, in order. A timestamp goes as its int64. */
class Keys {
public:
    template <typename Value>
    Keys &equal(const Value &value)
    {
        return add(BTEqualStrategyNumber, value, 1);
    }

    /* Bounds apply to the column after the last equal(). */
    template <typename Value>
    Keys &above(const Value &value)
    {
        return add(BTGreaterStrategyNumber, value, 0);
    }
    template <typename Value>
    Keys &below(const Value &value)
    {
        return add(BTLessStrategyNumber, value, 0);
    }
    template <typename Value>
    Keys &from(const Value &value)
    {
        return add(BTGreaterEqualStrategyNumber, value, 0);
    }
    template <typename Value>
    Keys &up_to(const Value &value)
    {
        return add(BTLessEqualStrategyNumber, value, 0);
    }

private:
    friend class Scan;

    /* A uuid or text is not copied. A text column must have the collation "C". */
    template <typename Value>
    Keys &add(StrategyNumber strategy, const Value &value, int step)
    {
        if constexpr (std::is_pointer_v<Value>)
            add_key(strategy, TEXTOID, PointerGetDatum(value));
        else if constexpr (std::is_same_v<Value, Uuid>)
            add_key(strategy, UUIDOID, to_datum(value));
        else
            add_key(strategy,
                    sizeof(Value) == 2   ? INT2OID
                    : sizeof(Value) == 4 ? INT4OID
                                         : INT8OID,
                    to_datum(value));
        column_ += step;
        return *this;
    }
    void add_key(StrategyNumber strategy, Oid type, Datum value);

    std::array<ScanKeyData, 5> keys_;
    int count_ = 0;
    int column_ = 1;
};

/* A row version that a table remembers or was asked about. */
struct Version {
    Life life = Life::Gone;
    ItemPointerData tid{};
    TransactionId writer = InvalidTransactionId;  /* xmin */
    TransactionId remover = InvalidTransactionId; /* who deletes or updates it, or did */
    TransactionId locker = InvalidTransactionId;  /* who locked it, and may have ended since */
    bool updated = false;                         /* it has, or is getting, a successor */
    bool doomed = false; /* Leaving, and maybe to be deleted rather than replaced; set by follow() */

    /* Whether it was written by this transaction or by one that committed before the snapshot. */
    [[nodiscard]] bool written_before(Snapshot snapshot) const;

    /* Whether a transaction that the snapshot does not see has written or removed it, and committed. */
    [[nodiscard]] bool changed_since(Snapshot snapshot) const;

    /* Whether it is Live, and no other transaction has locked it. */
    [[nodiscard]] bool is_free() const;

    /* The other transaction that is writing, removing or locking it, if there is one. */
    [[nodiscard]] TransactionId holder() const;
};

template <typename Row>
std::span<const std::byte> bytes_of(const Row &row)
{
    static_assert(std::has_unique_object_representations_v<Row>, "a row must have no padding");
    return std::as_bytes(std::span(&row, 1));
}

/* One of the tables of schema broker. Define it with constinit, at namespace scope. */
class Table {
public:
    enum class Uniqueness : bool {
        Checked,
        Trusted
    };

    /* Index 0 is the primary key, <name>_pkey. Trusted keys are unique by construction. */
    constexpr explicit Table(const char *name, Uniqueness uniqueness = Uniqueness::Checked,
                             const char *index_1 = nullptr, const char *index_2 = nullptr)
        : name_(name), uniqueness_(uniqueness), index_names_{nullptr, index_1, index_2}
    {
    }

    Oid oid();

    /* Changes whenever rows may have moved, which voids a Version that was read before. */
    uint64 epoch();

    /* A row goes into a partial index only if `in_partial_indexes`: predicates are not evaluated. */
    ItemPointerData insert(Datum *values, bool *nulls, bool in_partial_indexes = false);
    template <int count>
    ItemPointerData insert(Columns<count> &row, bool in_partial_indexes = false)
    {
        return insert(row.values.data(), row.nulls.data(), in_partial_indexes);
    }

    /* For a table whose columns all have a fixed width and are never NULL, and so lie as in a struct. */
    ItemPointerData insert(std::span<const std::byte> row, bool in_partial_indexes = false);
    ItemPointerData update(ItemPointerData tid, std::span<const std::byte> row,
                           bool in_partial_indexes = false);

    /* Writes one WAL record a page. `fill` sets a row's values and nulls, and may leave garbage behind. */
    void insert_many(size_t count, Callback<void(size_t row, Datum *values, bool *nulls)> fill);

    /* Replaces a current version, which nobody else may be changing. */
    ItemPointerData update(ItemPointerData tid, Datum *values, bool *nulls, bool in_partial_indexes = false);
    template <int count>
    ItemPointerData update(ItemPointerData tid, Columns<count> &row, bool in_partial_indexes = false)
    {
        return update(tid, row.values.data(), row.nulls.data(), in_partial_indexes);
    }

    /* False if another transaction got there first or, with LockWaitSkip, is at it. */
    bool remove(ItemPointerData tid, LockWaitPolicy policy = LockWaitBlock);
    bool lock_row(ItemPointerData tid, LockWaitPolicy policy);

    /* The same, unless this transaction has locked or written the version: a second lock may cost a
     * multixact. */
    bool hold_row(const Version &version, LockWaitPolicy policy);

    /* Removes the current rows that an index finds. */
    void remove_all(int index, const Keys &keys);

    /*
     * Follows updates from `tid` to the current or last version, and copies its first `prefix.size()`
     * bytes, which must hold fixed-width columns that are never NULL. Nothing is returned if the trail is
     * lost. A remembered position may hold another row by now, so the caller checks the key.
     */
    std::optional<Version> follow(ItemPointerData tid, std::span<std::byte> prefix);

    /* Visits a page's rows that have not been deleted or updated, with the page locked. */
    void for_each_on_page(BlockNumber block, Callback<void(ItemPointerData tid, const void *prefix)> visit);

    /* Keeps others from making the same key while the caller looks for it and inserts it. Hold it briefly. */
    void lock_key(uint32 hash);
    void unlock_key(uint32 hash);

private:
    friend class Scan;
    friend void release_table_locks();
    friend void init_tables();

    /* A lock that outlives the statement, and that a later one may release. */
    struct HeldLock {
        Oid relation = InvalidOid;
        SubTransactionId taken_in = InvalidSubTransactionId;

        [[nodiscard]] bool is_on(Oid oid) const
        {
            return relation == oid && taken_in != InvalidSubTransactionId;
        }
        void take(Oid oid);
    };

    void lock();
    Relation open();
    Relation open_index(int index);
    void insert_index_entry(Relation relation, Relation index, HeapTuple tuple, bool is_update) const;

    /* Inserts the tuple, or replaces a version with it. Frees it, and closes the relation. */
    ItemPointerData write(Relation relation, HeapTuple tuple, ItemPointer replaced, bool in_partial_indexes);

    const char *name_;
    Uniqueness uniqueness_;
    std::array<const char *, 3> index_names_;
    Oid oid_ = InvalidOid;
    std::array<Oid, 3> index_oids_{};
    bool valid_ = false;
    uint64 epoch_ = 0;
    std::array<HeldLock, 4> locks_{}; /* on the table, and on each index that has been scanned */
    Table *next_ = nullptr;
};

/* An index scan over row versions. Call end() when done; after an error the server cleans up. */
class Scan {
public:
    Scan(Table &table, int index, const Keys &keys);
    Scan(const Scan &) = delete;

    bool next(ScanDirection direction = ForwardScanDirection);

    /* Passes over versions that are not current. A row that is updated meanwhile may be missed. */
    bool next_current(ScanDirection direction = ForwardScanDirection);

    /* Passes over versions that an MVCC snapshot does not see. */
    bool next_visible(Snapshot snapshot);

    /* Brings version() up to date. */
    void examine_again();

    void end();

    [[nodiscard]] const Version &version() const { return version_; }
    [[nodiscard]] bool visible_in(Snapshot snapshot) const;

    /* Columns count from 0. What these return points into the page, until the next step. */
    [[nodiscard]] std::optional<Datum> column(int column) const;
    template <typename Prefix>
    [[nodiscard]] const Prefix &prefix() const
    {
        return *reinterpret_cast<const Prefix *>(GETSTRUCT(tuple_));
    }
    [[nodiscard]] HeapTuple tuple() const { return tuple_; }
    [[nodiscard]] TupleDesc descriptor() const { return RelationGetDescr(table_); }

private:
    Relation table_;
    Relation index_;
    SnapshotData snapshot_;
    IndexScanDesc scan_;
    TupleTableSlot *slot_;
    HeapTuple tuple_ = nullptr;
    Version version_;
};

/* Whether old_snapshot_threshold is set. Then a snapshot does not keep what its holder read before a wait. */
bool prunes_early();

/* For a caller that is about to sleep. Does nothing in a transaction that has written. */
void release_table_locks();

/* Raises 25006 in a read-only transaction or on a standby. Direct writes get no such check from the server.
 */
void require_writable(const char *function);

void init_tables();

} // namespace broker::pg
