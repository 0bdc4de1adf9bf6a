/*
 * groups.h: the group lock, which is a row lock.
 *
 * It needs no slot in the lock table, takes part in deadlock detection and survives PREPARE. Most groups
 * never have another member than the endpoint that they were made for, and are locked by that endpoint's row.
 * A group gets a row of its own in sb_group when it is first joined. To write or delete the row holds the
 * lock just as well.
 */
#pragma once

#include "storage/endpoints.h"

namespace broker {

/*
 * False if, with LockWaitSkip, another transaction holds the group. Also if `member` is out of date: for a
 * group that is not shared, true means that it is the newest version.
 */
bool lock_group(const Endpoint &member, LockWaitPolicy policy);

/*
 * Call before an endpoint joins a group. Locks it, and makes it for the service if there is none. Returns the
 * service that it belongs to.
 */
ServiceId share_group(QueueId queue, const Uuid &id, ServiceId service);

/* Of a group that is shared. The caller holds the lock. */
void remove_group(QueueId queue, const Uuid &id);

/* The other transaction that holds the group, if there is one; maybe a subtransaction. */
TransactionId group_holder(QueueId queue, const Uuid &id);

inline bool group_is_held_by_another(QueueId queue, const Uuid &id)
{
    return TransactionIdIsValid(group_holder(queue, id));
}

} // namespace broker
