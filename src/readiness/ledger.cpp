/*
 * ledger.cpp: publishing, releasing and waking as transactions end.
 *
 * Lanes are published just before the commit, so that nobody can see a sender's other rows and miss its
 * message. Waiters are woken just after it, when the message can be seen and the group locks are gone. What
 * runs after a commit or in a rollback allocates nothing and cannot fail.
 */
#include "readiness/ledger.h"
#include "pg/settings.h"
#include "pg/sql_version.h"
#include "pg/table.h"
#include "pg/vector.h"
#include "readiness/hints.h"
#include "readiness/shared.h"
#include "readiness/waiters.h"

extern "C" {
#include "tcop/utility.h"
#include "utils/resowner.h"
}

namespace broker {

using namespace readiness;

namespace {

struct Arrival {
    QueueId queue;
    Publication publication;
};

struct TouchedQueue {
    QueueId id;
    uint32 unlisted_bands; /* a bit for each band whose arrivals did not fit the list */

    /* The inboxes of the sides that were ended lie between these. */
    Lane first_ended = Lane{PG_INT64_MAX};
    Lane last_ended = Lane::None;
};

struct QueueFlow {
    QueueId queue;
    SubTransactionId subtransaction;
    Flow flow;
};

struct Reprieve {
    StrikeLane lane;
    Ordinal ordinal;
    int32 attempts;
};

/* Done only once other backends have been sent this transaction's invalidations. */
struct Requests {
    uint32 chores = 0; /* a bit for each */
    std::array<TimestampTz, chore_count> due{};
    bool wake_database = false;
    bool forget_hints = false;
};

struct Ledger {
    pg::Vector<TouchedQueue> queues;
    pg::Vector<Arrival> arrivals;
    pg::Vector<Taking> takings;
    pg::Vector<QueueFlow> flows;
    pg::Vector<Reprieve> reprieves;
    Requests requests;
};

constinit Ledger ledger;
constinit Requests committed_requests;

ProcessUtility_hook_type next_utility_hook = nullptr;

TouchedQueue &touch(QueueId queue)
{
    for (TouchedQueue &touched : ledger.queues)
        if (touched.id == queue)
            return touched;
    return ledger.queues.append({queue, 0}, TopTransactionContext);
}

bool merge(Arrival &into, const Arrival &arrival)
{
    if (into.queue != arrival.queue || into.publication.lane != arrival.publication.lane)
        return false;
    into.publication.oldest = std::min(into.publication.oldest, arrival.publication.oldest);
    into.publication.mark = std::min(into.publication.mark, arrival.publication.mark);
    return true;
}

/* Leaves one arrival for each lane, oldest first. */
void compact_arrivals()
{
    pg::Vector<Arrival> &arrivals = ledger.arrivals;
    std::sort(arrivals.begin(), arrivals.end(), [](const Arrival &a, const Arrival &b) {
        return std::pair(a.queue, a.publication.lane) < std::pair(b.queue, b.publication.lane);
    });
    size_t kept = 0;
    for (const Arrival &arrival : arrivals)
        if (kept == 0 || !merge(arrivals[kept - 1], arrival))
            arrivals[kept++] = arrival;
    arrivals.truncate(kept);
    std::sort(arrivals.begin(), arrivals.end(),
              [](const Arrival &a, const Arrival &b) { return a.publication.oldest < b.publication.oldest; });
}

/* Lets others have the lock now and then during a long list. */
void pace(size_t done)
{
    if (done % 256 == 255) {
        unlock();
        lock();
    }
}

void wake_touched_queues()
{
    for (const TouchedQueue &touched : ledger.queues)
        if (QueueState *state = find_state(touched.id)) {
            wake(*state);
            wake_waiters_for(*state, touched.first_ended, touched.last_ended);
        }
}

/* The takings of a subtransaction, and of those that it committed, are the last of the list. */
std::span<const Taking> takings_since(SubTransactionId subtransaction)
{
    const Taking *first = ledger.takings.end();
    while (first != ledger.takings.begin() && first[-1].subtransaction >= subtransaction)
        first--;
    return {first, ledger.takings.end()};
}

const Taking *last_taking_with_messages(QueueId queue)
{
    for (size_t i = ledger.takings.size(); i-- > 0;)
        if (ledger.takings[i].queue == queue && ledger.takings[i].count > 0)
            return &ledger.takings[i];
    return nullptr;
}

void set_committing(TransactionId transaction)
{
    shared->processes[pg::process_number()].committing = transaction;
}

void add_to_figures(TimestampTz now)
{
    for (size_t i = 0; i < ledger.flows.size(); pace(i++))
        if (QueueState *state = enter_state(ledger.flows[i].queue))
            state->figures.add(ledger.flows[i].flow);

    /* One lookup for a run of takings from one queue. */
    int64 count = 0;
    for (size_t i = 0; i < ledger.takings.size(); pace(i++)) {
        const QueueId queue = ledger.takings[i].queue;
        count += ledger.takings[i].count;
        if (i + 1 < ledger.takings.size() && ledger.takings[i + 1].queue == queue)
            continue;
        if (QueueState *state = find_state(queue))
            state->figures.add_received(count, now);
        count = 0;
    }
}

void commit()
{
    const TimestampTz now = GetCurrentTransactionStopTimestamp();
    lock();
    add_to_figures(now);
    pg_write_barrier();
    set_committing(InvalidTransactionId);
    for (size_t i = 0; i < ledger.takings.size(); pace(i++))
        if (QueueState *state = find_state(ledger.takings[i].queue))
            shared->ready_set.release(state->hints, ledger.takings[i].lane, this_process());
    for (const Reprieve &reprieve : ledger.reprieves)
        shared->strikes.reprieve(reprieve.lane, reprieve.ordinal, reprieve.attempts);
    wake_touched_queues();
    unlock();
}

/* Puts the lanes back as they were: the first taken ends up first. */
void give_back(std::span<const Taking> takings)
{
    for (size_t i = takings.size(); i-- > 0; pace(i)) {
        const Taking &taking = takings[i];
        QueueState *state = find_state(taking.queue);
        if (state == nullptr)
            continue;

        /* Where nothing ever parks a failing message, it goes to the back so that the others get a turn. */
        const bool urgent = taking.count > 0 && taking.max_attempts > 0 && !failure_is_blameless();
        const Ordinal mark = kind_of(taking.lane) == LaneKind::Posts ? taking.first : 0;
        shared->ready_set.publish(state->hints, {taking.lane, taking.first, mark, taking.band, urgent});
        if (taking.count > 0 && !urgent)
            shared->ready_set.send_to_back(state->hints, taking.lane);
        shared->ready_set.release(state->hints, taking.lane, this_process());
    }
}

void roll_back(SubTransactionId subtransaction)
{
    const std::span<const Taking> takings = takings_since(subtransaction);
    bool condemned = false;
    while (!ledger.flows.empty() && ledger.flows.back().subtransaction >= subtransaction)
        ledger.flows.truncate(ledger.flows.size() - 1);
    set_committing(InvalidTransactionId);

    lock();
    for (const TouchedQueue &touched : ledger.queues)
        condemned |= count_rollback(touched.id, takings);
    give_back(takings);
    wake_touched_queues();
    unlock();

    ledger.takings.truncate(ledger.takings.size() - takings.size());
    if (condemned)
        request_chore(MyDatabaseId, Chore::Poison);
}

/* Nothing tells us how a prepared transaction ends, so its lanes get hints that hold either way. */
void prepare()
{
    const TimestampTz now = GetCurrentTimestamp();
    lock();
    add_to_figures(now);
    for (const TouchedQueue &touched : ledger.queues)
        if (QueueState *state = find_state(touched.id))
            state->figures.doubt(Certainty::Rough);
    give_back(takings_since(TopSubTransactionId));
    unlock();
}

void on_transaction_event(XactEvent event, void *)
{
    const bool touched = !ledger.queues.empty();
    switch (event) {
    case XACT_EVENT_PRE_COMMIT:
        if (touched)
            set_committing(GetTopTransactionIdIfAny());
        [[fallthrough]];
    case XACT_EVENT_PRE_PREPARE:
        publish_arrivals();
        return;
    case XACT_EVENT_COMMIT:
        if (touched)
            commit();
        committed_requests = ledger.requests;
        break;
    case XACT_EVENT_PREPARE:
        if (touched)
            prepare();
        break;
    case XACT_EVENT_ABORT:
        abandon_walk();
        stop_waiting(true);
        if (touched)
            roll_back(TopSubTransactionId);
        break;
    default:
        return;
    }
    ledger = {};
    forget_failure();
}

void on_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId, void *)
{
    if (event != SUBXACT_EVENT_ABORT_SUB)
        return;
    abandon_walk();
    stop_waiting(true);
    if (!ledger.queues.empty())
        roll_back(subtransaction);
}

void carry_out(const Requests &requests)
{
    if (requests.forget_hints)
        forget_hints(MyDatabaseId);
    if (requests.wake_database)
        wake_database(MyDatabaseId);
    for (int chore = 0; chore < chore_count; chore++)
        if ((requests.chores & 1U << chore) != 0)
            request_chore(MyDatabaseId, static_cast<Chore>(chore), requests.due[chore]);
}

/* Transaction callbacks run before invalidations are sent, and this one after. */
void on_resource_release(ResourceReleasePhase phase, bool, bool, void *)
{
    if (phase == RESOURCE_RELEASE_AFTER_LOCKS && committed_requests.chores != 0)
        carry_out(std::exchange(committed_requests, {}));
}

void request_everything(Requests &requests)
{
    requests.chores = (1U << chore_count) - 1;
    requests.due.fill(at_once);
    requests.wake_database = true;
}

bool ends_prepared_transaction(const Node *statement)
{
    if (!IsA(statement, TransactionStmt))
        return false;
    const TransactionStmtKind kind = reinterpret_cast<const TransactionStmt *>(statement)->kind;
    return kind == TRANS_STMT_COMMIT_PREPARED || kind == TRANS_STMT_ROLLBACK_PREPARED;
}

/* COMMIT PREPARED and ROLLBACK PREPARED run no callbacks of the transaction that they end. */
void watch_utility(PlannedStmt *statement, const char *source, bool read_only_tree,
                   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
                   DestReceiver *destination, QueryCompletion *completion)
{
    const bool ends_prepared = ends_prepared_transaction(statement->utilityStmt);
    (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
        statement, source, read_only_tree, context, parameters, environment, destination, completion);
    if (!ends_prepared)
        return;

    /* The outcome stands, so a cancel must not come between it and the wake-up. */
    HOLD_INTERRUPTS();
    if (pg::extension_usable()) {
        Requests requests;
        request_everything(requests);
        carry_out(requests);
        doubt_figures(MyDatabaseId);
    }
    RESUME_INTERRUPTS();
}

} // namespace

void note_arrival(QueueId queue, Band band, Lane lane, Ordinal first)
{
    TouchedQueue &touched = touch(queue);
    const uint32 band_bit = 1U << static_cast<int>(band);
    const Ordinal mark = kind_of(lane) == LaneKind::Inbox ? no_ordinal : first;
    const Arrival arrival{queue, {hinted_lane(lane), first, mark, band, false}};

    pg::Vector<Arrival> &arrivals = ledger.arrivals;
    if (!arrivals.empty() && merge(arrivals.back(), arrival))
        return;

    /* The list stops growing where the ready set could not take more anyway. */
    const size_t longest = std::max(1024, settings::ready_set_size);
    if (arrivals.size() >= 64 && arrivals.full()) {
        const size_t before = arrivals.size();
        compact_arrivals();
        if (arrivals.size() > before / 2 && before >= longest) {
            for (const Arrival &unlisted : arrivals)
                touch(unlisted.queue).unlisted_bands |= 1U << static_cast<int>(unlisted.publication.band);
            arrivals.truncate(0);
        } else if (arrivals.size() > before / 2)
            arrivals.reserve(2 * before);
    }
    if ((touched.unlisted_bands & band_bit) == 0)
        arrivals.append(arrival, TopTransactionContext);
}

void note_flow(QueueId queue, const Flow &flow)
{
    touch(queue);

    /* What a committed subtransaction did shares the fate of its parent. */
    const SubTransactionId present = GetCurrentSubTransactionId();
    for (size_t i = ledger.flows.size(); i-- > 0 && ledger.flows[i].subtransaction >= present;) {
        if (ledger.flows[i].queue != queue)
            continue;
        Flow &sum = ledger.flows[i].flow;
        sum.sent += flow.sent;
        sum.change = sum.change + flow.change;
        sum.uncounted |= flow.uncounted;
        return;
    }
    ledger.flows.append({queue, present, flow}, TopTransactionContext);
}

void publish_arrivals()
{
    const auto has_unlisted = [](const TouchedQueue &touched) { return touched.unlisted_bands != 0; };
    if (ledger.arrivals.empty() && std::none_of(ledger.queues.begin(), ledger.queues.end(), has_unlisted))
        return;

    lock();
    for (TouchedQueue &touched : ledger.queues) {
        QueueState *state = has_unlisted(touched) ? find_state(touched.id) : nullptr;
        for (int band = 0; state != nullptr && band < ready_band_count; band++)
            if ((touched.unlisted_bands & 1U << band) != 0)
                shared->ready_set.publish_all(state->hints, static_cast<Band>(band));
        touched.unlisted_bands = 0;
    }
    for (size_t i = 0; i < ledger.arrivals.size(); pace(i++)) {
        if (QueueState *state = enter_state(ledger.arrivals[i].queue)) {
            make_room(*state);
            shared->ready_set.publish(state->hints, ledger.arrivals[i].publication);
        }
    }
    unlock();
    ledger.arrivals.truncate(0);
}

void note_taking(const Taking &taking)
{
    touch(taking.queue);
    if (taking.count > 0)
        watch_for_failure();

    const SubTransactionId present = GetCurrentSubTransactionId();
    Taking *last = ledger.takings.empty() ? nullptr : &ledger.takings.back();
    if (last == nullptr || last->subtransaction != present || last->queue != taking.queue ||
        last->lane != taking.lane) {
        ledger.takings.append(taking, TopTransactionContext).subtransaction = present;
        return;
    }
    last->first = std::min(last->first, taking.first);
    last->last = std::max(last->last, taking.last);
    last->count += taking.count;
    last->max_attempts = std::max(last->max_attempts, taking.max_attempts);
    last->recorded_attempts = std::max(last->recorded_attempts, taking.recorded_attempts);
    last->is_suspect |= taking.is_suspect;
}

bool holds_messages(QueueId queue)
{
    return last_taking_with_messages(queue) != nullptr;
}

bool holds_suspect(QueueId queue)
{
    const Taking *last = last_taking_with_messages(queue);
    return last != nullptr && last->is_suspect;
}

void reprieve_at_commit(QueueId queue, Lane lane, Ordinal ordinal, int32 attempts)
{
    touch(queue);
    ledger.reprieves.append({{MyDatabaseId, queue, lane}, ordinal, attempts}, TopTransactionContext);
}

void note_group_lock(QueueId queue)
{
    touch(queue);
}

void note_ending(QueueId queue, Lane inbox)
{
    TouchedQueue &touched = touch(queue);
    touched.first_ended = std::min(touched.first_ended, inbox);
    touched.last_ended = std::max(touched.last_ended, inbox);
}

void request_chore_at_commit(Chore chore, TimestampTz due)
{
    register_database();
    Requests &requests = ledger.requests;
    const auto index = static_cast<size_t>(chore);
    requests.due[index] = (requests.chores & 1U << index) != 0 ? std::min(requests.due[index], due) : due;
    requests.chores |= 1U << index;
}

void note_definitions_changed()
{
    request_chore_at_commit(Chore::Definitions);
    ledger.requests.wake_database = true;
}

void note_bulk_change()
{
    register_database();
    request_everything(ledger.requests);
    ledger.requests.forget_hints = true;
}

void init_ledger()
{
    RegisterXactCallback(on_transaction_event, nullptr);
    RegisterSubXactCallback(on_subtransaction_event, nullptr);
    RegisterResourceReleaseCallback(on_resource_release, nullptr);
    next_utility_hook = ProcessUtility_hook;
    ProcessUtility_hook = watch_utility;
}

} // namespace broker
