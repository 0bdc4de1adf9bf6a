/*
 * places.h: where rows were last seen, for all backends. An answer may be out of date, or of another row.
 */
#pragma once

#include "pg/server.h"

extern "C" {
#include "storage/itemptr.h"
}

namespace broker {

/* `hash` is of the row's database and key. */
std::optional<ItemPointerData> shared_place(uint64 hash);
void share_place(uint64 hash, ItemPointerData tid);

void init_places();

} // namespace broker
