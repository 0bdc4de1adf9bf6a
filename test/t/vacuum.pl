# The broker holds vacuum back nowhere, and its own space is used again without a rebuild.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Diagnosis;
use BrokerTest::Pair;
use List::Util qw(max);
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_pair('autovacuum = off');
my $size = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relnamespace = 'broker'::regnamespace AND relkind = 'r'";

sql(<<'END');
CREATE PROCEDURE fill(rounds int) LANGUAGE sql AS $$
    SELECT broker.send(h, 'm'), broker.begin_conversation_timer(h, '1 day'),
           broker.post('far', 'm'), broker.post('far', 'm', key => i::text)
    FROM (SELECT i, broker.begin_dialog('near', 'far') FROM generate_series(1, rounds) i) dialogs (i, h)
$$;

-- Gives, for each kind of lane, the median number of buffers that a receive touches in each quarter of the work.
CREATE PROCEDURE drain(messages int, INOUT costs text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    plan json;
    kinds text[];
    buffers bigint[];
BEGIN
    FOR i IN 1..messages LOOP
        EXECUTE $q$EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON)
            SELECT set_config('test.kind', CASE WHEN conversation_handle IS NOT NULL THEN 'dialogs'
                                                WHEN message_key IS NOT NULL THEN 'keys' ELSE 'posts' END, true)
            FROM broker.receive('far')$q$ INTO plan;
        plan := plan -> 0 -> 'Plan';
        ASSERT (plan ->> 'Actual Rows')::numeric = 1;
        kinds[i] := current_setting('test.kind');
        buffers[i] := (plan ->> 'Shared Hit Blocks')::bigint + (plan ->> 'Shared Read Blocks')::bigint;
        COMMIT;
    END LOOP;
    SELECT string_agg(CASE quarter WHEN 1 THEN kind || ' ' ELSE '' END || median, ' ' ORDER BY kind, quarter) INTO costs
    FROM (SELECT kind, quarter, percentile_disc(0.5) WITHIN GROUP (ORDER BY cost) AS median
          FROM (SELECT kind, cost, ntile(4) OVER (PARTITION BY kind ORDER BY turn) AS quarter
                FROM unnest(kinds, buffers) WITH ORDINALITY AS receives (kind, cost, turn)) AS quartered
          GROUP BY kind, quarter) AS medians;
    PERFORM broker.end_conversation(conversation_handle, cleanup => true) FROM broker.conversation_endpoints;
END $$
END

my $rounds = scaled(1_500, 340_000);

# burst(WHAT): fills and drains the queue, and returns the size of the broker's tables.
sub burst
{
    my ($what) = @_;
    sql("CALL fill($rounds)");
    my %costs = sql("CALL drain(3 * $rounds)") =~ /([a-z]+) ([\d ]+)/g;
    for my $kind (qw(dialogs keys posts))
    {
        my ($first, @later) = split ' ', $costs{$kind};
        cmp_ok(max(@later), '<=', 1.5 * $first, "$what: the cost of $kind does not climb ($first @later buffers)");
    }
    return sql($size);
}

# Index pages can be used again only after a second vacuum, once no transaction can still be looking at them.
sub vacuum
{
    wait_no_workers($node);
    return sql('VACUUM; SELECT pg_current_xact_id(); VACUUM');
}

sql('ANALYZE');
my $first = burst('statistics of an empty queue');
vacuum();
cmp_ok(burst('a second burst'), '<=', 1.2 * $first, 'it takes the space of the first');
vacuum();

my $report = session($node);
$report->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
burst('an old snapshot');
vacuum();
my $bloated = burst('the same snapshot');
cmp_ok($bloated, '>', 1.5 * $first, 'it keeps the dead rows');
$report->query('COMMIT');
vacuum();
burst($_) for 'after its release', 'and once more';
cmp_ok(sql($size), '<=', 1.2 * $bloated, 'their space is used again');

# held_back(CAUSE, RELEASE): diagnose() names the cause, and RELEASE is given its remedy.
sub held_back
{
    my ($cause, $release) = @_;
    my $dead_rows = 'SELECT dead_rows FROM broker.database_metrics';
    burst($cause);

    # A transaction elsewhere acts only through the snapshots that are taken here meanwhile, however new.
    $report->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    vacuum();
    $report->query('COMMIT');
    cmp_ok(sql($dead_rows), '>=', 3 * $rounds, 'it keeps the dead rows');
    $release->(found("holds back vacuum.*$cause"));
    gone('holds back vacuum');
    return ok(wait_until('vacuum to succeed', sub { vacuum(); sql($dead_rows) == 0 }), 'and then vacuum removes them');
}

vacuum();
diagnosis($node);
sql('CREATE DATABASE elsewhere');
my ($reader, $writer) = map { session($node, 'elsewhere') } 1, 2;
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$writer->query('BEGIN; CREATE TABLE written ()');
held_back(
    "process ${\ $writer->pid} .database elsewhere",
    sub {
        $writer->query("PREPARE TRANSACTION 'forgotten'");
        $node->safe_psql('elsewhere', found("holds back vacuum.*'forgotten'.* in database elsewhere"));
    });
$_->quit for $reader, $writer;

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', "hot_standby_feedback = on\nwal_receiver_status_interval = 1");
$standby->start;
like($standby->safe_psql('postgres', 'SELECT problem FROM broker.diagnose()'), qr/\AThis is a standby/, 'on a standby');

# Its feedback is kept by its slot, if it has one.
for my $keeper ('backend_xmin FROM pg_stat_replication', 'xmin FROM pg_replication_slots')
{
    if ($keeper =~ /slots/)
    {
        sql("SELECT pg_create_physical_replication_slot('forgotten')");
        $standby->append_conf('postgresql.conf', 'primary_slot_name = forgotten');
        $standby->restart;
    }
    $node->wait_for_catchup($standby);
    my $query = session($standby);
    my $xmin = $query->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT xid(pg_snapshot_xmin(pg_current_snapshot()))');
    await("SELECT $keeper", $xmin);
    sql('SET synchronous_commit = off;
         DO $$ BEGIN FOR i IN 1..100000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$');
    held_back("standby 'standby'", sub { $standby->safe_psql('postgres', $_[0]) });
    $query->kill;
}
$standby->stop('immediate');
held_back('replication slot forgotten', \&paste);
cmp_ok(sql($size), '<=', 1.2 * $bloated, 'all in the same space');

sql('CREATE TABLE other AS SELECT generate_series(1, 1000) AS n');
my @waiters = map { session($node) } 1 .. scaled(3, 20);
fall_asleep($_, "CALL broker.wait('far')") for @waiters;
sql('DELETE FROM other');
vacuum();
is(sql("SELECT pg_relation_size('other')"), 0, 'readers that wait keep no dead row of another table');
sql("SELECT broker.post('far', 'm')");
is($_->result, 't', 'and were waiting all along') for @waiters;

done_testing();
