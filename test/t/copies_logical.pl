# Logical replication that users set up themselves, for some tables or for all.
# Not repeated with a tiny ready set.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Shop;
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = start_node('publisher', 'wal_level = logical', 'max_wal_senders = 20', 'max_replication_slots = 20');
my $subscriber = start_node('subscriber', 'max_worker_processes = 20', 'max_logical_replication_workers = 10',
    'max_replication_slots = 20', 'max_sync_workers_per_subscription = 3', 'wal_retrieve_retry_interval = 10ms');
my $shop = BrokerTest::Shop->new($publisher, 'shop', start_node('depot'));
$shop->sql('CREATE PUBLICATION everything FOR ALL TABLES; CREATE PUBLICATION own FOR TABLE handles');
is( $shop->sql(
        "SELECT relname FROM pg_class c WHERE relnamespace = 'broker'::regnamespace AND relkind = 'r'
         AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"),
    '',
    'every table has a replica identity');

$subscriber->safe_psql('postgres', 'CREATE ROLE shop_clerk');
my ($schema) = run_command([ 'pg_dump', '--schema-only', '--no-publications', $publisher->connstr('shop') ]);

sub subscribe
{
    my ($name, $publication, $preparation) = @_;
    $subscriber->safe_psql('postgres', "CREATE DATABASE $name");
    my $site = $shop->at($subscriber, $name);
    $site->sql($_) for $schema, $preparation;
    $site->sql("CREATE SUBSCRIPTION $name CONNECTION '${\ $shop->address}' PUBLICATION $publication
                WITH (binary = ${\ ($name eq 'mirror' ? 'true' : 'false')})");
    return $site;
}

my $own_broker = "SELECT broker.create_service('local', broker.create_queue('local')), broker.post('local', 'mine'::text)";
my $mirror = subscribe('mirror', 'everything', '');
my @brokers = (subscribe('all_tables', 'everything', $own_broker), subscribe('one_table', 'own', $own_broker));
$_->await("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel") for $mirror, @brokers;

# Inserts, updates and deletes in the stream, with numbers far beyond the subscriber's counter.
my $peeker = $mirror->open_session;
like($peeker->error('TABLE inbox'), qr/WARNING: .* which is a copy/, 'a subscriber to all tables is a copy');
keep_caches($publisher, $subscriber);
$shop->sql(
    "SELECT broker.create_service('passing', 'inbox');
     SELECT broker.send_batch(broker.begin_dialog('passing', 'passing'), array_agg(i)) FROM generate_series(1, 200000) i;
     SELECT count(*) FROM broker.receive('inbox', top => 199999);
     SELECT broker.revoke_route('shop_depot', 'shop_clerk'), broker.grant_route('shop_depot', 'shop_clerk');
     SELECT broker.post('clock', 'claimed'::text, key => 'key');
     SELECT count(*) FROM broker.receive('clock')");
$publisher->wait_for_catchup('mirror');
is($peeker->query('SELECT service_name, message_body FROM inbox'), 'passing|200000', 'a peek follows the stream');
$shop->sql("SELECT broker.end_conversation(conversation_handle, cleanup => true)
            FROM broker.conversation_endpoints WHERE service_name = 'passing';
            SELECT broker.drop_service('passing')");
$publisher->wait_for_catchup($_) for qw(mirror all_tables one_table);
discard_caches($publisher, $subscriber);
halt_workers($publisher);
$shop->leave_work;
$publisher->wait_for_catchup($_) for qw(mirror all_tables one_table);

$subscriber->restart;
wait_until('a visit', sub { slurp_file($subscriber->logfile) =~ /shut down.*paused in database "mirror"/s });
wait_no_workers($subscriber);
$mirror = $shop->at($subscriber, 'mirror');
$mirror->has_everything('the copy');
like($mirror->error("SELECT broker.$_"), qr/55000: .* while a subscription writes/, "it refuses $_")
  for "receive('inbox')", "post('orders')", "create_queue('other')", 'enable()';

for my $site (@brokers)
{
    is( $site->sql(
            "SELECT count(*) FROM handles; SELECT name FROM broker.services;
             SELECT message_body FROM broker.receive('local', top => NULL, max_groups => 10);
             SELECT count(*) FROM broker.sb_message"),
        "1\nlocal\nmine\n0",
        $site->name . " has the user's rows, and its own broker untouched");
}
unlike(slurp_file($subscriber->logfile), qr/ERROR: (?!.*while a subscription)/, 'no subscription has failed');

$shop->sql("SELECT broker.create_service('newer', broker.create_queue('newer')), broker.post('newer', 'x'::text)");
$publisher->wait_for_catchup('mirror');
$mirror->sql((run_command([ 'pg_dump', '--schema-only', '--table=newer', $publisher->connstr('shop') ]))[0]);

$mirror->sql('DROP SUBSCRIPTION mirror');
$mirror->sql('SELECT broker.enable()');
is($mirror->sql("SELECT broker.create_queue('newer') \\gset\n SELECT service_name, message_body FROM broker.receive('newer')"),
    'newer|x', 'a queue that is newer than the schema comes back with its view');
$mirror->goes_on('the subscriber that takes over');

done_testing();
