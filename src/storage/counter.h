/*
 * counter.h: the numbers that order messages and name endpoints.
 */
#pragma once

#include "pg/server.h"

namespace broker {

/* The first of `count` consecutive numbers, all above every number drawn before in this database. */
int64 draw_numbers(int64 count = 1);

/* At most the next number that will be drawn. None if no block is reserved, as after a start. */
std::optional<int64> peek_number();

/* For when the sequence is about to be set, or rows arrive that were numbered elsewhere. */
void discard_reserved_numbers();

/* For a database that is gone. */
void forget_counter(Oid database);

void init_counters();

} // namespace broker
