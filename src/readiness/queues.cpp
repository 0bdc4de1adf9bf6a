/*
 * queues.cpp: the table of queue states, and who is woken for a queue.
 */
#include <new>

#include "pg/settings.h"
#include "readiness/chores.h"
#include "readiness/shared.h"

namespace broker::readiness {

Shared *shared = nullptr;

namespace {

/* Setting a latch may hand over the processor, which should not happen under the lock. */
std::array<Latch *, 32> latches_to_set;
size_t latch_count = 0;
bool launcher_to_wake = false;

size_t waiters_size()
{
    return MAXALIGN(MaxBackends * sizeof(Waiter));
}

size_t processes_size()
{
    return MaxBackends * sizeof(Process);
}

size_t block_size()
{
    return CACHELINEALIGN(sizeof(Shared)) + processes_size() + waiters_size() +
           ReadySet::memory_for(settings::ready_set_size);
}

void attach(void *memory, LWLock *lock, bool fresh)
{
    HTAB *queues =
        pg::shared_hash("service_broker queues", settings::max_queues, sizeof(QueueKey), sizeof(QueueState));
    shared = static_cast<Shared *>(memory);
    if (!fresh)
        return;

    char *processes = static_cast<char *>(memory) + CACHELINEALIGN(sizeof(Shared));
    char *waiters = processes + processes_size();
    std::fill_n(processes, processes_size() + waiters_size(), 0);
    new (shared) Shared{ReadySet(waiters + waiters_size(), settings::ready_set_size),
                        {},
                        reinterpret_cast<Waiter *>(waiters),
                        reinterpret_cast<Process *>(processes),
                        queues,
                        lock};
}

template <typename Visitor>
void for_each_waiter(QueueState &state, const Visitor &visit)
{
    for (dlist_node *node = state.waiters.head.next; node != &state.waiters.head; node = node->next)
        if (!visit(*reinterpret_cast<Waiter *>(node)))
            return;
}

bool is_pinned(QueueState &state)
{
    return state.watched || !dlist_is_empty(&state.waiters);
}

void remove_state(QueueState &state)
{
    shared->ready_set.forget(state.hints);
    hash_search(shared->queues, &state.key, HASH_REMOVE, nullptr);
    state.key.database = InvalidOid; /* for find_state() in other backends */
}

/* Frees an eighth of the table at a time, so that the walk is rare. */
void evict_states()
{
    int wanted = settings::max_queues / 8;
    for (const bool even_with_hints : {false, true}) {
        for_each_state([&](QueueState &state) {
            if (wanted > 0 && !is_pinned(state) && (even_with_hints || state.hints.count == 0)) {
                remove_state(state);
                wanted--;
            }
        });
    }
}

void rouse(Waiter &waiter)
{
    if (waiter.woken)
        return;
    waiter.woken = true;
    if (latch_count < latches_to_set.size())
        latches_to_set[latch_count++] = waiter.latch;
    else
        SetLatch(waiter.latch);
}

void wake_everybody(QueueState &state)
{
    wake(state);
    for_each_waiter(state, [](Waiter &waiter) {
        rouse(waiter);
        return true;
    });
}

void forget_state(QueueState &state)
{
    if (!is_pinned(state)) {
        remove_state(state);
        return;
    }
    shared->ready_set.forget(state.hints);
    state.figures.doubt(Certainty::Unknown);
    wake_everybody(state);
}

} // namespace

void unlock()
{
    LWLockRelease(shared->lock);
    while (latch_count > 0)
        SetLatch(latches_to_set[--latch_count]);
    if (std::exchange(launcher_to_wake, false))
        wake_launcher();
}

/* A receive asks several times for each lane. A shared hash table never moves or frees an entry. */
QueueState *find_state(QueueKey key)
{
    static QueueState *last_found = nullptr;
    if (last_found == nullptr || last_found->key != key)
        last_found = static_cast<QueueState *>(hash_search(shared->queues, &key, HASH_FIND, nullptr));
    return last_found;
}

QueueState *find_state(QueueId queue)
{
    return find_state(QueueKey{MyDatabaseId, queue});
}

QueueState *enter_state(QueueId queue)
{
    if (QueueState *state = find_state(queue))
        return state;
    if (hash_get_num_entries(shared->queues) >= settings::max_queues)
        evict_states();

    const QueueKey key{MyDatabaseId, queue};
    auto *state = static_cast<QueueState *>(hash_search(shared->queues, &key, HASH_ENTER_NULL, nullptr));
    if (state != nullptr) {
        *state = {};
        state->key = key;
        state->wakes = 1;
        dlist_init(&state->waiters);
        shared->ready_set.forget(state->hints);
    }
    return state;
}

QueueState &require_state(QueueId queue)
{
    QueueState *state = enter_state(queue);
    if (state == nullptr) {
        unlock();
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("more than %d queues have activation or waiters", settings::max_queues),
                errhint("Raise service_broker.max_queues and restart the server."));
    }
    return *state;
}

void make_room(const QueueState &state)
{
    const auto small_share = static_cast<uint32>(settings::ready_set_size) / 64;
    if (shared->ready_set.free_count() > small_share || state.hints.count > small_share)
        return;
    QueueState *largest = nullptr;
    for_each_state([&](QueueState &other) {
        if (largest == nullptr || other.hints.count > largest->hints.count)
            largest = &other;
    });
    if (largest != nullptr && largest != &state)
        shared->ready_set.evict(largest->hints);
}

void offer(QueueState &state)
{
    if (!state.hints.may_have_free_messages()) {
        state.busy_since = 0;
        return;
    }

    bool handed_over = false;
    for_each_waiter(state, [&](Waiter &waiter) {
        handed_over = waiter.interest.takes_anything && !waiter.woken;
        if (handed_over)
            rouse(waiter);
        return !handed_over;
    });

    if (state.watched && state.has_work()) {
        if (state.busy_since == 0)
            state.busy_since = GetCurrentTimestamp();
        if (!handed_over && !std::exchange(state.launcher_told, true))
            launcher_to_wake = true;
    }
}

void wake(QueueState &state)
{
    if (!state.hints.may_have_messages())
        return;
    state.wakes++;
    for_each_waiter(state, [&](Waiter &waiter) {
        const Interest &interest = waiter.interest;
        if (!interest.takes_anything &&
            (interest.lane == Lane::None ||
             !shared->ready_set.visit(state.hints, interest.band, interest.lane, Holder{}).known_empty))
            rouse(waiter);
        return true;
    });
    offer(state);
}

void wake_waiters_for(QueueState &state, Lane first, Lane last)
{
    if (first > last)
        return;
    for_each_waiter(state, [&](Waiter &waiter) {
        if (waiter.interest.lane >= first && waiter.interest.lane <= last)
            rouse(waiter);
        return true;
    });
}

} // namespace broker::readiness

namespace broker {

using namespace readiness;

void watch_queue(QueueId queue)
{
    lock();
    QueueState &state = require_state(queue);
    state.watched = true;
    state.launcher_told = false;
    unlock();
}

void unwatch_queue(QueueKey key)
{
    lock();
    if (QueueState *state = find_state(key))
        state->watched = false;
    unlock();
}

QueueLoad inspect_queue(QueueKey key)
{
    const TimestampTz now = GetCurrentTimestamp();
    QueueLoad load{};

    lock();
    if (QueueState *state = find_state(key)) {
        load.has_work = state->has_work();
        if (!load.has_work)
            state->launcher_told = false;
        else if (state->busy_since == 0)
            state->busy_since = now;
        load.busy_since = state->busy_since;
        load.receives = state->receives;
        load.last_empty = state->last_empty;
        for_each_waiter(*state, [&](const Waiter &waiter) {
            load.waiters++;
            load.idle_readers += static_cast<int>(waiter.interest.takes_anything && !waiter.woken);
            return true;
        });
    }
    unlock();
    return load;
}

void wake_database(Oid database)
{
    lock();
    for_each_state([&](QueueState &state) {
        if (state.key.database == database)
            wake_everybody(state);
    });
    unlock();
}

void forget_hints(Oid database)
{
    lock();
    for_each_state([&](QueueState &state) {
        if (state.key.database == database)
            forget_state(state);
    });
    shared->strikes.forget(database);
    unlock();
}

void forget_hints(QueueId queue)
{
    lock();
    if (QueueState *state = find_state(queue))
        forget_state(*state);
    unlock();
}

void init_queue_states()
{
    pg::request_shared_memory("service_broker ready set", block_size, attach,
                              [] { return hash_estimate_size(settings::max_queues, sizeof(QueueState)); });
}

} // namespace broker
