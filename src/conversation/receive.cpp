/*
 * receive.cpp: looking at a queue, and sleeping between looks.
 */
#include "conversation/receive.h"
#include "conversation/conversation.h"
#include "conversation/search.h"
#include "readiness/waiters.h"

extern "C" {
#include "utils/inval.h"
}

namespace broker {

bool (*receive_should_yield)(QueueId queue) = nullptr;
void (*receive_took)(QueueId queue, int64 count) = nullptr;

namespace {

void require_enabled(const Queue &queue)
{
    if (!queue.enabled)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("queue %s is disabled", queue.name),
                errhint("Call broker.alter_queue(%s, enabled => true).", quote_literal_cstr(queue.name)));
}

void visit_conversation(Taker &taker, const Uuid &handle, Interest &interest)
{
    const Endpoint endpoint = read_endpoint(EndpointId{serial_of(handle)});
    if (!endpoint.exists() || endpoint.row.handle != handle)
        report_unknown_conversation(handle);
    if (endpoint.row.queue != taker.queue())
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("conversation %s does not belong to queue %s", to_cstring(handle),
                       find_queue(taker.queue())->name),
                errhint("Each side has its own handle. broker.conversation_endpoints shows its queue."));

    interest.lane = endpoint.row.lane(LaneKind::Inbox);
    interest.band = endpoint.row.band();
    taker.visit(taker.walk().visit(interest.band, interest.lane));
}

Outcome look(const Queue &queue, const ReceiveRequest &request, Intent intent, MessageSink sink,
             Interest &interest)
{
    if (holds_suspect(queue.id))
        return {.group = std::nullopt, .held_back = true};
    publish_arrivals();

    /* Before any hint is read, so that every message that it sees has been published. */
    PushActiveSnapshot(request.snapshot != nullptr ? request.snapshot : GetLatestSnapshot());
    Taker taker(queue, request, intent, GetActiveSnapshot(), sink);
    if (request.conversation)
        visit_conversation(taker, *request.conversation, interest);
    else if (request.group)
        search_group(taker, *request.group);
    else
        search_queue(taker);
    taker.end();
    PopActiveSnapshot();

    const Outcome &outcome = taker.outcome();
    if (outcome.found && intent != Intent::Look)
        taker.walk().finish_with_messages();
    else if (!outcome.found && !request.conversation && !request.group && !outcome.held_back &&
             !(outcome.saw_newer && request.snapshot != nullptr))
        taker.walk().finish_empty();
    return outcome;
}

/* Whether to sleep would be of no use, or would keep others from a group for nothing. */
bool ends_the_wait(const Outcome &outcome, const ReceiveRequest &request)
{
    return outcome.found || outcome.locked_in_vain || outcome.held_back ||
           (outcome.saw_newer && request.snapshot != nullptr) || request.wait_until == 0 ||
           request.wait_until <= GetCurrentTimestamp();
}

/* Holds no lock of the broker's while asleep, unless the transaction had it already. */
const Queue &await_change(const Queue &queue, const Interest &interest, std::optional<TimestampTz> until)
{
    unlock_queue(queue);
    if (until) {
        pg::release_table_locks();
        sleep_until(*until);
    }

    /* A change of definitions wakes those who have enlisted, and has been sent to those who have not. */
    enlist(queue.id, interest);
    AcceptInvalidationMessages();
    const Queue *fresh = lock_queue(queue.id);
    if (fresh == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("queue %s was dropped during the wait", queue.name),
                errhint("Create it again with broker.create_queue()."));
    return *fresh;
}

Outcome look_and_wait(const Queue &locked_queue, const ReceiveRequest &request, Intent intent,
                      MessageSink sink, bool will_receive)
{
    /* A transaction that has written may hold a group, whose messages nobody else can be woken for. */
    Interest interest{will_receive && !request.conversation && !request.group &&
                      !TransactionIdIsValid(GetTopTransactionIdIfAny())};
    const Queue *queue = &locked_queue;
    Outcome outcome;

    for (bool enlisted = false;; enlisted = true) {
        require_enabled(*queue);
        if (receive_should_yield != nullptr && !request.conversation && !request.group &&
            receive_should_yield(queue->id)) {
            stop_waiting(true);
            return {};
        }
        outcome = look(*queue, request, intent, sink, interest);
        if (ends_the_wait(outcome, request))
            break;

        /* The first look is made without enlisting, as it mostly finds something. */
        queue = &await_change(*queue, interest, enlisted ? std::optional(request.wait_until) : std::nullopt);
    }
    stop_waiting(!outcome.found);
    return outcome;
}

constexpr auto ignore_message = [](const Message &) {};

} // namespace

int64 receive(const Queue &queue, const ReceiveRequest &request, MessageSink sink)
{
    const int64 count = look_and_wait(queue, request, Intent::Take, sink, true).messages;
    if (count > 0 && receive_took != nullptr)
        receive_took(queue.id, count);
    return count;
}

std::optional<Uuid> lock_next_group(const Queue &queue, const ReceiveRequest &request)
{
    return look_and_wait(queue, request, Intent::Lock, ignore_message, true).group;
}

bool has_ready_message(const Queue &queue)
{
    Interest unused{};
    return queue.enabled && look(queue, {}, Intent::Look, ignore_message, unused).found;
}

bool wait_for_message(const Queue &queue, TimestampTz until, bool will_receive)
{
    ReceiveRequest request;
    request.wait_until = until;
    return look_and_wait(queue, request, Intent::Look, ignore_message, will_receive).found;
}

} // namespace broker
