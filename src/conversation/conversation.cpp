/*
 * conversation.cpp: finding and locking a side of a conversation.
 */
#include "conversation/conversation.h"
#include "catalog/rights.h"
#include "readiness/ledger.h"
#include "storage/groups.h"

namespace broker {

namespace {

/* The side that was opened last. While its group is locked, nobody but this process can change it. */
struct LastOpened {
    Endpoint endpoint;
    FullTransactionId holder; /* the (sub)transaction, whose rollback would release the lock */
    uint64 changes;

    [[nodiscard]] bool is_current(const Uuid &handle) const
    {
        return FullTransactionIdIsValid(holder) &&
               FullTransactionIdEquals(holder, GetCurrentFullTransactionIdIfAny()) &&
               endpoint.row.handle == handle && changes == endpoint_changes();
    }
};

constinit LastOpened last_opened{};

[[noreturn]] void report_closed(const EndpointRow &endpoint, const char *why)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("conversation %s %s", to_cstring(endpoint.handle), why),
            errhint("Receive what is left, call broker.end_conversation(), and begin a new dialog."));
    pg_unreachable();
}

} // namespace

std::optional<Conversation> find_conversation(EndpointId id)
{
    for (Endpoint endpoint = read_endpoint(id); endpoint.exists();) {
        const QueueId queue_id = endpoint.row.queue;
        const Queue *queue = lock_queue(queue_id);

        /* While we waited for the lock, the service may have been moved or dropped. */
        const Service *service = find_service(endpoint.row.service);
        if (queue != nullptr && service != nullptr && service->queue == queue_id)
            return Conversation{endpoint, queue};
        endpoint = read_endpoint(id);
        if (endpoint.exists() && endpoint.row.queue == queue_id)
            return queue != nullptr ? std::optional(Conversation{endpoint, queue}) : std::nullopt;
    }
    return std::nullopt;
}

std::optional<Conversation> find_conversation(const Uuid &handle)
{
    const std::optional<Conversation> found = find_conversation(EndpointId{serial_of(handle)});
    const bool is_proxy = found && is_transit(found->queue->id);
    return found && !is_proxy && found->endpoint.row.handle == handle ? found : std::nullopt;
}

bool lock_conversation(Conversation &conversation, LockWaitPolicy policy)
{
    Endpoint &endpoint = conversation.endpoint;
    note_group_lock(endpoint.row.queue);
    for (;;) {
        const bool locked = lock_group(endpoint, policy);
        if (locked && !endpoint.row.shares_group)
            return true;
        const Endpoint before = endpoint;

        /* The holder that we waited for may have ended the conversation, or moved it to another group. */
        endpoint = read_endpoint(endpoint.row.id());
        if (!endpoint.exists())
            return false;
        if (locked && endpoint.row.group == before.row.group)
            return true;
        if (policy != LockWaitBlock)
            return false;

        if (endpoint.is_still(before))
            ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                    errmsg("conversation %s has no group", to_cstring(endpoint.row.handle)));
    }
}

void report_unknown_conversation(const Uuid &handle)
{
    ereport(
        ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
        errmsg("conversation %s does not exist", to_cstring(handle)),
        errhint(
            "A handle is gone once its side has ended. broker.conversation_endpoints lists the open ones."));
    pg_unreachable();
}

Conversation require_conversation(const Uuid &handle)
{
    const std::optional<Conversation> conversation = find_conversation(handle);
    if (!conversation)
        report_unknown_conversation(handle);
    require_right(*conversation->queue, Right::Converse);
    return *conversation;
}

Conversation open_conversation(const Uuid &handle)
{
    if (const Queue *queue =
            last_opened.is_current(handle) ? find_queue(last_opened.endpoint.row.queue) : nullptr) {
        require_right(*queue, Right::Converse);
        return {last_opened.endpoint, queue};
    }

    Conversation conversation = require_conversation(handle);
    if (!lock_conversation(conversation))
        report_unknown_conversation(handle);
    last_opened = {conversation.endpoint, GetCurrentFullTransactionIdIfAny(), endpoint_changes()};
    return conversation;
}

bool has_expired(const EndpointRow &endpoint)
{
    return endpoint.expires_at != never && endpoint.expires_at <= GetCurrentTimestamp();
}

void require_open(const EndpointRow &endpoint)
{
    if (endpoint.failed)
        report_closed(endpoint, "has failed");
    if (has_expired(endpoint))
        report_closed(endpoint, "has expired");
}

void report_far_side_ended(const EndpointRow &endpoint)
{
    report_closed(endpoint, "has been ended by its far side");
}

void require_open_far_side(const EndpointRow &endpoint, const Endpoint &far)
{
    if (!far.exists())
        report_far_side_ended(endpoint);
    if (far.row.failed)
        report_closed(endpoint, "has failed");
}

} // namespace broker
