/*
 * places.cpp: a cache in shared memory. An entry is one atomic word, so it needs no lock.
 */
#include "storage/places.h"
#include "pg/shared_memory.h"

extern "C" {
#include "port/atomics.h"
}

namespace broker {

namespace {

/* From the top: 16 bits of the hash, the block and the offset. Zero is unused, as offsets start at 1. */
using Entry = pg_atomic_uint64;

/* The newest entry comes first. */
using Set = std::array<Entry, 4>;
using Sets = std::array<Set, 16384>;

Sets *sets = nullptr;

Set &set_of(uint64 hash)
{
    return (*sets)[hash % sets->size()];
}

uint64 check_of(uint64 hash)
{
    return hash >> 32 << 48;
}

bool is_for(uint64 entry, uint64 hash)
{
    return entry != 0 && entry >> 48 << 48 == check_of(hash);
}

} // namespace

std::optional<ItemPointerData> shared_place(uint64 hash)
{
    for (Entry &way : set_of(hash)) {
        if (const uint64 entry = pg_atomic_read_u64(&way); is_for(entry, hash)) {
            ItemPointerData tid;
            ItemPointerSet(&tid, static_cast<BlockNumber>(entry >> 16), static_cast<OffsetNumber>(entry));
            return tid;
        }
    }
    return std::nullopt;
}

void share_place(uint64 hash, ItemPointerData tid)
{
    uint64 entry =
        check_of(hash) | uint64{ItemPointerGetBlockNumber(&tid)} << 16 | ItemPointerGetOffsetNumber(&tid);
    for (Entry &way : set_of(hash)) {
        const uint64 displaced = pg_atomic_read_u64(&way);
        pg_atomic_write_u64(&way, std::exchange(entry, displaced));
        if (entry == 0 || is_for(entry, hash))
            break;
    }
}

void init_places()
{
    pg::request_shared_memory(
        "service_broker places", [] { return sizeof(Sets); },
        [](void *memory, LWLock *, bool fresh) {
            sets = static_cast<Sets *>(memory);
            if (!fresh)
                return;
            for (Set &set : *sets)
                for (Entry &way : set)
                    pg_atomic_init_u64(&way, 0);
        });
}

} // namespace broker
