/*
 * endpoints.cpp: the table sb_endpoint.
 */
#include "storage/endpoints.h"
#include "storage/overwritten.h"
#include "storage/positions.h"

namespace broker {

namespace {

uint64 changes = 0;

static_assert(sizeof(EndpointRow) == 128, "EndpointRow must have the layout of sb_endpoint");

constexpr int group_index = 1;
constinit pg::Table table{"sb_endpoint", pg::Table::Uniqueness::Trusted, "sb_endpoint_group"};
constinit RowFinder<EndpointRow> finder{table};

/* The handles that an id can have. */
struct HandleRange {
    explicit HandleRange(EndpointId id)
        : lowest(make_uuid(static_cast<int64>(id), 0)),
          highest(make_uuid(static_cast<int64>(id), PG_UINT64_MAX))
    {
    }

    [[nodiscard]] pg::Keys keys() const { return pg::Keys().from(lowest).up_to(highest); }

    Uuid lowest;
    Uuid highest;
};

pg::Version written_at(ItemPointerData tid)
{
    return {.life = pg::Life::Live, .tid = tid, .writer = GetCurrentTransactionId()};
}

} // namespace

bool Endpoint::is_still(const Endpoint &before) const
{
    ItemPointerData here = version.tid;
    ItemPointerData there = before.version.tid;
    return exists() && version.writer == before.version.writer && ItemPointerEquals(&here, &there);
}

Endpoint read_endpoint(EndpointId id)
{
    Endpoint endpoint;
    std::optional<HandleRange> range;
    endpoint.version = finder.find(
        static_cast<uint64>(id), endpoint.row, [&](const EndpointRow &row) { return row.id() == id; },
        [&] { return range.emplace(id).keys(); });
    return endpoint;
}

std::optional<EndpointRow> read_endpoint(EndpointId id, Snapshot snapshot)
{
    const HandleRange range(id);
    pg::Scan scan(table, 0, range.keys());
    const auto row = scan.next_visible(snapshot) ? std::optional(scan.prefix<EndpointRow>()) : std::nullopt;
    scan.end();
    return row;
}

Endpoint insert_endpoint(const EndpointRow &row)
{
    const ItemPointerData tid = table.insert(pg::bytes_of(row), row.shares_group);
    finder.remember_new(row, tid);
    return {row, written_at(tid)};
}

void update_endpoint(Endpoint &endpoint)
{
    changes++;
    note_overwritten(endpoint.row.id(), endpoint.version);
    const EndpointRow &row = endpoint.row;
    endpoint.version = written_at(table.update(endpoint.version.tid, pg::bytes_of(row), row.shares_group));
    finder.remember(row, endpoint.version.tid);
}

uint64 endpoint_changes()
{
    return changes + table.epoch();
}

void remove_endpoint(const Endpoint &endpoint)
{
    changes++;
    if (!table.remove(endpoint.version.tid))
        elog(ERROR, "conversation %s was changed without its group lock", to_cstring(endpoint.row.handle));
}

bool lock_endpoint(const Endpoint &endpoint, LockWaitPolicy policy)
{
    /* The heap would lock whatever has taken the version's place. */
    if (pg::prunes_early() && !read_endpoint(endpoint.row.id()).is_still(endpoint))
        return false;
    return table.hold_row(endpoint.version, policy);
}

std::optional<Endpoint> sole_member(QueueId queue, const Uuid &group)
{
    const Endpoint founder = read_endpoint(EndpointId{serial_of(group)});
    const EndpointRow &row = founder.row;
    if (founder.version.life > pg::Life::RemovedByMe && !row.shares_group && row.group == group &&
        row.queue == queue)
        return founder;
    return std::nullopt;
}

void for_each_member(QueueId queue, const Uuid &group, Callback<bool(const Endpoint &)> visit)
{
    if (const std::optional<Endpoint> founder = sole_member(queue, group)) {
        if (founder->exists())
            visit(*founder);
        return;
    }

    pg::Scan scan(table, group_index, pg::Keys().equal(queue).equal(group));
    while (scan.next_current() && visit({scan.prefix<EndpointRow>(), scan.version()})) {
    }
    scan.end();
}

/* Looks outwards from the member in both directions at once, as those that have left lie to one side. */
bool has_other_members(const EndpointRow &member)
{
    pg::Scan after(table, group_index,
                   pg::Keys().equal(member.queue).equal(member.group).above(member.handle));
    pg::Scan before(table, group_index,
                    pg::Keys().equal(member.queue).equal(member.group).below(member.handle));
    bool more_after = true;
    bool more_before = true;
    bool found = false;
    while (!found && (more_after || more_before)) {
        more_after = more_after && after.next();
        more_before = more_before && before.next(BackwardScanDirection);
        found = (more_after && pg::is_current(after.version().life)) ||
                (more_before && pg::is_current(before.version().life));
    }
    after.end();
    before.end();
    return found;
}

bool group_changed_since(const Endpoint &member, Snapshot snapshot)
{
    bool changed = changed_since(member.row.id(), member.version, snapshot);
    if (changed || !member.row.shares_group)
        return changed;

    pg::Scan scan(table, group_index, pg::Keys().equal(member.row.queue).equal(member.row.group));
    while (!changed && scan.next())
        changed = changed_since(scan.prefix<EndpointRow>().id(), scan.version(), snapshot);
    scan.end();
    return changed;
}

void for_each_endpoint(Callback<bool(const EndpointRow &)> visit)
{
    /* With a snapshot, as an update that commits meanwhile must not hide its row. */
    CommandCounterIncrement();
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    pg::Scan scan(table, 0, pg::Keys());
    while (scan.next_visible(snapshot) && visit(scan.prefix<EndpointRow>())) {
    }
    scan.end();
    UnregisterSnapshot(snapshot);
}

} // namespace broker
