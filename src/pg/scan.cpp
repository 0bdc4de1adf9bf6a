/*
 * scan.cpp: index scans that report every row version that is not yet dead to all.
 */
#include "pg/table.h"
#include "pg/version_state.h"

extern "C" {
#include "access/heapam.h"
#include "access/multixact.h"
#include "access/relscan.h"
#include "catalog/pg_collation.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
}

namespace broker::pg {

namespace {

RegProcedure comparison(Oid type, StrategyNumber strategy)
{
    using ByStrategy = std::array<RegProcedure, BTMaxStrategyNumber>;
    static constexpr ByStrategy int2{F_INT2LT, F_INT2LE, F_INT2EQ, F_INT2GE, F_INT2GT};
    static constexpr ByStrategy int4{F_INT4LT, F_INT4LE, F_INT4EQ, F_INT4GE, F_INT4GT};
    static constexpr ByStrategy int8{F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE, F_INT8GT};
    static constexpr ByStrategy uuid{F_UUID_LT, F_UUID_LE, F_UUID_EQ, F_UUID_GE, F_UUID_GT};
    static constexpr ByStrategy text{F_TEXT_LT, F_TEXT_LE, F_TEXTEQ, F_TEXT_GE, F_TEXT_GT};

    switch (type) {
    case INT2OID:
        return int2[strategy - 1];
    case INT4OID:
        return int4[strategy - 1];
    case INT8OID:
        return int8[strategy - 1];
    case UUIDOID:
        return uuid[strategy - 1];
    default:
        return text[strategy - 1];
    }
}

Buffer buffer_of(TupleTableSlot *slot)
{
    return reinterpret_cast<BufferHeapTupleTableSlot *>(slot)->buffer;
}

/* A row gets a multixact when a subtransaction changes what its parent has locked. */
TransactionId running_member(MultiXactId multixact, bool only_locked)
{
    MultiXactMember *members = nullptr;
    const int count = GetMultiXactIdMembers(multixact, &members, false, only_locked);
    TransactionId running = InvalidTransactionId;
    for (int i = 0; i < count && !TransactionIdIsValid(running); i++)
        if (TransactionIdIsInProgress(members[i].xid))
            running = members[i].xid;
    if (count > 0)
        pfree(members);
    return running;
}

} // namespace

void Keys::add_key(StrategyNumber strategy, Oid type, Datum value)
{
    Assert(count_ < static_cast<int>(keys_.size()));
    ScanKeyInit(&keys_[count_++], static_cast<AttrNumber>(column_), strategy, comparison(type, strategy),
                value);
}

Version examine(HeapTuple tuple, Buffer buffer)
{
    SnapshotData dirty;
    InitDirtySnapshot(dirty);
    const bool present = HeapTupleSatisfiesVisibility(tuple, &dirty, buffer);

    HeapTupleHeader header = tuple->t_data;
    const bool has_xmax = (header->t_infomask & HEAP_XMAX_INVALID) == 0;
    const bool only_locked = HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask);

    Version version;
    version.tid = tuple->t_self;
    version.writer = HeapTupleHeaderGetXmin(header);
    if (present && has_xmax && (header->t_infomask & HEAP_XMAX_IS_MULTI) != 0)
        version.locker = running_member(HeapTupleHeaderGetRawXmax(header), only_locked);
    else if (has_xmax && only_locked)
        version.locker = HeapTupleHeaderGetRawXmax(header);

    if (present)
        version.life = TransactionIdIsValid(dirty.xmin)   ? Life::Arriving
                       : TransactionIdIsValid(dirty.xmax) ? Life::Leaving
                                                          : Life::Live;

    if (version.life != Life::Live && has_xmax && !only_locked && !HeapTupleHeaderXminInvalid(header)) {
        version.remover = HeapTupleHeaderGetUpdateXid(header);
        version.updated = !ItemPointerEquals(&header->t_ctid, &tuple->t_self);
        if (!present && TransactionIdIsCurrentTransactionId(version.remover))
            version.life = Life::RemovedByMe;
    }
    return version;
}

bool Version::written_before(Snapshot snapshot) const
{
    return TransactionIdIsCurrentTransactionId(writer) || !XidInMVCCSnapshot(writer, snapshot);
}

bool Version::changed_since(Snapshot snapshot) const
{
    if (life == Life::Gone)
        return TransactionIdIsValid(remover) && XidInMVCCSnapshot(remover, snapshot);
    return life != Life::Arriving && !written_before(snapshot);
}

bool Version::is_free() const
{
    return life == Life::Live &&
           (!TransactionIdIsValid(locker) || TransactionIdIsCurrentTransactionId(locker) ||
            !TransactionIdIsInProgress(locker));
}

TransactionId Version::holder() const
{
    if (life == Life::Live)
        return is_free() ? InvalidTransactionId : locker;
    return life == Life::Arriving ? writer : life == Life::Leaving ? remover : InvalidTransactionId;
}

Scan::Scan(Table &table, int index, const Keys &keys) : table_(table.open()), index_(table.open_index(index))
{
    /* Unlike SnapshotAny, this one lets the scan mark the entries of dead rows, which later scans skip. */
    InitNonVacuumableSnapshot(snapshot_, GlobalVisTestFor(table_));
    slot_ = MakeSingleTupleTableSlot(RelationGetDescr(table_), &TTSOpsBufferHeapTuple);
#if PG_VERSION_NUM >= 180000
    scan_ = index_beginscan(table_, index_, &snapshot_, nullptr, keys.count_, 0);
#else
    scan_ = index_beginscan(table_, index_, &snapshot_, keys.count_, 0);
#endif
    index_rescan(scan_, const_cast<ScanKey>(keys.keys_.data()), keys.count_, nullptr, 0);
}

bool Scan::next(ScanDirection direction)
{
    CHECK_FOR_INTERRUPTS();
    if (!index_getnext_slot(scan_, direction, slot_))
        return false;

    tuple_ = ExecFetchSlotHeapTuple(slot_, false, nullptr);
    examine_again();
    return true;
}

void Scan::examine_again()
{
    LockBuffer(buffer_of(slot_), BUFFER_LOCK_SHARE);
    version_ = examine(tuple_, buffer_of(slot_));
    LockBuffer(buffer_of(slot_), BUFFER_LOCK_UNLOCK);
}

bool Scan::next_current(ScanDirection direction)
{
    while (next(direction))
        if (is_current(version_.life))
            return true;
    return false;
}

bool Scan::next_visible(Snapshot snapshot)
{
    while (next())
        if (visible_in(snapshot))
            return true;
    return false;
}

bool Scan::visible_in(Snapshot snapshot) const
{
    LockBuffer(buffer_of(slot_), BUFFER_LOCK_SHARE);
    const bool visible = HeapTupleSatisfiesVisibility(tuple_, snapshot, buffer_of(slot_));
    LockBuffer(buffer_of(slot_), BUFFER_LOCK_UNLOCK);
    return visible;
}

std::optional<Datum> Scan::column(int column) const
{
    bool is_null = false;
    const Datum value = slot_getattr(slot_, column + 1, &is_null);
    return is_null ? std::nullopt : std::optional(value);
}

void Scan::end()
{
    ExecDropSingleTupleTableSlot(slot_);
    index_endscan(scan_);
    index_close(index_, NoLock);
    RelationClose(table_);
}

} // namespace broker::pg
