/*
 * teardown.cpp: no other transaction has touched the queue, so nothing here waits or meets a row in progress.
 */
#include "conversation/teardown.h"
#include "catalog/routes.h"
#include "conversation/dead_letters.h"
#include "conversation/error_body.h"
#include "conversation/send.h"
#include "core/post_lanes.h"
#include "readiness/ledger.h"
#include "readiness/queues.h"
#include "storage/backoffs.h"
#include "storage/dedup_keys.h"

namespace broker {

namespace {

/* To keep a dropped name in vain costs one small row, which is not worth a walk over the backlog. */
constexpr int most_rows_looked_at = 10000;

text *error_about(BrokerError code, const char *what, const Service &service)
{
    return make_error_body(static_cast<int32>(code), psprintf("Service \"%s\" %s", service.name.c_str, what));
}

/* Each comes locked, in a memory context that lasts for that call. */
void for_each_conversation(const Service &service, Callback<void(Conversation &)> visit)
{
    /* The view may be gone. Retention is assumed, so that no copy can be left behind. */
    Queue queue{};
    queue.id = service.queue;
    queue.retention = true;

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "service_broker teardown", ALLOCSET_DEFAULT_SIZES);
    for_each_endpoint([&](const EndpointRow &row) {
        if (row.service == service.id && row.queue == service.queue) {
            MemoryContext caller = MemoryContextSwitchTo(scratch);
            Conversation conversation{read_endpoint(row.id()), &queue};
            if (conversation.endpoint.exists() && lock_conversation(conversation))
                visit(conversation);
            MemoryContextSwitchTo(caller);
            MemoryContextReset(scratch);
        }
        return true;
    });
    MemoryContextDelete(scratch);
}

void for_each_row(MessageScan &scan, Callback<void()> visit)
{
    while (scan.next())
        if (pg::is_current(scan.version().life))
            visit();
    scan.end();
}

void for_each_post(const Service &service, Callback<void(MessageScan &)> visit)
{
    for (const Band band : {post_band, Band::Delayed}) {
        MessageScan scan(service.queue, band, Lane{0});
        for_each_row(scan, [&] {
            if (is_post_lane(scan.row().lane) && scan.envelope().service == service.id)
                visit(scan);
        });
    }
}

void move_row(MessageScan &scan, QueueId to)
{
    const MessageRow &row = scan.row();
    for (const QueueId queue : {row.queue, to})
        note_flow(queue, {.uncounted = true});
    scan.copy_to({to, row.band, row.lane}, scan.envelope());
    if (row.band < Band::Retained)
        note_arrival(to, row.band, row.lane, row.first());
    scan.remove();
}

} // namespace

void end_service(const Service &service)
{
    const text *error = error_about(BrokerError::FarServiceDropped, "has been dropped.", service);
    for_each_conversation(service, [&](Conversation &conversation) {
        const bool talks_to_itself = conversation.endpoint.row.far_service == service.id;
        end_conversation(conversation, {.error_body = error, .tell_far_side = !talks_to_itself});
    });

    for_each_post(service, [](MessageScan &scan) {
        const MessageRow &row = scan.row();
        remove_backoff(row.lane, kind_of(row.lane) == LaneKind::Posts ? row.last : 0);
        note_flow(row.queue, {.uncounted = true});
        scan.remove();
    });
    remove_delays(service.id);
    remove_dedup_keys(service.id);
}

void withdraw_contract(const Service &service, ContractId contract)
{
    const char *what = "no longer accepts the contract of the conversation.";
    const text *own_error = error_about(BrokerError::ServiceAltered, what, service);
    const text *far_error = error_about(BrokerError::FarServiceAltered, what, service);
    for_each_conversation(service, [&](Conversation &conversation) {
        const EndpointRow &row = conversation.endpoint.row;
        if (row.is_initiator || row.contract != contract || row.failed)
            return;
        send_farewell(row, far_error);
        fail_conversation(conversation, own_error);
    });
}

void move_service(const Service &service, QueueId to)
{
    const bool keeps_copies = find_queue(to)->retention;
    for_each_conversation(service, [&](Conversation &conversation) {
        const EndpointRow row = conversation.endpoint.row;
        move_to_queue(conversation, to);

        MessageScan waiting(row.queue, row.band(), row.lane(LaneKind::Timers), row.lane(LaneKind::Inbox));
        for_each_row(waiting, [&] { move_row(waiting, to); });
        MessageScan copies(row.queue, Band::Retained, row.lane(LaneKind::Received), row.lane(LaneKind::Sent));
        for_each_row(copies, [&] {
            if (keeps_copies)
                move_row(copies, to);
            else
                copies.remove();
        });
    });
    for_each_post(service, [&](MessageScan &scan) { move_row(scan, to); });
}

void discard_retained(QueueId queue)
{
    MessageScan scan(queue, Band::Retained, Lane{0});
    for_each_row(scan, [&] { scan.remove(); });
}

void discard_queue(QueueId queue)
{
    MessageScan scan(queue);
    for_each_row(scan, [&] { scan.remove(); });
    discard_dead_letters(queue);
    forget_hints(queue);
}

bool posts_outlive_their_contract()
{
    /* A post that crosses a route needs no contract here, and may be anywhere in the transport's tables. */
    bool found = !all_routes().empty();
    int rows = 0;
    for_each_queue([&](const Queue &queue) {
        for (const Band band : {post_band, Band::Delayed}) {
            MessageScan scan(queue.id, band, Lane{0});
            while (!found && scan.next()) {
                found = ++rows > most_rows_looked_at;
                if (found || !is_post_lane(scan.row().lane) || scan.version().life <= pg::Life::RemovedByMe ||
                    scan.row().type == MessageTypeId::Event)
                    continue;
                const Envelope envelope = scan.envelope();
                const Service *service = find_service(envelope.service.value_or(ServiceId{}));
                found = service == nullptr || !service->accepts(envelope.contract.value_or(ContractId{}));
            }
            scan.end();
        }
    });
    return found;
}

bool failed_conversations_exist()
{
    bool found = false;
    int rows = 0;
    for_each_endpoint([&](const EndpointRow &row) {
        const Service *far_service = find_service(row.far_service);
        found = ++rows > most_rows_looked_at || row.failed || far_service == nullptr ||
                find_contract(row.contract) == nullptr ||
                (row.is_initiator && !far_service->accepts(row.contract));
        return !found;
    });
    return found;
}

} // namespace broker
