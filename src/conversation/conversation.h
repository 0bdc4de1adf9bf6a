/*
 * conversation.h: from a handle to a side of a conversation, locked.
 *
 * Lock order: the queue's view, then the group. A sender goes on to lock the far queue's view, but never the
 * far side's rows.
 */
#pragma once

#include "catalog/definitions.h"
#include "storage/endpoints.h"

namespace broker {

/* One side of a conversation, with its queue locked. */
struct Conversation {
    Endpoint endpoint;
    const Queue *queue;
};

/* Finds the side that a handle names, and locks its queue. Callers check rights before they lock the group.
 */
std::optional<Conversation> find_conversation(const Uuid &handle);
std::optional<Conversation> find_conversation(EndpointId id);

/*
 * Locks the side's group, and brings the endpoint up to date with what other transactions have done. This one
 * must not have changed it through another copy. False if it has ended meanwhile, or was skipped.
 */
bool lock_conversation(Conversation &conversation, LockWaitPolicy policy = LockWaitBlock);

/* For a user's call: finds the side and checks rights. Raises 42704 or 42501. */
Conversation require_conversation(const Uuid &handle);

/* The same, and then locks the group. */
Conversation open_conversation(const Uuid &handle);

[[noreturn]] void report_unknown_conversation(const Uuid &handle);

bool has_expired(const EndpointRow &endpoint);

/* These raise 55000. The second takes the far side as it is now, which may not exist. */
void require_open(const EndpointRow &endpoint);
void require_open_far_side(const EndpointRow &endpoint, const Endpoint &far);
[[noreturn]] void report_far_side_ended(const EndpointRow &endpoint);

} // namespace broker
