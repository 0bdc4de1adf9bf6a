/*
 * statement.h: what the statement that calls receive will do with its rows.
 */
#pragma once

#include "pg/server.h"

extern "C" {
#include "nodes/supportnodes.h"
}

namespace broker {

/* Raises 0A000 if a WHERE, LIMIT or OFFSET would drop some of up to `top` received rows (none: no limit). */
void refuse_filters(FunctionCallInfo fcinfo, std::optional<int64> top);

/* For the planner: a call that refuse_filters() will follow out of its CTE, or null to keep the call. */
FuncExpr *mark_if_in_plain_cte(const FuncExpr &call, const PlannerInfo *query);

/* A bit for each column of the result, from the lowest, unless the statement is known not to look at it. */
uint32 columns_in_use(FunctionCallInfo fcinfo);

/* The snapshot that messages must be visible in, or null if the statement may take whatever has committed. */
Snapshot binding_snapshot(FunctionCallInfo fcinfo);

} // namespace broker
