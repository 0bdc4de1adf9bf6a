/*
 * receiving.cpp: the SQL functions that read a queue.
 */
#include <new>

#include "api/call.h"
#include "api/statement.h"
#include "catalog/identity.h"
#include "catalog/rights.h"
#include "conversation/peek.h"
#include "conversation/receive.h"
#include "pg/wait.h"

extern "C" {
#include "executor/executor.h"
#include "funcapi.h"
#include "utils/tuplestore.h"
}

using namespace broker;

namespace {

const Queue &queue_argument(const Call &call, int position)
{
    const Queue &queue = lock_queue_view(DatumGetObjectId(call.datum(position)));
    require_right(queue, Right::Converse);
    return queue;
}

/* The caller's own descriptor is the result's, so no lookup and no copy is needed. */
ReturnSetInfo &begin_result(FunctionCallInfo fcinfo)
{
    auto *result = reinterpret_cast<ReturnSetInfo *>(fcinfo->resultinfo);
    if (result == nullptr || !IsA(result, ReturnSetInfo) || (result->allowedModes & SFRM_Materialize) == 0 ||
        result->expectedDesc == nullptr || result->expectedDesc->natts != message_column_count)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("broker.receive() was called in a context that cannot accept a set"));

    MemoryContext caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
    result->returnMode = SFRM_Materialize;
    result->setResult =
        tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
    MemoryContextSwitchTo(caller);
    return *result;
}

struct PeekState {
    Peek peek;
    Snapshot snapshot;
};

void end_peek(Datum argument)
{
    auto *state = reinterpret_cast<PeekState *>(DatumGetPointer(argument));
    state->peek.end();
    UnregisterSnapshot(state->snapshot);
}

ExprContext *context_of(FunctionCallInfo fcinfo)
{
    return reinterpret_cast<ReturnSetInfo *>(fcinfo->resultinfo)->econtext;
}

void begin_peek(FunctionCallInfo fcinfo)
{
    const Queue &queue = lock_queue_by_token(Call(fcinfo, "sb_peek", Call::Access::Reads).uuid(0));
    warn_if_paused_copy();
    require_right(queue, Right::Peek);

    FuncCallContext *calls = SRF_FIRSTCALL_INIT();
    MemoryContext caller = MemoryContextSwitchTo(calls->multi_call_memory_ctx);
    get_call_result_type(fcinfo, nullptr, &calls->tuple_desc);
    Snapshot snapshot = RegisterSnapshot(GetActiveSnapshot());
    calls->user_fctx = new (palloc(sizeof(PeekState))) PeekState{{queue.id, snapshot}, snapshot};
    MemoryContextSwitchTo(caller);

    /* For a statement that stops early. After an error the server releases what the scan holds. */
    RegisterExprContextCallback(context_of(fcinfo), end_peek, PointerGetDatum(calls->user_fctx));
}

} // namespace

BROKER_SQL_FUNCTION(broker_receive)
{
    const Call call(fcinfo, "receive");
    call.refuse_both(3, 4);
    const ReceiveRequest request{.top = call.has(1) ? call.integer(1, 0) : unlimited,
                                 .max_groups = call.has(5) ? call.integer(5, 1) : unlimited,
                                 .wait_until = call.wait_until(2),
                                 .conversation = call.optional_uuid(3),
                                 .group = call.optional_uuid(4),
                                 .snapshot = binding_snapshot(fcinfo)};
    const Queue &queue = queue_argument(call, 0);
    const ReturnSetInfo &result = begin_result(fcinfo);
    refuse_filters(fcinfo, call.has(1) ? std::optional(request.top) : std::nullopt);
    if (request.top == 0)
        return 0;

    /* To pack a row and unpack it again costs more than to receive its message from a batch. */
    const uint32 in_use = request.top > 1 ? columns_in_use(fcinfo) : PG_UINT32_MAX;
    receive(queue, request, [&](const Message &message) {
        std::array<Datum, message_column_count> values;
        std::array<bool, message_column_count> nulls;
        message_columns(message, values.data(), nulls.data());
        for (int column = 0; column < message_column_count; column++)
            nulls[column] |= (in_use & 1U << column) == 0;
        tuplestore_putvalues(result.setResult, result.expectedDesc, values.data(), nulls.data());
    });
    return 0;
}

BROKER_SQL_FUNCTION(broker_plan_receive)
{
    const auto *request = reinterpret_cast<const SupportRequestSimplify *>(PG_GETARG_POINTER(0));
    PG_RETURN_POINTER(IsA(request, SupportRequestSimplify)
                          ? mark_if_in_plain_cte(*request->fcall, request->root)
                          : nullptr);
}

BROKER_SQL_FUNCTION(broker_get_conversation_group)
{
    const Call call(fcinfo, "get_conversation_group");
    ReceiveRequest request;
    request.wait_until = call.wait_until(1);
    request.snapshot = binding_snapshot(fcinfo);

    const std::optional<Uuid> group = lock_next_group(queue_argument(call, 0), request);
    if (!group)
        PG_RETURN_NULL();
    return uuid_result(*group);
}

BROKER_SQL_FUNCTION(broker_wait)
{
    const Call call(fcinfo, "wait");
    const Queue &queue = queue_argument(call, 0);
    const TimestampTz until = call.wait_until(1);
    TupleDesc result = nullptr;
    get_call_result_type(fcinfo, nullptr, &result);

    pg::drop_call_snapshot();
    auto ready = make_columns(wait_for_message(queue, until));
    return HeapTupleGetDatum(
        heap_form_tuple(BlessTupleDesc(result), ready.values.data(), ready.nulls.data()));
}

/* A row a call, so that a peek with LIMIT costs only the rows that it returns. */
BROKER_SQL_FUNCTION(broker_peek)
{
    if (SRF_IS_FIRSTCALL())
        begin_peek(fcinfo);
    FuncCallContext *calls = SRF_PERCALL_SETUP();
    Peek &peek = static_cast<PeekState *>(calls->user_fctx)->peek;

    MemoryContext caller = MemoryContextSwitchTo(calls->multi_call_memory_ctx);
    const std::optional<Message> message = peek.next();
    MemoryContextSwitchTo(caller);
    if (!message) {
        UnregisterExprContextCallback(context_of(fcinfo), end_peek, PointerGetDatum(calls->user_fctx));
        end_peek(PointerGetDatum(calls->user_fctx));
        SRF_RETURN_DONE(calls);
    }

    Columns<message_column_count + 1> row;
    message_columns(*message, row.values.data(), row.nulls.data());
    row.set_pointer(message_column_count, cstring_to_text(peek.status()));
    SRF_RETURN_NEXT(
        calls, HeapTupleGetDatum(heap_form_tuple(calls->tuple_desc, row.values.data(), row.nulls.data())));
}
