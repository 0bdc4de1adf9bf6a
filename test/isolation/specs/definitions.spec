# Changes to one definition take turns, and the second sees the first's outcome at any isolation level.

setup
{
    SET debug_discard_caches = 0;
    CREATE SCHEMA races;
    SELECT broker.create_queue('races.inbox'), broker.create_queue('races.outbox'),
           broker.create_queue('races.spare'), broker.create_message_type('races/type');
    SELECT broker.create_service('races/in', 'races.inbox'), broker.create_service('races/out', 'races.outbox');
}

teardown
{
    SET client_min_messages = warning;
    DROP SCHEMA races CASCADE;
    SELECT broker.drop_contract('races/contract', true), broker.drop_message_type('races/type', true),
           broker.drop_message_type('races/new', true);
}

session a
setup           { BEGIN; }
step a_type     { SELECT broker.create_message_type('races/new'); }
step a_queue    { SELECT broker.create_queue('races.new'); }
step a_contract { SELECT broker.create_contract('races/contract', ARRAY['races/type']); }
step a_no_type  { SELECT broker.drop_message_type('races/type'); }
step a_service  { SELECT broker.create_service('races/spare', 'races.spare'); }
step a_alter    { SELECT broker.alter_queue('races.inbox', max_attempts => 9); }
step a_send     { SELECT broker.send(broker.begin_dialog('races/out', 'races/in'), 'from a'); }
step a_drop     { DROP VIEW races.inbox; }
step a_move     { SELECT broker.alter_service('races/in', queue => 'races.spare'); }
step a_stall    { LOCK broker.sb_contract; }
step a_no_in    { SELECT broker.drop_service('races/in'); }
step a_no_out   { SELECT broker.drop_service('races/out'); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup           { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) > 0 AS begun FROM pg_class; }
step b_type     { SELECT broker.create_message_type('races/new'); }
step b_type_if  { SELECT broker.create_message_type('races/new', if_not_exists => true); }
step b_queue    { SELECT broker.create_queue('races.new'); }
step b_contract { SELECT broker.create_contract('races/contract', ARRAY['races/type']); }
step b_no_type  { SELECT broker.drop_message_type('races/type'); }
step b_no_queue { SELECT broker.drop_queue('races.spare'); }
step b_alter    { SELECT broker.alter_queue('races.inbox', batch_size => 7); }
step b_send     { SELECT broker.send(broker.begin_dialog('races/out', 'races/in'), 'from b'); }
step b_drop     { DROP VIEW races.inbox; }
step b_retain   { SELECT broker.alter_queue('races.outbox', retention => true); }
step b_commit   { COMMIT; }
step settings   { SELECT max_attempts, batch_size FROM broker.queues WHERE queue = 'races.inbox'::regclass; }
step told       { SELECT kind, broker.error_code(message_body) FROM races.outbox; }
step moved      { SELECT message_body FROM races.spare; }

# One name
permutation a_type b_type a_commit b_commit
permutation a_type b_type_if a_commit b_commit
permutation a_type b_type a_rollback b_commit
permutation a_queue b_queue a_commit b_commit
permutation a_queue b_queue a_rollback b_commit

# Different definitions do not wait, nor does a send for a change of settings.
permutation a_type a_alter b_contract b_queue b_send a_commit b_commit

# A reference and a drop
permutation a_contract b_no_type a_commit b_commit
permutation a_no_type b_contract a_commit b_commit
permutation a_service b_no_queue a_commit b_commit

# Neither change is lost.
permutation a_alter b_alter a_commit b_commit settings

# A queue in use
permutation a_send b_drop a_commit b_commit told
permutation a_drop b_send a_commit b_commit
permutation a_drop b_send a_rollback b_commit
permutation a_move b_send a_commit b_commit moved

# Otherwise a call that has read the old setting could end a side without the copies that were made since.
permutation a_send b_retain a_commit b_commit

# A service goes while begin_dialog, which has found it, looks up the contract.
permutation a_stall b_send a_no_in a_commit b_commit
permutation a_stall b_send a_no_out a_commit b_commit
