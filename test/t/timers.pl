# Timers and lifetimes among other sessions, and across restarts.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Poison;
use Test::More;

my $node = start_with_fixtures('main');
my ($client, $other) = (session($node), session($node));
add_queue($node, $_, 'enabled => true') for qw(timed clock);

sub dialog { return $client->query("SELECT broker.begin_dialog('" . ($_[0] // 'timed') . "', 'client')") }
sub timer { return "SELECT broker.begin_conversation_timer('$_[0]', " . ($_[1] ? "'$_[1]'" : 'NULL') . ');' }
sub next_kind { return $client->query("SELECT kind FROM broker.receive('$_[0]', wait => '-1')") }
sub await_wait { return await($client, 'SELECT wait_event_type FROM pg_stat_activity WHERE pid = ' . $other->pid, $_[0]) }

# Returns once the monitor has looked at all that is due by then.
sub let_pass
{
    $client->query("SELECT broker.begin_dialog('clock', 'client', lifetime => '$_[0]')");
    return next_kind('clock');
}

subtest 'a waiter is woken' => sub {
    $other->send("SELECT kind FROM broker.receive('timed', wait => '-1')");
    await_wait('Extension');
    $client->query(timer(dialog(), '10 ms'));
    is($other->result, 'timer', 'by a timer');

    $other->send("SELECT kind FROM broker.receive('timed', wait => '-1')");
    await_wait('Extension');
    $client->query("SELECT broker.alter_queue('timed', enabled => false)");
    like(($other->outcome)[1], qr/55000: queue public.timed is disabled/, 'by its queue being disabled');
    $client->query("SELECT broker.alter_queue('timed', enabled => true)");
};

subtest 'a timer waits for its own commit, and for no lock' => sub {
    my $handle = dialog();
    $other->query('BEGIN;' . timer($handle, '1 ms'));
    let_pass('2 ms');
    is($client->query('SELECT count(*) FROM timed'), 0, 'uncommitted, it does not fire');
    $other->query('COMMIT AND CHAIN;' . "SELECT broker.send('$handle', 'holds the group')");
    ok(await($client, 'SELECT kind FROM timed', 'timer'), 'it arrives while its group is locked');
    is(take_all($client, 'timed'), '', 'where only the holder can receive it');
    is(take_all($other, 'timed'), 'timer', 'once');
    $other->query('COMMIT');
};

# With the workers off, a timer is certain to be still there when it is changed.
sub with_workers_off
{
    my ($code) = @_;
    $client->query('ALTER SYSTEM SET service_broker.enabled = off; SELECT pg_reload_conf()');
    wait_for($node, 'SHOW service_broker.enabled', 'off');
    wait_no_workers($node);
    $code->();
    return $client->query('ALTER SYSTEM RESET service_broker.enabled; SELECT pg_reload_conf()');
}

subtest 'a due timer waits for the transaction that is cancelling it, or changing its queue' => sub {
    add_queue($node, 'changing', 'enabled => true');
    my ($kept, $cancelled, $moved, $third) = (dialog(), dialog(), dialog('changing'), session($node));
    my $mover = session($node);
    with_workers_off(
        sub {
            $client->query(timer($_, '1 ms')) for $kept, $cancelled, $moved;
            $other->query('BEGIN;' . timer($kept));
            $third->query('BEGIN;' . timer($cancelled));
            $mover->query("BEGIN; SELECT broker.alter_service('changing', queue => broker.create_queue('changed'))");
        });
    is(let_pass('2 ms'), 'error', 'other alarms ring meanwhile');
    is($client->query('SELECT count(*) FROM timed'), 0, 'these do not');

    $third->query('COMMIT');
    $other->query('ROLLBACK');
    $mover->query('COMMIT');
    is($client->query("SELECT conversation_handle FROM broker.receive('timed', wait => '-1')"), $kept, 'a rollback lets it fire');
    is(next_kind('changed'), 'timer', 'and so does the end of the change');
    let_pass('1 ms');
    is(take_all($client, 'timed'), '', 'the cancelled one never does');
    $_->quit for $third, $mover;
};

for my $mode (qw(fast immediate))
{
    subtest "after a stop in $mode mode" => sub {
        my $queue = "after_$mode";
        add_queue($node, $queue, "procedure => 'record'");
        $client->query(timer(dialog($queue), '1 ms'));
        wait_handled($node, $queue, 1);

        my $late = dialog($queue);
        with_workers_off(
            sub {
                $client->query(timer(dialog($queue), '1 ms') . timer($late, '1 hour'));
                $client->query("SELECT broker.begin_dialog('$queue', 'client', lifetime => '1 ms')");
                $_->quit for $client, $other;
                $node->stop($mode);
                $node->start;
                ($client, $other) = (session($node), session($node));
            });
        wait_handled($node, $queue, 3);
        let_pass('1 ms');
        my $what = 'coalesce(broker.error_code(body)::text, body)';
        is($client->query("SELECT string_agg($what, ',' ORDER BY body) FROM handled WHERE queue = '$queue'"),
            '-8489,timer,timer', 'what was due fires, and nothing twice');
        is($client->query(side_of($late, 'dialog_timer > now()')), 't', 'what is not due waits');
    };
}

subtest 'timers that fall due together fire once each, in bounded batches, beside other traffic' => sub {
    keep_caches($node);
    my $count = scaled(3500, 1_000_000);
    add_queue($node, $_, 'enabled => true') for qw(crowd traffic);
    $client->query(
        "SELECT count(broker.begin_conversation_timer(broker.begin_dialog('crowd', 'client'), '1 ms'))
         FROM generate_series(1, $count)");
    converse($client, 'traffic', 'hello');
    is(take_all($client, 'traffic'), 'hello', 'traffic flows');
    wait_for($node, "SELECT count(*) >= $count FROM crowd");
    is($client->query('SELECT count(*), count(DISTINCT conversation_handle) FROM crowd'), "$count|$count", 'once each');
    is($client->query('SELECT max(count) FROM (SELECT count(*) FROM broker.sb_message GROUP BY xmin::text) batches'),
        1000, 'a thousand to a transaction');
};

$_->quit for $client, $other;
done_testing();
