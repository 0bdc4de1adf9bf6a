# What a backend remembers or guesses in order to be quick must never change a result.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Pair;
use Test::More;

my $node = start_pair('autovacuum = off');
my ($user, $other) = map { session($node) } 1 .. 2;

# Under an old snapshot the second vacuum leaves pg_class as the first did, and so invalidates no relation.
my $truncate = 'VACUUM (TRUNCATE) broker.sb_group, broker.sb_endpoint';
my $begin = "SELECT quote_literal(broker.begin_dialog('near', 'far', related_group => md5('group')::uuid))";
$other->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($truncate);
my $undone = $user->query("BEGIN; $begin; ROLLBACK");
sql($truncate);
$other->query('COMMIT');
is(sql("SELECT pg_relation_size('broker.sb_group') + pg_relation_size('broker.sb_endpoint')"), 0, 'the tables are cut');
like($user->error("SELECT broker.send($undone, 'm')"), qr/42704/, 'an endpoint that was beyond their end is unknown');
is($user->error($begin), '', 'and a group can be made again');

# The rewrite drops an undone endpoint, so the second dialog's moves to where the first was last seen.
sql("BEGIN; SELECT broker.begin_dialog('near', 'far'); ROLLBACK");
my @moved = map { sql("SELECT quote_literal(broker.begin_dialog('near', 'far'))") } 1 .. 2;
my ($first_place, $second_place) = map { "SELECT ctid FROM broker.sb_endpoint WHERE handle = $_" } @moved;
my $last_seen = sql($first_place);
is(sql("VACUUM FULL broker.sb_endpoint; $second_place"), $last_seen, "an endpoint takes another's place");
is($user->error("SELECT broker.send($moved[0], 'm')"), '', 'and a backend that has seen neither finds the right one');
sql(take());

# More lanes than a sweep completes at once. In the tiny pass most of them get no hint.
sql("SELECT broker.send(broker.begin_dialog('near', 'far'), 'm') FROM generate_series(1, 70);
     SELECT broker.begin_conversation_timer(conversation_handle, '1 ms') FROM (SELECT * FROM far LIMIT 50) AS some_lanes");
await('SELECT count(*) FROM far', 120);
$node->restart;
reconnect();
($user, $other) = map { session($node) } 1 .. 2;
my (%kinds, %orders);
my $received = sql("SELECT conversation_handle, kind FROM broker.receive('far');" x 120);
$kinds{$1} .= "$2 " while $received =~ /(\S+)\|(\w+)/g;
$orders{$_}++ for values %kinds;
is_deeply(\%orders, { 'timer message ' => 50, 'message ' => 20 }, 'the sweep hands out a timer before its inbox');

# A send opens the conversation, something happens, and a second send follows in the same transaction.
sql("CREATE ROLE clerk; CREATE ROLE stranger; GRANT SELECT, DELETE ON near TO clerk; SELECT broker.create_queue('spare')");
for my $case (
    [ '42501', 'SET LOCAL ROLE stranger' ],
    [ '42501', 'SET LOCAL ROLE clerk; SELECT broker.send(HANDLE); RESET ROLE; REVOKE DELETE ON near FROM clerk; SET LOCAL ROLE clerk' ],
    [ '42704', 'SELECT broker.end_conversation(HANDLE)' ],
    [ '42704', "SELECT broker.drop_service('near')" ],
    [ '42501', "SELECT broker.alter_service('near', queue => 'spare'); SET LOCAL ROLE clerk" ])
{
    my ($state, $change) = @$case;
    my ($near) = dialog();
    my $send = "SELECT broker.send($near, 'm')";
    like($user->error("BEGIN; $send; " . ($change =~ s/HANDLE/$near/r) . "; $send; ROLLBACK"),
        qr/\A[^\n]*$state/, "a send fails after $change");
}

my ($near, $far) = dialog();
$user->query("BEGIN; SELECT pg_current_xact_id(); SAVEPOINT s; SELECT broker.send($near, 'undone'); ROLLBACK TO s;
              SELECT broker.send($near, 'first')");
like($other->error("BEGIN; SET LOCAL lock_timeout = 1; SELECT broker.send($near, 'm'); ROLLBACK"),
    qr/55P03/, 'a group lock that went with a savepoint is taken again');
$user->query("SAVEPOINT t; SELECT broker.end_conversation($near); ROLLBACK TO t; RELEASE t;
              SELECT broker.send($near, 'second'); CLUSTER broker.sb_endpoint USING sb_endpoint_pkey;
              SELECT broker.end_conversation($near); COMMIT");
is(sql(take()), 'first second end_dialog', 'a conversation outlasts an undone end and a rewrite of its table');
is(sql("SELECT count(*) FROM broker.sb_endpoint WHERE handle = $near"), 0, 'after which the right row is removed');

# Receiving "a" sets the horizon 16 ordinals beyond "b". The gaps put "c" before it, at it and beyond it.
my ($filler) = dialog();
my @gaps = 12 .. 20;
($near, $far) = dialog();
for my $kind ([ 'an inbox', "send($near, %s)" ], [ 'posts', "post('far', %s)" ], [ 'a key', "post('far', %s, key => 'k')" ])
{
    my ($lane, $call) = @$kind;
    my $send = sub { sprintf "SELECT broker.$call;", "'$_[0]'" };
    my @received;
    for my $gap (@gaps)
    {
        sql($send->("$gap.a") . $send->("$gap.b")
              . "BEGIN; SELECT broker.send($filler) FROM generate_series(1, $gap); ROLLBACK;" . $send->("$gap.c"));
        push @received, sql(take("'far'") . ';' . take("'far', NULL"));
    }
    is_deeply(\@received, [ map { "$_.a\n$_.b $_.c" } @gaps ], "$lane is read past its horizon, each message once");
}

fall_asleep($user, take("'far', wait => '-1', conversation => $far"));
is(sql("SELECT string_agg(relation::regclass::text, ' ') FROM pg_locks JOIN pg_class ON oid = relation
        WHERE relnamespace = 'broker'::regnamespace AND pid = " . $user->pid),
    '', 'a sleeping reader has no lock on a table or an index');
sql("SELECT broker.send($near, 'm')");
$user->result;

# The reader finds the group locked, and stops at the key. The group's holder then takes a message, which puts
# the conversation behind the key, and commits. So the reader comes to the conversation a second time.
sql(take());
sql("SELECT broker.send($near, 'first'); SELECT broker.post('far', 'post', key => 'k'); SELECT broker.send($near, 'second')");
$other->query("BEGIN; SELECT broker.send($far, 'reply'); LOCK broker.sb_backoff");
block($user, take("'far', NULL, max_groups => NULL") . ' WHERE EXISTS (SELECT FROM pg_am)');
is($other->query(take("'far', conversation => $far") . '; COMMIT'), 'first', 'a reader is overtaken');
is($user->result, 'post', 'and leaves a group whose last reader its snapshot does not see');

# At the fifth lane the reader reserves the next three too.
sql(take());
sql("SELECT broker.send(broker.begin_dialog('near', 'far'), n) FROM generate_series(1, 10) AS n");
is($user->query(take("'far', 5, max_groups => 5")), '1 2 3 4 5', 'a reader of many lanes stops short');
is(sql(take()), '6 7 8 9 10', 'and those that it had reserved keep their turn');

# One scan serves inboxes that come in order. Each has had $used messages, whose rows an old snapshot keeps.
for my $used (0, 3, 20)
{
    $other->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    sql("CREATE TABLE run AS SELECT n, broker.begin_dialog('near', 'far') AS handle FROM generate_series(1, 40) AS n;
         SELECT broker.send(handle, 'used') FROM run, generate_series(1, $used);" . take());
    sql("SELECT broker.send_batch(handle, ARRAY[n || 'a', n || 'b']) FROM run WHERE n % 7 <> 0;
         SELECT broker.send(handle, n || 'c') FROM run WHERE n % 3 = 0 AND n % 7 <> 0");
    my @expected = map { ("${_}a", "${_}b", $_ % 3 ? () : "${_}c") } grep { $_ % 7 } 1 .. 40;
    is(join(' ', sort split ' ', sql(take("'far', 31, max_groups => NULL") . ';' . take())),
        join(' ', sort @expected), "inboxes in a row give each message once, after $used earlier ones");
    $other->query('COMMIT');
    sql('DROP TABLE run');
}

# The reader stops at the key with its scan open, and so misses the row that is added to the last inbox.
sql("CREATE TABLE run AS SELECT n, broker.begin_dialog('near', 'far') AS handle FROM generate_series(1, 8) AS n;
     SELECT broker.send(handle, 'early') FROM run WHERE n < 7; SELECT broker.post('far', 'post', key => 'k');
     SELECT broker.send(handle, 'early') FROM run WHERE n >= 7");
$other->query('BEGIN; LOCK broker.sb_backoff');
block($user, take());
$other->query("SELECT broker.send(handle, 'late') FROM run WHERE n = 8; COMMIT");
is(join(' ', sort split ' ', $user->result . ' ' . sql(take())), 'early ' x 8 . 'late post',
    'a message that arrives behind an open scan is not forgotten');

# A sweep has seen that the tenth inbox has no notice, and stops at the shared group of the ninth.
sql("DROP TABLE run;
     CREATE TABLE run AS SELECT n, broker.begin_dialog('near', 'far') AS handle FROM generate_series(1, 140) AS n;
     SELECT broker.send(handle, n) FROM run;
     SELECT broker.move_conversation(conversation_handle, gen_random_uuid()) FROM far WHERE message_body = '9'");
$node->restart;
reconnect();
($user, $other) = map { session($node) } 1 .. 2;
$other->query('BEGIN; LOCK broker.sb_group');
block($user, take());
$other->query("SELECT broker.end_conversation(handle, 1, 'late') FROM run WHERE n = 10; COMMIT");
like($user->result . sql(take()), qr/late/, 'a notice that arrives behind the sweep is not forgotten');

done_testing();
