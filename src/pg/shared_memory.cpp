/*
 * shared_memory.cpp: one pair of hooks for all of the library's shared memory.
 */
#include "pg/shared_memory.h"

extern "C" {
#include "storage/ipc.h"
#include "storage/proc.h"
}

namespace broker::pg {

namespace {

struct Request {
    const char *name;
    size_t (*size)();
    void (*init)(void *memory, LWLock *lock, bool fresh);
    size_t (*extra_size)();
};

std::array<Request, 12> requests;
size_t request_count = 0;

shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

void reserve()
{
    if (next_request_hook != nullptr)
        next_request_hook();
    for (const Request &request : std::span(requests.data(), request_count)) {
        RequestAddinShmemSpace(request.size());
        if (request.extra_size != nullptr)
            RequestAddinShmemSpace(request.extra_size());
        RequestNamedLWLockTranche(request.name, 1);
    }
}

void attach()
{
    if (next_startup_hook != nullptr)
        next_startup_hook();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    for (const Request &request : std::span(requests.data(), request_count)) {
        bool found = false;
        void *memory = ShmemInitStruct(request.name, request.size(), &found);
        request.init(memory, &GetNamedLWLockTranche(request.name)->lock, !found);
    }
    LWLockRelease(AddinShmemInitLock);
}

} // namespace

void request_shared_memory(const char *name, size_t (*size)(),
                           void (*init)(void *memory, LWLock *lock, bool fresh), size_t (*extra_size)())
{
    if (request_count == requests.size())
        elog(ERROR, "too many blocks of shared memory");
    if (request_count == 0) {
        next_request_hook = shmem_request_hook;
        shmem_request_hook = reserve;
        next_startup_hook = shmem_startup_hook;
        shmem_startup_hook = attach;
    }
    requests[request_count++] = {name, size, init, extra_size};
}

HTAB *shared_hash(const char *name, long capacity, size_t key_size, size_t entry_size)
{
    HASHCTL control{};
    control.keysize = key_size;
    control.entrysize = entry_size;
    return ShmemInitHash(name, capacity, capacity, &control, HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
}

void report_too_many_databases()
{
    ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
            errmsg("more than %d databases use service_broker", max_databases),
            errhint("Drop databases that are no longer needed, or move some to another server."));
    pg_unreachable();
}

int process_number()
{
    return static_cast<int>(MyProc - ProcGlobal->allProcs);
}

} // namespace broker::pg
