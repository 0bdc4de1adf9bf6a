# With old_snapshot_threshold, vacuum may remove a row version that a waiting statement has read.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Pair;
use Test::More;

plan skip_all => 'it takes two minutes, so only "make soak" runs it' unless scaled(0, 1);
my $node = start_pair('autovacuum = off');
plan skip_all => 'the server has no old_snapshot_threshold'
  unless sql("SELECT count(*) FROM pg_settings WHERE name = 'old_snapshot_threshold'");
$node->append_conf('postgresql.conf', 'old_snapshot_threshold = 1min');
$node->restart;
reconnect();
my ($user, $changer, $blocker) = map { session($node) } 1 .. 3;

# On different pages, since whoever waits for a row keeps its page from being pruned.
my ($first) = dialog();
sql("SELECT broker.begin_dialog('near', 'far') FROM generate_series(1, 30)");
my ($second) = dialog();
my $place = sql("SELECT quote_literal(ctid) FROM broker.sb_endpoint WHERE handle = $second");

# A multicast reads both endpoints, and waits for the first. Meanwhile the second's place goes to another.
$changer->query("BEGIN; SELECT broker.begin_conversation_timer($second, '1 h')");
$blocker->query("BEGIN; SELECT broker.send($first, 'blocker')");
block($user, "BEGIN; SELECT broker.multicast(ARRAY[$first, $second]::uuid[], 'both')");
$changer->query('COMMIT');

# The threshold counts whole minutes, which is longer than one wait may last.
await("SELECT clock_timestamp() > date_trunc('minute', query_start) + '$_ s' FROM pg_stat_activity WHERE pid = " . $user->pid)
  for map { 10 * $_ } 1 .. 12;
await("VACUUM broker.sb_endpoint; BEGIN; SELECT count(broker.begin_dialog('near', 'far')) FROM generate_series(1, 10) \\gset
       SELECT count(*) = 1 AS taken FROM broker.sb_endpoint WHERE ctid = $place \\gset
       \\if :taken \\\\ COMMIT; \\else \\\\ ROLLBACK; \\endif \\echo :taken");
$blocker->query('COMMIT');
$user->result;

like($changer->error("BEGIN; SET LOCAL lock_timeout = 1; SELECT broker.send($second, 'm'); ROLLBACK"),
    qr/55P03/, 'a group is locked though its endpoint has been pruned from where it was seen');
$user->query('COMMIT');
is(sql(take()), 'blocker both both', 'and each message is sent once');

done_testing();
