/*
 * teardown.h: what a change of definitions does to the conversations and messages that exist.
 *
 * The caller holds AccessExclusiveLock on the view of every queue named, or of the service's queue, and calls
 * before it changes the definition. None of these needs that view to exist any more.
 */
#pragma once

#include "catalog/definitions.h"

namespace broker {

/* Ends the service's conversations, with an Error for each far side, and deletes what waits for it. */
void end_service(const Service &service);

/* Fails the conversations that the service accepted on the contract. Both sides get an Error. */
void withdraw_contract(const Service &service, ContractId contract);

/* Carries the service's conversations and messages to another queue. */
void move_service(const Service &service, QueueId to);

/* For a queue whose retention is being switched off. */
void discard_retained(QueueId queue);

/* For a queue that is being dropped, after its services. Deletes what is left, dead letters included. */
void discard_queue(QueueId queue);

/*
 * Whether some endpoint may still hold a message whose type, contract or far service has been dropped. Where
 * there are too many to look at, the answer is yes.
 */
bool failed_conversations_exist();

/* The same for posts: whether one may wait whose service does not accept its contract. */
bool posts_outlive_their_contract();

} // namespace broker
