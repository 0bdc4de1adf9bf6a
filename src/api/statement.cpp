/*
 * statement.cpp: two rules that keep a statement from consuming a message and then dropping its row.
 *
 * A receive takes its messages before the executor looks at the first row. So the plan above it may not
 * filter or cut them; and if it reads tables, as of its snapshot, it may be given only messages that
 * committed before that, or a join would miss the rows that were committed with them.
 */
#include "api/statement.h"

#include "catalog/stable_functions.h"
#include "pg/plan.h"

extern "C" {
#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
}

namespace broker {
namespace {

/* A plan does not say how a CTE was declared, so a call in a plain one is given one argument more. */
constexpr int declared_arguments = 6;

/*
 * Whether the query is in a CTE that would have been folded into its one user, had it no volatile function.
 * CTEs are planned in order, and before all else of their query.
 */
bool is_in_plain_cte(const PlannerInfo *query)
{
    for (query = query->parent_root; query != nullptr; query = query->parent_root) {
        const int planned = list_length(query->cte_plan_ids);
        if (planned < list_length(query->parse->cteList)) {
            const auto *cte = list_nth_node(CommonTableExpr, query->parse->cteList, planned);
            return cte->ctematerialized != CTEMaterializeAlways && cte->cterefcount == 1 &&
                   castNode(Query, cte->ctequery)->commandType == CMD_SELECT;
        }
    }
    return false;
}

/* Null unless a plan node has called us, for a set or in FROM. */
ExprContext *calling_context(FunctionCallInfo fcinfo)
{
    if (fcinfo->resultinfo == nullptr || !IsA(fcinfo->resultinfo, ReturnSetInfo))
        return nullptr;
    ExprContext *context = castNode(ReturnSetInfo, fcinfo->resultinfo)->econtext;
    const bool has_plan = context != nullptr && context->ecxt_estate != nullptr &&
                          context->ecxt_estate->es_plannedstmt != nullptr;
    return has_plan ? context : nullptr;
}

[[noreturn]] void refuse(const char *clause, const char *detail, const char *remedy)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("%s would discard received messages", clause), errdetail_internal("%s", detail),
            errhint("%s To discard messages on purpose, receive them in a MATERIALIZED CTE.", remedy));
    pg_unreachable();
}

/* Whether the node has the call in FROM. */
bool scans_call(const Plan *plan, const Node *call)
{
    const List *functions =
        IsA(plan, FunctionScan) ? reinterpret_cast<const FunctionScan *>(plan)->functions : NIL;
    for (int i = 0; i < list_length(functions); i++)
        if (list_nth_node(RangeTblFunction, functions, i)->funcexpr == call)
            return true;
    return false;
}

/* Follows the received rows up the plan, until an aggregate has used them all. */
struct FilterCheck {
    const Node *call;
    ExprContext *context;
    std::optional<int64> top;
    bool aggregated = false;
    const Plan *cte = nullptr; /* once the rows have been followed to its top, its scan stands for the call */

    /* Whether the call is at or under this node. */
    bool visit(const Plan *plan)
    {
        if (!makes_call(plan)) {
            check_stack_depth();
            if (!pg::any_child(plan, [this](const Plan *child) { return visit(child); }))
                return false;
        }
        if (!aggregated)
            check(plan);
        return true;
    }

    bool makes_call(const Plan *plan) const
    {
        if (cte != nullptr)
            return IsA(plan, CteScan) &&
                   list_nth(context->ecxt_estate->es_plannedstmt->subplans,
                            reinterpret_cast<const CteScan *>(plan)->ctePlanId - 1) == cte;
        if (IsA(plan, ProjectSet)) {
            for (int i = 0; i < list_length(plan->targetlist); i++)
                if (reinterpret_cast<Node *>(list_nth_node(TargetEntry, plan->targetlist, i)->expr) == call)
                    return true;
        }
        return scans_call(plan, call);
    }

    void check(const Plan *plan)
    {
        switch (nodeTag(plan)) {
        case T_FunctionScan:
        case T_SubqueryScan:
        case T_CteScan:
        case T_Result:
            check_condition(plan->qual);
            break;
        case T_WindowAgg: /* a WHERE on row_number() and the like is moved here */
            check_condition(reinterpret_cast<const WindowAgg *>(plan)->runCondition);
            break;
        case T_Limit:
            check_limit(*reinterpret_cast<const Limit *>(plan));
            break;
        case T_Agg:
        case T_Group:
        case T_Unique: /* the planner may do this and the next by an Agg, which must not change the answer */
        case T_SetOp:
            aggregated = true;
            break;
        default:
            break;
        }
    }

    static void check_condition(const List *condition)
    {
        if (condition != NIL)
            refuse("WHERE", "A receive removes its messages from the queue before the condition is tested.",
                   "Choose messages with the arguments \"conversation\" and \"conversation_group\".");
    }

    void check_limit(const Limit &limit) const
    {
        constexpr const char *remedy = "Say how many messages to take with the argument \"top\".";
        if (evaluate(limit.limitOffset, "OFFSET", remedy).value_or(0) > 0)
            refuse("OFFSET", "A receive removes its messages from the queue before any row is skipped.",
                   remedy);

        const std::optional<int64> count = evaluate(limit.limitCount, "LIMIT", remedy);
        if (count && (!top || *count < *top))
            refuse(
                "LIMIT",
                top ? psprintf("The receive takes up to " INT64_FORMAT
                               " messages, and the limit is " INT64_FORMAT ".",
                               *top, *count)
                    : psprintf("The receive takes all messages, and the limit is " INT64_FORMAT ".", *count),
                remedy);
    }

    /* The Limit node has done this already, but its state cannot be reached from here. */
    std::optional<int64> evaluate(Node *expression, const char *clause, const char *remedy) const
    {
        if (expression == nullptr)
            return std::nullopt;

        Datum value = 0;
        bool is_null = false;
        if (IsA(expression, Const)) {
            value = castNode(Const, expression)->constvalue;
            is_null = castNode(Const, expression)->constisnull;
        } else if (contain_subplans(expression) || contain_volatile_functions(expression)) {
            refuse(clause, "Its value cannot be known before the messages are taken.", remedy);
        } else {
            value =
                ExecEvalExpr(ExecInitExpr(reinterpret_cast<Expr *>(expression), nullptr), context, &is_null);
        }
        return is_null ? std::nullopt : std::optional(DatumGetInt64(value));
    }
};

/* Whether this node or one under it reads as of the snapshot. Writing a row does not. */
bool reads_tables(const Plan *plan)
{
    switch (nodeTag(plan)) {
    case T_SeqScan:
    case T_SampleScan:
    case T_IndexScan:
    case T_IndexOnlyScan:
    case T_BitmapHeapScan:
    case T_TidScan:
    case T_TidRangeScan:
    case T_ForeignScan:
    case T_CustomScan:
        return true;
    default:
        return pg::any_function(plan, builtin_reads_tables) || pg::any_child(plan, [](const Plan *child) {
                   check_stack_depth();
                   return reads_tables(child);
               });
    }
}

const FunctionScan *find_scan(const Plan *plan, const Node *call)
{
    if (scans_call(plan, call))
        return reinterpret_cast<const FunctionScan *>(plan);
    check_stack_depth();
    const FunctionScan *found = nullptr;
    pg::any_child(plan, [&](const Plan *child) { return (found = find_scan(child, call)) != nullptr; });
    return found;
}

} // namespace

void refuse_filters(FunctionCallInfo fcinfo, std::optional<int64> top)
{
    ExprContext *context = calling_context(fcinfo);
    if (context == nullptr)
        return;

    FilterCheck check{fcinfo->flinfo->fn_expr, context, top};
    const auto follow = [&](const Plan *root) {
        const bool found = check.visit(root);
        if (found)
            check.cte = root;
        return found;
    };
    const PlannedStmt &statement = *context->ecxt_estate->es_plannedstmt;
    if (pg::any_root(statement, follow) && PG_NARGS() > declared_arguments)
        pg::any_root(statement, follow);
}

FuncExpr *mark_if_in_plain_cte(const FuncExpr &call, const PlannerInfo *query)
{
    if (query == nullptr || list_length(call.args) != declared_arguments || !is_in_plain_cte(query))
        return nullptr;
    auto *marked = static_cast<FuncExpr *>(copyObjectImpl(&call));
    marked->args = lappend(marked->args, makeBoolConst(true, false));
    return marked;
}

uint32 columns_in_use(FunctionCallInfo fcinfo)
{
    const FunctionScan *scan = nullptr;
    if (const ExprContext *context = calling_context(fcinfo))
        pg::any_root(*context->ecxt_estate->es_plannedstmt, [&](const Plan *root) {
            return (scan = find_scan(root, fcinfo->flinfo->fn_expr)) != nullptr;
        });
    if (scan == nullptr || list_length(scan->functions) > 1)
        return PG_UINT32_MAX;

    Bitmapset *attributes = nullptr;
    for (List *expressions : {scan->scan.plan.targetlist, scan->scan.plan.qual})
        pull_varattnos(reinterpret_cast<Node *>(expressions), scan->scan.scanrelid, &attributes);

    uint32 columns = 0;
    for (int member = -1; (member = bms_next_member(attributes, member)) >= 0;) {
        const int attribute = member + FirstLowInvalidHeapAttributeNumber;
        columns |= attribute > 0 ? 1U << (attribute - 1) : PG_UINT32_MAX; /* 0 is the whole row */
    }
    return columns;
}

Snapshot binding_snapshot(FunctionCallInfo fcinfo)
{
    const ExprContext *context = calling_context(fcinfo);
    if (context == nullptr)
        return IsolationUsesXactSnapshot() ? GetTransactionSnapshot() : nullptr;

    const PlannedStmt &statement = *context->ecxt_estate->es_plannedstmt;
    const bool is_bound = IsolationUsesXactSnapshot() || uses_stable_function(statement) ||
                          pg::any_root(statement, [](const Plan *root) { return reads_tables(root); });
    return is_bound ? context->ecxt_estate->es_snapshot : nullptr;
}

} // namespace broker
