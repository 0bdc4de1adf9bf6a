# At a steady rate nothing grows. `make soak` watches for thirty minutes, with autovacuum at its defaults;
# `make test` only sees that the same traffic is all handled and leaves no row.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Site;
use IPC::Run;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $seconds = 60 * ($ENV{MINUTES} || 30);
my $samples = scaled(0, 60);

# With slots to spare workers stay, so that one that leaks has time to show it.
my $node = start_node('main', 'max_worker_processes = 20');
my ($shop, $depot) = my @sites = map { BrokerTest::Site->new($node, $_) } qw(shop depot);
$shop->route_to($depot);

$_->sql(q{
    CREATE SEQUENCE handled;
    CREATE PROCEDURE handle(m broker.message) LANGUAGE plpgsql AS $$
    BEGIN
        IF m.message_body = 'poison' THEN
            RAISE 'cannot handle this';
        ELSIF m.message_body = 'ask' THEN
            PERFORM broker.send(m.conversation_handle, 'answer'::text);
        ELSIF m.message_body = 'answer' THEN
            PERFORM broker.begin_conversation_timer(m.conversation_handle, '10 ms');
        ELSIF m.kind = 'timer' THEN
            PERFORM broker.end_conversation(m.conversation_handle);
        END IF;
        PERFORM nextval('handled');
    END $$;
    SELECT broker.alter_queue('inbox', procedure => 'handle');
    SELECT broker.alter_service(current_database(), dedup_window => '1 s')}) for @sites;

$shop->sql(q{
    SELECT broker.create_service('refuser',
        broker.create_queue('refusals', procedure => 'handle', on_poison => 'dead_letter', max_attempts => 2));
    SELECT broker.create_service('desk', broker.create_queue('desk'));
    SELECT broker.create_topic('news'), broker.subscribe('news', 'shop'), broker.subscribe('news', 'desk');

    CREATE SEQUENCE round;
    CREATE FUNCTION one_round(n int) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM broker.send(broker.begin_dialog('shop', peer, lifetime => '1 day'), 'ask'::text),
                broker.post(peer, 'keyed'::text, key => n::text, dedup_key => 'keyed ' || n),
                broker.post(peer, 'plain'::text, dedup_key => 'plain ' || n),
                broker.post(peer, 'later'::text, delay => '100 ms', dedup_key => 'later ' || n)
        FROM unnest('{shop, depot}'::text[]) peer;
        PERFORM broker.publish('news', 'news'::text, key => n::text);
        IF n % 10 = 0 THEN
            PERFORM broker.post('depot', string_agg(md5(random()::text), '')) FROM generate_series(1, 500);
            PERFORM broker.post('refuser', 'poison'::text);
            PERFORM broker.discard(id) FROM broker.dead_letters;
        END IF;
    END $$});

sub memory_of
{
    my ($pid) = @_;
    my $status = eval { slurp_file("/proc/$pid/status") } // '';
    return $status =~ /^RssAnon:\s*(\d+) kB/m ? $1 * 1024 : 0;
}

my @observers = map { $_->open_session } @sites;
my %history;

sub rows_of
{
    my ($session, $query) = @_;
    return map { [ split /\|/ ] } split /\n/, $session->query($query);
}

sub take_sample
{
    my ($sample) = @_;
    $history{relation}{ $_->[0] }[$sample] = $_->[1] for map {
        rows_of($_, q{
            SELECT current_database() || ' ' || oid::regclass,
                   CASE relkind WHEN 'r' THEN pg_table_size(oid) ELSE pg_relation_size(oid) END
            FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind IN ('r', 'i')})
    } @observers;
    $history{shared}[$sample] =
      $observers[0]->query('SELECT sum(size) FROM pg_shmem_allocations WHERE off IS NULL OR name IS NOT NULL');

    # Workers may come and go, so of each kind the largest counts.
    for (rows_of($observers[0], q{
            SELECT pid, CASE WHEN backend_type ~ 'broker' THEN substring(backend_type FROM '\w+$')
                             WHEN application_name = 'pgbench' THEN 'client'
                             WHEN query ~ '^CALL broker.sb_exchange' THEN 'peer' ELSE 'other' END
            FROM pg_stat_activity}))
    {
        my ($pid, $kind) = @$_;
        $_ = max($_ // 0, memory_of($pid)) for $history{process}{$kind}[$sample];
    }
    return;
}

my $script = PostgreSQL::Test::Utils::tempdir . '/round';
append_to_file($script, q{
    SELECT one_round(nextval('round')::int);
    BEGIN;
    SELECT broker.receive('desk');
    ROLLBACK;
    SELECT broker.receive('desk');
});

# Rounds that a busy machine delays are left out, as catching up would be a burst.
my @pace = @{ scaled(['--transactions=20'], [ '--rate=15', '--latency-limit=1000', "--time=$seconds" ], ['--transactions=3']) };
my $client = IPC::Run::start(
    [ qw(pgbench --no-vacuum), @pace, "--file=$script", $node->connstr('shop') . ' application_name=pgbench' ],
    '>&', \my $report);
my $start = time;
for my $sample (0 .. $samples - 1)
{
    sleep max(0, $start + ($sample + 0.5) * $seconds / $samples - time);
    take_sample($sample);
}
ok($client->finish, 'the client meets no error');
note $report;
my $rounds = $shop->sql('SELECT last_value FROM round');

# Each dialog is an ask, an answer, a timer and an end; the shop has both sides of one and begins the other.
$shop->await('SELECT last_value FROM handled', $rounds * (4 + 2 + 3 + 1));
$depot->await('SELECT last_value FROM handled', $rounds * (2 + 3) + int($rounds / 10));
$_->await_no_rows for @sites;
pass("all of $rounds rounds are handled, and leave no row");

# Steady growth would make the peak of the last third half as high again as that of the second.
sub is_level
{
    my ($name, $values, $factor, $slack) = @_;
    my ($earlier, $later) = map { max(grep { defined } @$values[ $_ * $samples / 3 .. ($_ + 1) * $samples / 3 - 1 ]) } 1, 2;
    note "$name: @{[ map { ($_ // 0) >> 10 } @$values ]} kB";
    return fail("$name was not seen") unless defined $earlier && defined $later;
    return cmp_ok($later, '<=', $earlier * $factor + $slack, "$name is level");
}

SKIP:
{
    skip 'growth takes the time of `make soak` to show', 1 unless $samples;
    is_level($_, $history{relation}{$_}, 1.2, 4 * 8192) for sort keys %{ $history{relation} };

    # The server's lock tables take their share of it as they need it.
    is_level('shared memory', $history{shared}, 1, 64 * 1024);

    skip 'needs Linux, and an allocator that reuses memory', 1 if $^O ne 'linux' || $ENV{SANITIZE};
    is_level("memory of a $_", $history{process}{$_}, 1, 256 * 1024) for qw(client peer launcher monitor reader transmitter);
}

done_testing();
