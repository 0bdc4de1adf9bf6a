/*
 * counter.cpp: one counter for each database, in shared memory, that reserves blocks from a sequence.
 *
 * nextval() would cost a buffer lock for every message, and change what lastval() tells the application.
 * A block's reservation is in the WAL before any row that uses it, so no number comes back after a crash.
 */
#include "storage/counter.h"
#include "catalog/identity.h"
#include "pg/sequence.h"
#include "pg/shared_memory.h"
#include "pg/table.h"

extern "C" {
#include "storage/spin.h"
}

namespace broker {

namespace {

constexpr int64 block_size = 100000;

struct Counter {
    Oid database;
    Oid sequence; /* another one after DROP and CREATE EXTENSION */
    slock_t mutex;
    int64 next;
    int64 end;
};

constinit pg::Table sequence{"sb_counter"};
HTAB *counters = nullptr;
LWLock *counters_lock = nullptr;
Counter *own_counter = nullptr;

Counter &find_counter()
{
    if (own_counter == nullptr) {
        LWLockAcquire(counters_lock, LW_EXCLUSIVE);
        bool found = false;
        own_counter = static_cast<Counter *>(hash_search(counters, &MyDatabaseId, HASH_ENTER_NULL, &found));
        if (own_counter != nullptr && !found) {
            own_counter->sequence = InvalidOid;
            SpinLockInit(&own_counter->mutex);
        }
        LWLockRelease(counters_lock);
    }
    if (own_counter == nullptr)
        pg::report_too_many_databases();
    return *own_counter;
}

std::optional<int64> try_draw(Counter &counter, int64 count)
{
    const Oid expected = sequence.oid();
    std::optional<int64> first;
    SpinLockAcquire(&counter.mutex);
    if (counter.sequence == expected && counter.end - counter.next >= count) {
        first = counter.next;
        counter.next += count;
    }
    SpinLockRelease(&counter.mutex);
    return first;
}

void reserve(Counter &counter, int64 count)
{
    const Oid oid = sequence.oid();
    int64 next = *pg::last_value(oid);
    if (counter.sequence != oid && is_paused_copy())
        next = std::max(next, pg::highest_stored("sb_highest_number") + 1);
    const int64 end = next + count + block_size;
    pg::set_last_value(oid, end);

    SpinLockAcquire(&counter.mutex);
    counter.sequence = oid;
    counter.next = next;
    counter.end = end;
    SpinLockRelease(&counter.mutex);
}

} // namespace

int64 draw_numbers(int64 count)
{
    Counter &counter = find_counter();
    if (const std::optional<int64> first = try_draw(counter, count))
        return *first;

    sequence.lock_key(0);
    std::optional<int64> first;
    while (!(first = try_draw(counter, count)))
        reserve(counter, count);
    sequence.unlock_key(0);
    return *first;
}

std::optional<int64> peek_number()
{
    return try_draw(find_counter(), 0);
}

void discard_reserved_numbers()
{
    Counter &counter = find_counter();
    SpinLockAcquire(&counter.mutex);
    counter.sequence = InvalidOid;
    SpinLockRelease(&counter.mutex);
}

void forget_counter(Oid database)
{
    LWLockAcquire(counters_lock, LW_EXCLUSIVE);
    hash_search(counters, &database, HASH_REMOVE, nullptr);
    LWLockRelease(counters_lock);
}

void init_counters()
{
    pg::request_shared_memory(
        "service_broker counters", [] { return size_t{1}; },
        [](void *, LWLock *lock, bool) {
            counters_lock = lock;
            counters = pg::shared_hash("service_broker counter table", pg::max_databases, sizeof(Oid),
                                       sizeof(Counter));
        },
        [] { return hash_estimate_size(pg::max_databases, sizeof(Counter)); });
}

} // namespace broker
