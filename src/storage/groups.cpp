/*
 * groups.cpp: the table sb_group, which holds the groups that are shared.
 */
#include "storage/groups.h"
#include "storage/positions.h"

extern "C" {
#include "common/hashfn.h"
#include "storage/lmgr.h"
}

namespace broker {

namespace {

uint64 hash_of(QueueId queue, const Uuid &id)
{
    return hash_bytes_extended(id.bytes.data(), sizeof(id), static_cast<uint64>(queue));
}

struct GroupRow {
    Uuid id;
    QueueId queue;
    ServiceId service;

    static constexpr bool keys_are_reused = true;

    [[nodiscard]] uint64 hash() const { return hash_of(queue, id); }
};

constinit pg::Table table{"sb_group", pg::Table::Uniqueness::Trusted};
constinit RowFinder<GroupRow> finder{table};

pg::Version find(QueueId queue, const Uuid &id, GroupRow &row)
{
    return finder.find(
        hash_of(queue, id), row,
        [&](const GroupRow &found) { return found.id == id && found.queue == queue; },
        [&] { return pg::Keys().equal(queue).equal(id); });
}

void create_group(QueueId queue, const Uuid &id, ServiceId service)
{
    const GroupRow row{id, queue, service};
    finder.remember_new(row, table.insert(pg::bytes_of(row)));
}

void wait_for_writer(const pg::Version &version)
{
    XactLockTableWait(version.writer, nullptr, nullptr, XLTW_None);
}

/* Returns the founder's service, unless the group is shared already or has lost its founder. */
std::optional<ServiceId> share_with_founder(QueueId queue, const Uuid &id)
{
    while (std::optional<Endpoint> founder = sole_member(queue, id)) {
        if (founder->version.life == pg::Life::Arriving)
            wait_for_writer(founder->version);
        else if (lock_endpoint(*founder, LockWaitBlock)) {
            create_group(queue, id, founder->row.service);
            founder->row.shares_group = true;
            update_endpoint(*founder);
            return founder->row.service;
        }
    }
    return std::nullopt;
}

} // namespace

bool lock_group(const Endpoint &member, LockWaitPolicy policy)
{
    if (!member.row.shares_group)
        return lock_endpoint(member, policy);

    GroupRow row;
    const pg::Version version = find(member.row.queue, member.row.group, row);
    return pg::is_current(version.life) && table.hold_row(version, policy);
}

ServiceId share_group(QueueId queue, const Uuid &id, ServiceId service)
{
    if (const std::optional<ServiceId> founders = share_with_founder(queue, id))
        return *founders;

    const auto key = static_cast<uint32>(hash_of(queue, id));
    for (;;) {
        GroupRow row;
        table.lock_key(key);
        const pg::Version version = find(queue, id, row);
        const bool absent = version.life == pg::Life::Gone || version.life == pg::Life::RemovedByMe;
        if (absent)
            create_group(queue, id, service);
        table.unlock_key(key);

        if (absent)
            return service;
        if (version.life == pg::Life::Arriving)
            wait_for_writer(version);
        else if (table.hold_row(version, LockWaitBlock))
            return row.service;
    }
}

void remove_group(QueueId queue, const Uuid &id)
{
    GroupRow row;
    const pg::Version version = find(queue, id, row);
    if (!pg::is_current(version.life) || !table.remove(version.tid))
        elog(ERROR, "conversation group %s was changed without its lock", to_cstring(id));
}

TransactionId group_holder(QueueId queue, const Uuid &id)
{
    GroupRow row;
    const std::optional<Endpoint> founder = sole_member(queue, id);
    return (founder ? founder->version : find(queue, id, row)).holder();
}

} // namespace broker
