# An idle broker costs nothing.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use Test::More;

my $node = start_with_fixtures('main', 'autovacuum = off', 'wal_level = minimal', 'max_wal_senders = 0',
    'log_checkpoints = off');
my $queues = scaled(200, 1000, 5);
$node->safe_psql(
    'postgres', qq{
    SELECT broker.create_service('q' || i, broker.create_queue('q' || i, procedure => 'record', notify_channel => 'c'))
    FROM generate_series(1, $queues) i;
    SELECT broker.begin_conversation_timer(broker.begin_dialog('client', 'q1'), '1 day')});
$node->restart;

my $client = session($node);
wait_for($node, "SELECT count(*) FROM broker.queue_monitors WHERE last_empty_rowset_time IS NOT NULL", $queues);
wait_no_workers($node);
is($client->query('SELECT count(last_activated_time) FROM broker.queue_monitors'),
    0, 'empty queues get no reader and no event at start');

send_to($node, 'q1', 1);
wait_handled($node, 'q1', 1);
wait_no_workers($node);

my $launcher = worker_pid($node, 'launcher');
my $status = "/proc/$launcher/status";
sub wake_ups { return -e $status ? PostgreSQL::Test::Utils::slurp_file($status) =~ /^voluntary\D+(\d+)/m && $1 : 0 }

# The launcher may still be reaping the last worker.
my $seen;
wait_until(
    'the launcher to rest',
    sub {
        $seen = wake_ups();
        $client->query('SELECT pg_sleep(0.5)');
        return wake_ups() == $seen;
    });

my $traces = 'SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())';
my ($before, $log) = ($client->query($traces), log_since($node));
$client->query('SELECT pg_sleep(' . scaled(2, 120) . ')');
is($client->query($traces), $before, 'no WAL and no transaction id');
is($log->(), '', 'no log line');
SKIP:
{
    skip 'this system does not count wake-ups', 1 unless -e $status;
    is(wake_ups(), $seen, 'no wake-up');
}

$client->quit;
done_testing();
