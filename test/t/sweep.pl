# Hints are lost in a restart, a crash or an overflow, and messages are not.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Pair;
use Test::More;

my $node = start_pair();
my $tiny = ($ENV{TESTDIR} // '') =~ m{/tap-tiny/};

# Conversations are served oldest first only if their hints fit. Otherwise they come in the order of the index.
sql("CREATE TABLE dialogs AS SELECT n, broker.begin_dialog('near', 'far') AS handle FROM generate_series(1, 100) AS n");
sub send_on_all { return sql("SELECT broker.send(handle, n || '$_[0]') FROM dialogs ORDER BY n $_[1]") }
send_on_all('', 'ASC');
sql(take()) for 1 .. 2;
send_on_all('', 'DESC');
is(sql(take()) eq join(' ', reverse 1 .. 100), !$tiny, 'the ready set overflows in the tiny pass, and only there');
is(sql('SHOW service_broker.ready_set_size') == 4, !!$tiny, 'which has a set of four');

# Receives one message at a time, and counts the conversations by the letters that they gave.
sub drain
{
    my (%letters, %distinct);
    my $bodies = sql(join ';', (take("'far'")) x 310);
    $letters{$1} .= $2 while $bodies =~ /(\d+)([a-z])/g;
    $distinct{$_}++ for values %letters;
    return \%distinct;
}

my %breaks = (
    'a restart' => sub { $node->restart },
    'kill -9'   => sub { crash_backend($node, $_[0]->pid) });
for my $break (sort keys %breaks)
{
    # A batch that is partly read, a receive and a send that never commit, and one of each that is prepared.
    sql("SELECT broker.send_batch(handle, ARRAY[n || 'a', n || 'b']) FROM dialogs");
    sql("SELECT broker.receive('far', conversation => conversation_handle) FROM far WHERE message_body LIKE '%a'");
    send_on_all('c', 'DESC');
    my ($near) = dialog();
    my ($held_near, $held_far) = dialog('held');
    sql("BEGIN; SELECT broker.send($near, 'late'); PREPARE TRANSACTION 'send'");
    sql('BEGIN;' . take("'far', conversation => $held_far") . "; PREPARE TRANSACTION 'receive'");
    sql("SELECT broker.send($held_near, 'behind')");
    my $open = session($node);
    $open->query('BEGIN;' . take("'far', 30, max_groups => 30") . "; SELECT broker.send(handle, n || 'x') FROM dialogs");

    $breaks{$break}->($open);
    reconnect();
    send_on_all('d', 'ASC');
    is_deeply(drain(), { bcd => 100 }, "after $break every message comes once, and before those sent since");
    is(sql(take()), '', 'a prepared reader keeps its group');

    my $waiter = session($node);
    for ([ "COMMIT PREPARED 'send'", 'late' ], [ "ROLLBACK PREPARED 'receive'", 'held behind' ])
    {
        fall_asleep($waiter, take("'far', NULL, '-1'"));
        sql($_->[0]);
        is($waiter->result, $_->[1], "the sweep kept the conversation that $_->[0] brings back");
    }
}

# The sweep meets lanes whose rows another transaction is deleting, or this one is.
send_on_all('a', 'ASC');
my $reader = session($node);
$reader->query('BEGIN; SAVEPOINT s;' . take() . ';' . take());
is(sql(take()), '', 'a queue whose groups are all locked is empty');
$reader->query('ROLLBACK');
is_deeply(drain(), { a => 100 }, 'and is whole again after the rollback');

# A receive passes two locked groups, and so has reserved the fourth lane when it fails in the third.
my ($holder, $failing) = map { session($node) } 1 .. 2;
$failing->query("SET work_mem = '64kB'; SET temp_file_limit = 0; \\set ON_ERROR_ROLLBACK on");
my $one = take("'far'");
for ([ 'transaction', "$one; $one" ], [ 'subtransaction', "BEGIN; $one; $one; COMMIT" ])
{
    my ($level, $two_tries) = @$_;
    my @lanes = map { [ dialog() ] } 1 .. 4;
    my @bodies = ("'locked'", "'locked'", "repeat('x', 200000)", "'behind'");
    sql("SELECT broker.send($lanes[$_][0], $bodies[$_])") for 0 .. 3;
    $holder->query("BEGIN; SELECT broker.send($lanes[0][1]), broker.send($lanes[1][1])");
    $failing->send($two_tries);
    my ($bodies, $errors) = $failing->outcome;
    like($errors, qr/53400/, "a $level fails on a message that it has no room for");
    is($bodies, 'behind', 'which holds up no other conversation');
    $holder->query('ROLLBACK');
    sql(take());
}

# For each message that is received a dialog begins, at the end of the index. So the queue is never empty.
my $request = "broker.send(broker.begin_dialog('near', 'far'), 'request')";
sql("SELECT $request FROM generate_series(1, 100); SELECT broker.post('far', 'keyed', key => 'k')");
$node->restart;
reconnect();
sql("$one; SELECT broker.send(handle, 'old') FROM dialogs WHERE n = 1; SELECT broker.post('far', 'unkeyed')");
my @served = sql("SELECT $request \\gset\n$one;" x 300) =~ /(\w+)/g;
is(join(' ', sort grep { $_ ne 'request' } @served), 'keyed old unkeyed', 'new dialogs starve no other lane of a sweep');
is(@served + split(' ', sql(take())), 402, 'and none of them is lost');

sql('SELECT broker.send_batch(handle, ARRAY[n, n]) FROM dialogs');
$node->restart;
reconnect();
is( join(' ', sql("CALL broker.wait('far'); $one;" x 100) =~ /(\d+)/g),
    join(' ', 1 .. 100), 'a wait before each receive costs no conversation its turn');
sql(take());

# The members of a large group are also looked for among the queue's ready lanes.
my (undef, $member) = dialog('member');
sql("SELECT broker.begin_dialog('far', 'near', related_conversation => $member) FROM generate_series(1, 70);
     SELECT broker.send(broker.begin_dialog('near', 'far'), n) FROM generate_series(1, 100) AS n");
$node->restart;
reconnect();
is(sql(join ';', (take("'far', 2")) x 3), "member\n1\n2", 'nor does the search for the rest of a group');

done_testing();
