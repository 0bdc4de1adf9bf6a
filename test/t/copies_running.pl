# Workers and peers that are already at work leave alone a database that becomes a copy, or is being upgraded.
# Not repeated with a tiny ready set.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Shop;
use BrokerTest::Wire;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_with_fixtures('main', 'service_broker.enabled = off', 'max_worker_processes = 16');
sub sql { return $node->safe_psql('postgres', $_[0]) }

sub wait_for_table
{
    my ($table) = @_;
    return wait_for($node, "SELECT count(*) FROM pg_locks WHERE relation = '$table'::regclass AND NOT granted", 1);
}

add_queue($node, 'work', "procedure => 'record_gated', batch_size => 1");
send_to($node, 'work', 2);
sql(q{CREATE PROCEDURE classic() LANGUAGE plpgsql AS $$
      BEGIN
          PERFORM pg_advisory_xact_lock_shared(1);
          INSERT INTO public.handled (queue) SELECT service_name FROM broker.receive('public.classic');
      END $$});
add_queue($node, 'classic', "procedure => 'classic'");
send_to($node, 'classic', 1);
sql("SELECT broker.begin_conversation_timer(broker.begin_dialog('client', 'work'), '1 microsecond')");

my $gate = close_gate($node);
my $locks = session($node);
$locks->query('BEGIN; LOCK broker.sb_alarm');
sql('ALTER SYSTEM SET service_broker.enabled = on; SELECT pg_reload_conf()');
wait_at_gate($node, 2);
wait_for_table('broker.sb_alarm');
my $readers = sql("SELECT array_agg(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");

# This is what the commit of pg_restore --clean --single-transaction does to them, at a moment of our choosing.
sql('UPDATE broker.sb_queue SET stamp = gen_random_uuid()');
open_gate($gate);
wait_for($node, "SELECT count(*) FROM pg_stat_activity WHERE pid = ANY ('$readers')", 0);
$locks->query('COMMIT');
wait_no_workers($node);
is(sql('SELECT queue FROM handled'), 'work', 'readers take no further message');
is(sql('SELECT count(*) FROM replies'), 0, 'a monitor that waited for a lock fires no timer');

sql('SELECT broker.enable()');
ok(wait_for($node, 'SELECT count(*), (SELECT kind FROM replies) FROM handled', '3|timer'), 'until the copy is enabled');

# The real thing, over a database that is connected to its peer and has a session that stays.
{
    my $shop = BrokerTest::Shop->new($node, 'shop', start_node('depot'));
    my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
    my @restore = (qw(pg_restore --clean --single-transaction --dbname), $node->connstr('shop'), $dump);
    my $dumped = $shop->contents;
    system_or_bail(qw(pg_dump --format=custom --file), $dump, $node->connstr('shop'));

    my $session = $shop->open_session;
    my $receive = q{SELECT count(*) FROM broker.receive('"Back Office".orders', top => NULL, max_groups => 10)};
    my $waiting = $session->query($receive);
    $session->query("SELECT broker.create_queue('newer'), broker.post('orders', 'not in the dump'::text)");
    my $changed = $shop->contents;
    $node->command_fails_like(\@restore, qr/view public.newer depends/, 'a queue that is not in the dump stops a restore');
    is($shop->contents, $changed, 'which changes nothing');

    $session->query('DROP VIEW newer');
    $node->command_ok(\@restore, 'a restore with --clean in one transaction');
    is($shop->contents, $dumped, 'brings back what was dumped, and no more');
    like($session->error('TABLE inbox'), qr/WARNING: .* which is a copy/, 'as a paused copy');
    is($session->query("BEGIN; $receive; ROLLBACK"), $waiting, 'whose messages can be received again');
    $shop->sql('SELECT broker.enable()');
    halt_workers($node);
    $shop->leave_work;
    allow_workers($node);
    $node->reload;
    $shop->goes_on('with a peer that has heard of no drop, it');
}

my $hello = unpack 'H*', packet(kind => 'hello', sender => uuid(1), route => uuid(2));
my $greeting = "CALL broker.sb_exchange('\\x$hello')";
is(session($node)->error($greeting), '', 'a peer is served');

# pg_upgrade starts its servers with -b.
$node->command_ok([ 'pg_ctl', 'restart', '--pgdata', $node->data_dir, '--log', $node->logfile, '--options=-b' ],
    'the server starts as for an upgrade');
like(session($node)->error($greeting), qr/55000: .* is being upgraded/, 'and then refuses the peer');

done_testing();
