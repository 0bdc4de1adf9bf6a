/*
 * shared.h: the shared memory of this layer. Private to it.
 *
 * One lock covers the ready set, the queues' states, their waiters and the strikes. It is a leaf: nothing
 * else is locked, read from a page or allocated under it, and latches are set after it is released.
 */
#pragma once

#include "core/ready_set.h"
#include "core/strikes.h"
#include "pg/shared_memory.h"
#include "readiness/figures.h"
#include "readiness/queues.h"
#include "readiness/waiters.h"

extern "C" {
#include "lib/ilist.h"
#include "storage/latch.h"
}

namespace broker::readiness {

struct QueueState {
    QueueKey key;
    QueueHints hints;
    dlist_head waiters;
    bool watched;
    bool launcher_told;
    bool has_strikes;
    uint64 wakes;         /* rises whenever a message may have become receivable */
    uint64 wakes_settled; /* what it was when the last receive that came back empty began */
    uint64 receives;
    TimestampTz busy_since;
    TimestampTz last_empty;
    Figures figures;

    [[nodiscard]] bool has_work() const { return wakes != wakes_settled && hints.may_have_free_messages(); }
};

struct Waiter {
    dlist_node node;
    QueueState *queue; /* null unless it is on a list; a queue with waiters keeps its state */
    Latch *latch;
    Interest interest;
    bool woken;
};

/* Written by its process alone, without the lock. */
struct alignas(PG_CACHE_LINE_SIZE) Process {
    volatile TransactionId committing; /* from before its commit until the figures include it */
};

struct Shared {
    ReadySet ready_set;
    Strikes strikes;
    Waiter *waiters; /* one for each process */
    Process *processes;
    HTAB *queues;
    LWLock *lock;
    uint64 censuses = 0;
};

extern Shared *shared;

inline void lock(LWLockMode mode = LW_EXCLUSIVE)
{
    LWLockAcquire(shared->lock, mode);
}

/* Also sets the latches that wake() and offer() chose. */
void unlock();

inline Holder this_process()
{
    return Holder{MyProcPid};
}

/* The rest need the lock. A queue without a state is one whose bands are all incomplete. */
QueueState *find_state(QueueKey key);
QueueState *find_state(QueueId queue);

template <typename Visitor>
void for_each_state(const Visitor &visit)
{
    HASH_SEQ_STATUS status;
    hash_seq_init(&status, shared->queues);
    while (auto *state = static_cast<QueueState *>(hash_seq_search(&status)))
        visit(*state);
}

/* Makes the state if need be, at the cost of an idle queue's. Null if every state is in use. */
QueueState *enter_state(QueueId queue);

/* The same, but releases the lock and raises 53400 instead. */
QueueState &require_state(QueueId queue);

/* Call before adding a hint. Keeps a few backlogs that nobody reads from leaving none for this queue. */
void make_room(const QueueState &state);

/* Something may have become receivable: wakes one waiter that takes anything, and all that are choosy. */
void wake(QueueState &state);

/* Wakes those who wait for one conversation whose inbox is in the range, which may be empty. */
void wake_waiters_for(QueueState &state, Lane first, Lane last);

/* Passes work that is left on to one waiter that takes anything, or else to the launcher. */
void offer(QueueState &state);

} // namespace broker::readiness
