/*
 * settings.cpp: the service_broker.* settings.
 */
#include "pg/settings.h"
#include "pg/server.h"

extern "C" {
#include "utils/guc.h"
}

namespace broker::settings {

bool enabled = true;
int max_workers = 0;
int activation_interval_ms = 100;
int max_message_size_kb = 256 * 1024;
int max_queues = 4096;
int ready_set_size = 56000;
int route_timeout_ms = 30000;

namespace {

int max_workers_setting = -1;

void resolve_max_workers(int setting, void *)
{
    max_workers = setting < 0 ? std::max(2, max_worker_processes - 4) : setting;
}

} // namespace

void define()
{
    DefineCustomBoolVariable("service_broker.enabled", "Lets background workers run, in all databases.",
                             "Sending and receiving work either way.", &enabled, enabled, PGC_SIGHUP, 0,
                             nullptr, nullptr, nullptr);
    DefineCustomIntVariable("service_broker.max_workers", "Background workers that all databases share.",
                            "-1 means max_worker_processes minus 4, and at least 2.", &max_workers_setting,
                            max_workers_setting, -1, 1024, PGC_SIGHUP, 0, nullptr, resolve_max_workers,
                            nullptr);
    DefineCustomIntVariable("service_broker.activation_interval",
                            "How long a queue must have work before another reader starts.", nullptr,
                            &activation_interval_ms, activation_interval_ms, 1, 3600 * 1000, PGC_SIGHUP,
                            GUC_UNIT_MS, nullptr, nullptr, nullptr);
    /* A value and the array around it must fit the server's limit of 1 GB, also as hexadecimal in a dump. */
    DefineCustomIntVariable("service_broker.max_message_size", "The largest body that may be sent.", nullptr,
                            &max_message_size_kb, max_message_size_kb, 1, 500 * 1024, PGC_SUSET, GUC_UNIT_KB,
                            nullptr, nullptr, nullptr);
    DefineCustomIntVariable("service_broker.max_queues",
                            "Queues of all databases that can have activation or waiters at one time.",
                            nullptr, &max_queues, max_queues, 16, 1000000, PGC_POSTMASTER, 0, nullptr,
                            nullptr, nullptr);
    DefineCustomIntVariable("service_broker.ready_set_size",
                            "Conversations and keys with waiting messages that shared memory can list.",
                            "Those that do not fit are found by their index.", &ready_set_size,
                            ready_set_size, 1, 1 << 26, PGC_POSTMASTER, 0, nullptr, nullptr, nullptr);
    DefineCustomIntVariable(
        "service_broker.route_timeout", "How long a peer may be silent before it counts as down.",
        "It also limits the time to connect, unless the route has a connect_timeout.", &route_timeout_ms,
        route_timeout_ms, 100, 3600 * 1000, PGC_SIGHUP, GUC_UNIT_MS, nullptr, nullptr, nullptr);
    MarkGUCPrefixReserved("service_broker");
}

} // namespace broker::settings
