/*
 * module.cpp: loading the library.
 */
#include "activation/activation.h"
#include "api/queue_definitions.h"
#include "pg/settings.h"
#include "pg/table.h"
#include "readiness/ledger.h"
#include "readiness/queues.h"
#include "storage/counter.h"
#include "storage/places.h"
#include "transport/transmitter.h"

extern "C" {
PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier)
}

void _PG_init(void)
{
    /* pg_upgrade only checks that the library loads. */
    if (!process_shared_preload_libraries_in_progress && IsBinaryUpgrade)
        return;
    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("service_broker is not preloaded"),
                errhint("Add service_broker to shared_preload_libraries and restart the server."));

    broker::settings::define();
    broker::pg::init_tables();
    broker::init_counters();
    broker::init_places();
    broker::init_queue_states();
    broker::init_chores();
    broker::init_failures();
    broker::init_ledger();
    broker::init_definitions();
    broker::init_activation();
    broker::init_transport();
    broker::transport_has_work = broker::transmitter_has_work;
}
