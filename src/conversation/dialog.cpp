/*
 * dialog.cpp: the life of an endpoint and of its place in a group.
 */
#include "conversation/dialog.h"
#include "catalog/rights.h"
#include "conversation/orphans.h"
#include "conversation/remote.h"
#include "conversation/retention.h"
#include "conversation/send.h"
#include "conversation/timers.h"
#include "core/post_lanes.h"
#include "readiness/hints.h"
#include "readiness/ledger.h"
#include "storage/backoffs.h"
#include "storage/counter.h"
#include "storage/groups.h"

extern "C" {
#include "common/pg_prng.h"
}

namespace broker {

namespace {

/* Knowing an id grants nothing, so the random part need only keep databases apart. */
Uuid new_uuid(int64 serial)
{
    return make_uuid(serial, pg_prng_uint64(&pg_global_prng_state) | conversation_group_tag);
}

const Queue &require_queue_of(const Service &service)
{
    const Queue *queue = lock_queue_of(service.id);
    if (queue == nullptr)
        report_undefined("service", "services", service.name.c_str);
    return *queue;
}

void join_group(EndpointRow &endpoint, const Uuid &group)
{
    note_group_lock(endpoint.queue);
    if (post_group_of(group) || share_group(endpoint.queue, group, endpoint.service) != endpoint.service)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("conversation group %s does not belong to service \"%s\"", to_cstring(group),
                       text_to_cstring(name_of(endpoint.service))),
                errhint("A group holds the conversations of one service. Use another group id."));
    endpoint.group = group;
    endpoint.shares_group = true;
}

void leave_group(const EndpointRow &endpoint)
{
    if (endpoint.shares_group && !has_other_members(endpoint))
        remove_group(endpoint.queue, endpoint.group);
}

std::optional<Uuid> related_group_of(const DialogRequest &request)
{
    if (!request.related_conversation)
        return request.related_group;

    const EndpointRow related = open_conversation(*request.related_conversation).endpoint.row;
    if (related.service != request.from.id)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("conversation %s does not belong to service \"%s\"", to_cstring(related.handle),
                       request.from.name.c_str),
                errhint("Only conversations of one service can be related."));
    return related.group;
}

/* Spares a reader, which might be started just for this, the visit that would find the lanes empty. */
void withdraw_hint(const EndpointRow &ended, HintWalk &walk, const Visit &visit)
{
    if (visit.generation != 0 && !visit.known_empty) {
        note_taking({ended.queue, visit.band, visit.lane});
        walk.settle(visit, {});
    }
}

} // namespace

void require_acceptance(const Service &target, ContractId contract)
{
    if (!target.accepts(contract))
        ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
                errmsg("service \"%s\" does not accept contract \"%s\"", target.name.c_str,
                       text_to_cstring(name_of(contract))),
                errhint("Add the contract with broker.alter_service(), or use one that the service lists."));
}

Endpoint create_endpoint(EndpointRow row, const std::optional<Uuid> &related_group)
{
    const int64 serial = draw_numbers();
    row.handle = new_uuid(serial);
    row.timer_at = never;
    row.began_at = GetCurrentTimestamp();
    if (row.conversation_id.is_nil())
        row.conversation_id = new_uuid(serial);

    if (related_group)
        join_group(row, *related_group);
    else
        row.group = new_uuid(serial);
    start_lifetime(row);
    return insert_endpoint(row);
}

Uuid begin_dialog(const DialogRequest &request)
{
    const Queue &own_queue = require_queue_of(request.from);
    require_right(own_queue, Right::Converse);
    if (!request.remote) {
        require_right(require_queue_of(request.to), Right::SendTo);
        require_acceptance(*find_service(request.to.id), request.contract);
    }
    const text *far_name = request.remote ? request.remote->service : request.to.name.value;

    EndpointRow row{};
    row.is_initiator = true;
    row.queue = own_queue.id;
    row.service = request.from.id;
    row.far_service = request.to.id;
    row.contract = request.contract;
    row.expires_at = request.expires_at;
    row.priority = static_cast<int16>(priority_for(request.contract, request.from.id, view_of(far_name)));
    const Uuid handle = create_endpoint(row, related_group_of(request)).row.handle;
    if (request.remote)
        insert_far_side(handle, *request.remote);
    return handle;
}

void create_target(Conversation &initiator)
{
    EndpointRow &own = initiator.endpoint.row;
    if (is_remote(own.far_service))
        return create_proxy(initiator);
    const Queue *far_queue = lock_queue_of(own.far_service);
    if (far_queue == nullptr)
        report_far_side_ended(own);
    require_acceptance(*find_service(own.far_service), own.contract);

    EndpointRow row{};
    row.far_handle = own.handle;
    row.conversation_id = own.conversation_id;
    row.queue = far_queue->id;
    row.service = own.far_service;
    row.far_service = own.service;
    row.contract = own.contract;
    row.expires_at = own.expires_at;
    row.priority =
        static_cast<int16>(priority_for(own.contract, own.far_service, view_of(name_of(own.service))));
    row.far_priority = own.priority;

    own.far_handle = create_endpoint(row, std::nullopt).row.handle;
    own.far_priority = row.priority;
    update_endpoint(initiator.endpoint);
}

void move_conversation(Conversation &conversation, const Uuid &to_group)
{
    const EndpointRow before = conversation.endpoint.row;
    if (before.group == to_group)
        return;
    join_group(conversation.endpoint.row, to_group);
    update_endpoint(conversation.endpoint);
    leave_group(before);
}

void move_to_queue(Conversation &conversation, QueueId queue)
{
    EndpointRow &row = conversation.endpoint.row;
    const EndpointRow before = row;
    row.queue = queue;
    join_group(row, before.group);
    update_endpoint(conversation.endpoint);
    leave_group(before);
}

void end_conversation(Conversation &conversation, const Ending &ending)
{
    const EndpointRow &row = conversation.endpoint.row;
    const Recipient recipient = Recipient::of(row);
    HintWalk walk(row.queue);
    const Visit visit = walk.visit(row.band(), row.lane(LaneKind::Inbox));

    /* In this order, so that a sender whom the scan misses sees the endpoint go. */
    remove_endpoint(conversation.endpoint);
    if (empty_lanes(recipient, row.cursor, ending.keep_unread ? Unread::KeepMessages : Unread::Discard))
        withdraw_hint(row, walk, visit);
    else
        note_orphans(recipient);

    if (conversation.queue->retention)
        discard_retained(row);
    if (row.backing_off)
        remove_backoff(row.lane(LaneKind::Inbox));
    cancel_alarms(row);
    leave_group(row);
    note_ending(row.queue, row.lane(LaneKind::Inbox));

    if (ending.tell_far_side)
        send_farewell(row, ending.error_body);
    else if (is_remote(row.far_service) && !row.far_handle.is_nil())
        abandon_proxy(row.far_id(), nullptr);
    if (is_remote(row.far_service))
        remove_far_side(row.handle);
    conversation.endpoint.version.life = pg::Life::RemovedByMe;
}

void fail_conversation(Conversation &conversation, const text *error_body)
{
    conversation.endpoint.row.failed = true;
    update_endpoint(conversation.endpoint);
    cancel_lifetime(conversation.endpoint.row);
    send_notice(conversation.endpoint.row, MessageTypeId::Error, error_body);
}

} // namespace broker
