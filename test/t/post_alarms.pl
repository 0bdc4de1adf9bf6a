# The monitor's rounds over delays and duplicate keys: the order that they keep, and what they cost.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Pair;
use BrokerTest::Site;
use Test::More;

my $node = start_pair('autovacuum = off');
my ($poster, $holder, $gate) = map { session($node) } 1 .. 3;

sub delayed
{
    my ($service, $body) = @_;
    return "SELECT broker.post('$service', '$body'::text, key => 'k', delay => '50ms'), pg_sleep(0.05);";
}

sub await_monitor_at
{
    return await("SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
                  WHERE backend_type = 'service_broker monitor' AND relation = 'broker.$_[0]'::regclass AND NOT granted");
}

# begin_round(COUNT): that many delays fall due, and their round stops before it looks at them, until $gate commits.
sub begin_round
{
    $gate->query('BEGIN; LOCK broker.sb_dedup_key');
    sql("SELECT count(broker.post('near', n, delay => '50ms')), pg_sleep(0.05) FROM generate_series(1, $_[0]) AS n");
    return await_monitor_at('sb_dedup_key');
}

sub await_release { return await('SELECT count(*) FROM broker.sb_alarm', 0) }

my $run = scaled(900, 900, 20);
sql("SELECT count(broker.post('far', n, key => 'k', delay => '1 microsecond')) FROM generate_series(1, $run) AS n");
await_release();
is( sql("SELECT count(*), count(*) FILTER (WHERE message_body::int <> ordinality) FROM broker.receive('far', NULL) WITH ORDINALITY"),
    "$run|0", 'a delay that ends during its call keeps the order too');

$holder->query('BEGIN; LOCK far');
block($poster, delayed('far', 'first'));
begin_round(1);
$holder->query('COMMIT');
$poster->result;
$poster->query(delayed('far', 'second'));
$gate->query('COMMIT');
await_release();
is(sql(take()), 'first second', 'so does a post that is stored after the round for a later one has begun');

keep_caches($node);
my $peer = BrokerTest::Site->new($node, 'peer');
sql("SELECT broker.create_route('peer', 'dbname=peer', 'peer')");
$poster->query('BEGIN;' . delayed('peer', 'first'));
begin_round(1500);
$poster->query(delayed('peer', 'second') . 'LOCK broker.sb_message');
$gate->query('COMMIT');
await_monitor_at('sb_message');
$poster->query('COMMIT');
is($peer->take(2), "first\nsecond", 'and posts across a route that commit amid a backlog');
await_release();

sub blocks_read
{
    sql('SELECT pg_stat_force_next_flush()');
    await("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'service_broker monitor'", 0);
    return sql("SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read) FROM pg_statio_all_tables
                WHERE schemaname = 'broker' AND relname ~ 'alarm|dedup_key'");
}

# cost_after(COUNT): the buffers of ten rounds, after that many delays and duplicate keys have come and gone.
sub cost_after
{
    my ($count) = @_;
    my $post = "broker.post('far', delay => '1ms', dedup_key => gen_random_uuid()::text)";
    my $round = "SELECT $post; SELECT FROM broker.receive('far', wait => '-1');";
    sql("SELECT count($post) FROM generate_series(1, $count)");
    await_release();
    await('SELECT count(*) FROM broker.sb_dedup_key', 0);

    # A round looks back over the second whose keys are deleted together.
    sql("SELECT count(*) FROM broker.receive('far', NULL); SELECT pg_sleep(1); $round");
    my $before = blocks_read();
    sql($round x 10);
    return blocks_read() - $before;
}

sql("SELECT broker.alter_service('far', dedup_window => '0'); VACUUM broker.sb_alarm");
$holder->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my ($few, $many) = map { cost_after($_) } 20, scaled(10_000, 500_000);
cmp_ok($few, '>', 0, 'buffers are counted');
cmp_ok($many, '<=', 3 * $few, "rounds take $few buffers, and $many after rows that an old snapshot keeps");
$holder->query('COMMIT');

await('SELECT count(*) FROM broker.sb_dedup_key', 0);
discard_caches($node);
$holder->query("SELECT broker.post('far', dedup_key => 'held');
                BEGIN; SELECT FROM broker.sb_dedup_key FOR UPDATE; SELECT pg_sleep(1.3)");
sql("SELECT broker.post('far', dedup_key => 'later')");
await("SELECT count(*) FROM broker.sb_dedup_key WHERE key = 'later'", 0);
$holder->query('COMMIT');
ok(await('SELECT count(*) FROM broker.sb_dedup_key', 0), 'a duplicate key that the monitor passed over goes later');

done_testing();
