/*
 * table.cpp: finding, locking and writing the broker's tables.
 */
#include <cstring>

#include "pg/scratch.h"
#include "pg/sql_version.h"
#include "pg/table.h"
#include "pg/version_state.h"

extern "C" {
#include "access/heapam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
}

namespace broker::pg {

namespace {

constexpr LOCKMODE table_lock_mode = RowExclusiveLock;

Table *known_tables = nullptr;

/* How many uncommitted updates of a row are followed to see whether the last is deleted. */
constexpr int longest_look_ahead = 32;

constexpr size_t rows_at_once = 128;
constexpr size_t bytes_at_once = 65536;

Oid find_relation(const char *name)
{
    const Oid schema = get_namespace_oid("broker", true);
    const Oid relation = OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
    if (!OidIsValid(relation))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation \"broker.%s\" does not exist", name),
                errhint("Extension \"service_broker\" has been dropped or damaged. Create it again."));
    return relation;
}

/* The heap refuses to change a version that the running command wrote. */
CommandId next_command()
{
    CommandCounterIncrement();
    return GetCurrentCommandId(true);
}

void update_heap(Relation relation, ItemPointer replaced, HeapTuple tuple)
{
    next_command();
#if PG_VERSION_NUM >= 160000
    TU_UpdateIndexes unused;
    simple_heap_update(relation, replaced, tuple, &unused);
#else
    simple_heap_update(relation, replaced, tuple);
#endif
}

/* What heap_form_tuple() would make of the row's columns, one by one. */
HeapTuple tuple_of(Relation relation, std::span<const std::byte> row)
{
    constexpr size_t header_size = MAXALIGN(SizeofHeapTupleHeader);
    auto *tuple = static_cast<HeapTuple>(palloc0(HEAPTUPLESIZE + header_size + row.size()));
    tuple->t_len = header_size + row.size();
    tuple->t_data = reinterpret_cast<HeapTupleHeader>(reinterpret_cast<char *>(tuple) + HEAPTUPLESIZE);
    tuple->t_data->t_hoff = header_size;
    HeapTupleHeaderSetNatts(tuple->t_data, RelationGetNumberOfAttributes(relation));
    std::memcpy(GETSTRUCT(tuple), row.data(), row.size());
    return tuple;
}

bool succeeded(TM_Result result, const char *table)
{
    if (result == TM_Invisible)
        elog(ERROR, "attempted to change an invisible row of broker.%s", table);
    return result == TM_Ok;
}

/*
 * VACUUM (TRUNCATE) overrides a table's own setting, and need not invalidate the relation. It does make every
 * backend forget the file's last known size, so only a block beyond that costs a system call.
 */
bool has_block(Relation relation, BlockNumber block)
{
    const BlockNumber known = RelationGetSmgr(relation)->smgr_cached_nblocks[MAIN_FORKNUM];
    return (known != InvalidBlockNumber && block < known) || block < RelationGetNumberOfBlocks(relation);
}

/* The tuple at a position of a locked page. False if the position holds none. */
bool tuple_at(Relation relation, Buffer buffer, OffsetNumber offset, HeapTuple tuple)
{
    Page page = BufferGetPage(buffer);
    if (offset > PageGetMaxOffsetNumber(page))
        return false;

    ItemId item = PageGetItemId(page, offset);
    if (ItemIdIsRedirected(item)) {
        offset = ItemIdGetRedirect(item);
        item = PageGetItemId(page, offset);
    }
    if (!ItemIdIsNormal(item))
        return false;

    tuple->t_data = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
    tuple->t_len = ItemIdGetLength(item);
    tuple->t_tableOid = RelationGetRelid(relation);
    ItemPointerSet(&tuple->t_self, BufferGetBlockNumber(buffer), offset);
    return true;
}

/* Goes by the server's list, which also holds the index that REINDEX CONCURRENTLY is building. */
void for_each_index(Relation relation, bool partial_too, Callback<void(Relation index)> visit)
{
    List *indexes = RelationGetIndexList(relation);
    for (int i = 0; i < list_length(indexes); i++) {
        Relation index = index_open(list_nth_oid(indexes, i), RowExclusiveLock);
        if (index->rd_index->indisready &&
            (partial_too || heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr)))
            visit(index);
        index_close(index, NoLock);
    }
    list_free(indexes);
}

LOCKTAG key_lock(Oid table, uint32 hash)
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, table, hash, 0);
    return tag;
}

} // namespace

Oid Table::oid()
{
    /* Invalidations may never let up, so the same answer twice is enough for this call. */
    for (Oid previous = InvalidOid; !valid_; previous = oid_) {
        if (epoch_ == 0) {
            next_ = known_tables;
            known_tables = this;
            epoch_ = 1;
        }
        const uint64 epoch = epoch_;
        require_matching_version();
        oid_ = find_relation(name_);
        index_oids_ = {};
        valid_ = epoch == epoch_;
        if (oid_ == previous)
            break;
    }
    return oid_;
}

uint64 Table::epoch()
{
    lock();
    return epoch_;
}

void Table::HeldLock::take(Oid oid)
{
    ResourceOwner owner = std::exchange(CurrentResourceOwner, CurTransactionResourceOwner);
    LockRelationOid(oid, table_lock_mode);

    /* REINDEX CONCURRENTLY has replaced the index. A waiter must not sleep with a lock on the old one. */
    if (taken_in == GetCurrentSubTransactionId())
        UnlockRelationOid(relation, table_lock_mode);
    CurrentResourceOwner = owner;
    *this = {oid, GetCurrentSubTransactionId()};
}

void Table::lock()
{
    /* The table may be dropped while we wait, which oid() then reports. */
    while (!locks_[0].is_on(oid()))
        locks_[0].take(oid_);
}

Relation Table::open()
{
    lock();
    return table_open(oid_, NoLock);
}

Relation Table::open_index(int index)
{
    Oid found = index_oids_[index];
    if (!OidIsValid(found)) {
        found = find_relation(index == 0 ? psprintf("%s_pkey", name_) : index_names_[index]);
        index_oids_[index] = found;
    }
    if (HeldLock &held = locks_[index + 1]; !held.is_on(found))
        held.take(found);
    return index_open(found, NoLock);
}

void Table::insert_index_entry(Relation relation, Relation index, HeapTuple tuple, bool is_update) const
{
    const FormData_pg_index &form = *index->rd_index;
    std::array<Datum, INDEX_MAX_KEYS> key;
    std::array<bool, INDEX_MAX_KEYS> key_nulls;
    for (int k = 0; k < form.indnatts; k++) {
        const int column = form.indkey.values[k];
        if (column < 1)
            elog(ERROR, "index \"%s\" is not part of service_broker", RelationGetRelationName(index));
        key[k] = heap_getattr(tuple, column, RelationGetDescr(relation), &key_nulls[k]);
    }
    const bool check = form.indisunique && uniqueness_ == Uniqueness::Checked;
    index_insert(index, key.data(), key_nulls.data(), &tuple->t_self, relation,
                 check ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, is_update, nullptr);
}

void Table::insert_many(size_t count, Callback<void(size_t row, Datum *values, bool *nulls)> fill)
{
    Relation relation = open();
    size_t done = 0;
    const auto insert_some = [&] {
        /* A copy is not reference-counted, so its slots can simply go with their memory. */
        TupleDesc descriptor = CreateTupleDescCopy(RelationGetDescr(relation));
        std::array<TupleTableSlot *, rows_at_once> slots;
        size_t filled = 0;
        for (size_t bytes = 0; done < count && filled < slots.size() && bytes < bytes_at_once; done++) {
            TupleTableSlot *slot = slots[filled++] = MakeTupleTableSlot(descriptor, &TTSOpsHeapTuple);
            fill(done, slot->tts_values, slot->tts_isnull);
            bytes += ExecFetchSlotHeapTuple(ExecStoreVirtualTuple(slot), true, nullptr)->t_len;
        }

        heap_multi_insert(relation, slots.data(), static_cast<int>(filled), GetCurrentCommandId(true), 0,
                          nullptr);
        for_each_index(relation, false, [&](Relation index) {
            for (TupleTableSlot *slot : std::span(slots).first(filled)) {
                HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, nullptr);
                tuple->t_self = slot->tts_tid;
                insert_index_entry(relation, index, tuple, false);
            }
        });
    };

    const Scratch scratch;
    while (done < count)
        scratch.run(insert_some);
    scratch.end();
    table_close(relation, NoLock);
}

ItemPointerData Table::write(Relation relation, HeapTuple tuple, ItemPointer replaced,
                             bool in_partial_indexes)
{
    if (replaced == nullptr)
        simple_heap_insert(relation, tuple);
    else
        update_heap(relation, replaced, tuple);
    if (!HeapTupleIsHeapOnly(tuple))
        for_each_index(relation, in_partial_indexes, [&](Relation index) {
            insert_index_entry(relation, index, tuple, replaced != nullptr);
        });

    const ItemPointerData tid = tuple->t_self;
    heap_freetuple(tuple);
    table_close(relation, NoLock);
    return tid;
}

ItemPointerData Table::insert(Datum *values, bool *nulls, bool in_partial_indexes)
{
    Relation relation = open();
    return write(relation, heap_form_tuple(RelationGetDescr(relation), values, nulls), nullptr,
                 in_partial_indexes);
}

ItemPointerData Table::update(ItemPointerData tid, Datum *values, bool *nulls, bool in_partial_indexes)
{
    Relation relation = open();
    return write(relation, heap_form_tuple(RelationGetDescr(relation), values, nulls), &tid,
                 in_partial_indexes);
}

ItemPointerData Table::insert(std::span<const std::byte> row, bool in_partial_indexes)
{
    Relation relation = open();
    return write(relation, tuple_of(relation, row), nullptr, in_partial_indexes);
}

ItemPointerData Table::update(ItemPointerData tid, std::span<const std::byte> row, bool in_partial_indexes)
{
    Relation relation = open();
    return write(relation, tuple_of(relation, row), &tid, in_partial_indexes);
}

bool Table::remove(ItemPointerData tid, LockWaitPolicy policy)
{
    Relation relation = open();
    TM_FailureData failure;
    TM_Result result = heap_delete(relation, &tid, next_command(), InvalidSnapshot, policy == LockWaitBlock,
                                   &failure, false);
    table_close(relation, NoLock);

    /* Told not to wait, the heap gives up at any lock, even this transaction's own. */
    if (result == TM_BeingModified)
        return lock_row(tid, policy) && remove(tid, LockWaitBlock);
    return succeeded(result, name_);
}

void Table::remove_all(int index, const Keys &keys)
{
    Scan scan(*this, index, keys);
    while (scan.next_current())
        remove(scan.version().tid);
    scan.end();
}

bool Table::lock_row(ItemPointerData tid, LockWaitPolicy policy)
{
    Relation relation = open();
    HeapTupleData tuple;
    tuple.t_self = tid;
    Buffer buffer = InvalidBuffer;
    TM_FailureData failure;
    const TM_Result result = heap_lock_tuple(relation, &tuple, next_command(), LockTupleExclusive, policy,
                                             false, &buffer, &failure);
    ReleaseBuffer(buffer);
    table_close(relation, NoLock);
    return succeeded(result, name_);
}

bool Table::hold_row(const Version &version, LockWaitPolicy policy)
{
    return TransactionIdIsCurrentTransactionId(version.locker) ||
           TransactionIdIsCurrentTransactionId(version.writer) || lock_row(version.tid, policy);
}

std::optional<Version> Table::follow(ItemPointerData tid, std::span<std::byte> prefix)
{
    Relation relation = open();
    Buffer buffer = InvalidBuffer;
    TransactionId expected_writer = InvalidTransactionId;
    std::optional<Version> found;
    bool is_crowded = false;

    for (int looked_ahead = 0; has_block(relation, ItemPointerGetBlockNumber(&tid));) {
        CHECK_FOR_INTERRUPTS();
        buffer = ReleaseAndReadBuffer(buffer, relation, ItemPointerGetBlockNumber(&tid));
        LockBuffer(buffer, BUFFER_LOCK_SHARE);

        HeapTupleData tuple;
        Version version;
        if (tuple_at(relation, buffer, ItemPointerGetOffsetNumber(&tid), &tuple) &&
            (!TransactionIdIsValid(expected_writer) ||
             HeapTupleHeaderGetRawXmin(tuple.t_data) == expected_writer)) {
            version = examine(&tuple, buffer);
            tid = tuple.t_data->t_ctid;
            expected_writer = version.remover;
        }

        const bool is_last = !version.updated && TransactionIdIsValid(version.remover);
        if (!found && (is_last || is_current(version.life) || version.life == Life::Arriving)) {
            std::memcpy(prefix.data(), GETSTRUCT(&tuple), prefix.size());
            found = version;
        }
        is_crowded = PageGetExactFreeSpace(BufferGetPage(buffer)) < BLCKSZ / 10;
        LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

        if (found && found->life == Life::Leaving)
            found->doomed = is_last || ++looked_ahead > longest_look_ahead;
        if (!version.updated || (found && (found->life != Life::Leaving || found->doomed)))
            break;
    }

    /*
     * Index scans prune the pages that they visit, and a row that is always found this way gets no such
     * visit. Left to itself the server would prune at the fill factor, and so after every update.
     */
    if (is_crowded)
        heap_page_prune_opt(relation, buffer);
    if (BufferIsValid(buffer))
        ReleaseBuffer(buffer);
    table_close(relation, NoLock);
    return found;
}

void Table::for_each_on_page(BlockNumber block, Callback<void(ItemPointerData, const void *)> visit)
{
    Relation relation = open();
    if (!has_block(relation, block))
        return table_close(relation, NoLock);
    const Buffer buffer = ReadBuffer(relation, block);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    const OffsetNumber last = PageGetMaxOffsetNumber(BufferGetPage(buffer));
    for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++) {
        HeapTupleData tuple;
        if (tuple_at(relation, buffer, offset, &tuple) && HeapTupleHeaderIsOnlyLocked(tuple.t_data))
            visit(tuple.t_self, GETSTRUCT(&tuple));
    }
    UnlockReleaseBuffer(buffer);
    table_close(relation, NoLock);
}

void Table::lock_key(uint32 hash)
{
    const LOCKTAG tag = key_lock(oid(), hash);
    LockAcquire(&tag, ExclusiveLock, false, false);
}

void Table::unlock_key(uint32 hash)
{
    const LOCKTAG tag = key_lock(oid(), hash);
    LockRelease(&tag, ExclusiveLock, false);
}

bool prunes_early()
{
#if PG_VERSION_NUM >= 170000
    return false;
#else
    return OldSnapshotThresholdActive();
#endif
}

void release_table_locks()
{
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return;

    ResourceOwner owner = std::exchange(CurrentResourceOwner, CurTransactionResourceOwner);
    for (Table *table = known_tables; table != nullptr; table = table->next_) {
        for (Table::HeldLock &held : table->locks_) {
            if (held.taken_in == GetCurrentSubTransactionId()) {
                UnlockRelationOid(held.relation, table_lock_mode);
                held = {};
            }
        }
    }
    CurrentResourceOwner = owner;
}

void require_writable(const char *function)
{
    if (XactReadOnly)
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("cannot execute broker.%s() in a read-only transaction", function),
                RecoveryInProgress() ? errhint("Connect to the primary. A standby can only peek at queues.")
                                     : errhint("Use a read-write transaction, or peek with SELECT."));
}

void init_tables()
{
    CacheRegisterRelcacheCallback(
        [](Datum, Oid relation) {
            for (Table *table = known_tables; table != nullptr; table = table->next_) {
                if (!OidIsValid(relation) || relation == table->oid_ || !table->valid_) {
                    table->valid_ = false;
                    table->epoch_++;
                }
            }
        },
        0);

    /* Locks go with the (sub)transaction that took them, or pass to its parent. */
    static constexpr auto hand_over = [](SubTransactionId from, SubTransactionId to) {
        for (Table *table = known_tables; table != nullptr; table = table->next_)
            for (Table::HeldLock &held : table->locks_)
                if (held.taken_in >= from)
                    held.taken_in = to;
    };
    RegisterXactCallback(
        [](XactEvent event, void *) {
            if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
                hand_over(TopSubTransactionId, InvalidSubTransactionId);
        },
        nullptr);
    RegisterSubXactCallback(
        [](SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *) {
            if (event == SUBXACT_EVENT_ABORT_SUB || event == SUBXACT_EVENT_COMMIT_SUB)
                hand_over(ending, event == SUBXACT_EVENT_COMMIT_SUB ? parent : InvalidSubTransactionId);
        },
        nullptr);
}

} // namespace broker::pg
