# Peers that refuse, freeze or vanish, and an initiator that crashes.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Proxy;
use BrokerTest::Site;
use PostgreSQL::Test::Utils;
use Test::More;

my $home = start_node('home', "service_broker.route_timeout = '" . scaled(1, 1, 20) . "s'");
my $away = start_node('away');
my $proxy = BrokerTest::Proxy->new($away);
my $shop = BrokerTest::Site->new($home, 'shop');
my $warehouse = BrokerTest::Site->new($away, 'warehouse');
$shop->route_to($warehouse, $warehouse->address($proxy));

my $handle = $shop->begin('warehouse', 'one');
my $reply_to = $warehouse->take(1, 'conversation_handle');

$proxy->stall(1);
$shop->send($handle, 'two');
$warehouse->send($reply_to, 'reply');
$shop->await_status('timed out');
pass('a peer that freezes is noticed');
is($warehouse->sql('SELECT message_body, transmission_status FROM broker.transmission_queue'),
    'reply|waiting for the initiator to fetch it', 'the target lists the replies that wait');
$away->safe_psql('postgres', 'CREATE DATABASE unrelated; DROP DATABASE unrelated');
$proxy->stall(0);
$shop->send($handle, 'three');
is($warehouse->take(2), "two\nthree", 'what is sent again is delivered once');
is($shop->take(1), 'reply', 'in both directions');

# A lock on the recipient's queue pauses the route, and loses nothing.
my $owner = $shop->open_session;
$owner->query('BEGIN; LOCK inbox');
$warehouse->send($reply_to, 'patient');
$shop->await("SELECT last_error ~ 'holds a lock' FROM broker.routes");
$owner->query('COMMIT');
is($shop->take(1), 'patient', 'the transmitter does not wait for a lock, but comes again');

# A transaction that holds the conversation's group delays neither direction.
$owner->query("BEGIN; SELECT broker.send('$handle', 'slow'::text)");
$warehouse->send($reply_to, 'prompt');
$shop->await('SELECT message_body FROM inbox', 'prompt');
is($warehouse->sql('SELECT count(*) FROM inbox'), 0, 'nothing leaves before its commit');
$owner->query('COMMIT');
$owner->quit;
is($warehouse->take(1), 'slow', 'and it does afterwards');
$shop->take(1);
$shop->await('SELECT failures FROM broker.routes', 0);

$away->stop;
my $log_offset = -s $home->logfile;
$shop->send($handle, 'four');
$shop->await('SELECT failures >= 5 FROM broker.routes');
my $lines = () = slurp_file($home->logfile, $log_offset) =~ /could not transmit over route "warehouse"/g;
cmp_ok($lines, '<', $shop->sql('SELECT failures FROM broker.routes'), 'not every failure is logged');
cmp_ok($lines, '>', 0, 'but some are');

my $unwanted = $shop->begin('warehouse', 'unwanted');
$shop->sql("SELECT broker.end_conversation('$unwanted', cleanup => true)");
$shop->begin_briefly('warehouse', 'stale');
$shop->await('SELECT reason, message_body FROM broker.dead_letters', 'expired|stale');
is($shop->sql('SELECT message_body FROM broker.transmission_queue'), 'four', 'cleanup and expiry need no peer');

# As after an hour of that.
$home->append_conf('postgresql.conf', 'service_broker.enabled = off');
$home->restart;
$shop->sql('UPDATE broker.sb_route_failure SET failures = 100, retry_at = now()');
$home->append_conf('postgresql.conf', 'service_broker.enabled = on');
$home->restart;
$shop->await("SELECT failures > 100 AND next_attempt > now() + interval '10s' FROM broker.routes");
wait_for($home, "SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'transmitter'", 0);
pass('retries slow down, and keep no process meanwhile');
$shop->sql("SELECT broker.retry_route('warehouse')");
$shop->await('SELECT failures BETWEEN 1 AND 99 FROM broker.routes');
$away->start;
is($warehouse->take(1), 'four', 'a retry can be forced, and starts the count anew');

# No client connects to the initiator after its crash.
$proxy->stall(1);
$shop->send($handle, 'five');
$shop->await_status('timed out');
$home->stop('immediate');
$proxy->cut;
$proxy->stall(0);
$home->start;
is($warehouse->take(1), 'five', 'transmission resumes by itself after a crash');

$shop->await("SELECT count(DISTINCT pid) FROM broker.connections", 1);
my $transmitter = $shop->sql('SELECT DISTINCT pid FROM broker.connections');
$home->kill9;
wait_until('the transmitter to exit', sub { (eval { slurp_file("/proc/$transmitter/stat") } // ') Z') =~ /\) Z/ });
pass('it does not outlive the postmaster');

done_testing();
