# A standby that pg_createsubscriber converts, by the steps in docs/backup.md.
# Not repeated with a tiny ready set.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Shop;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my ($bindir) = run_command([ 'pg_config', '--bindir' ]);
plan skip_all => 'this server has no pg_createsubscriber' unless -x "$bindir/pg_createsubscriber";

my $publisher = start_node('publisher', 'wal_level = logical');
my $shop = open_shop($publisher, 'shop', start_node('depot'));

# The backup has service_broker.enabled off.
$publisher->backup('base');
my $node = PostgreSQL::Test::Cluster->new('converted');
$node->init_from_backup($publisher, 'base', has_streaming => 1);
$node->command_ok(
    [
        'pg_createsubscriber', '--database=shop', '--pgdata', $node->data_dir,
        '--publisher-server', $publisher->connstr('shop'),
        '--socketdir', $node->host, '--subscriber-port', $node->port
    ],
    'pg_createsubscriber');
$node->start;
my $converted = $shop->on($node);
$converted->has_everything('the subscriber');

$shop->sql(
    q{SELECT count(*) FROM broker.receive('"Back Office".orders', top => NULL, max_groups => 10);
      SELECT broker.create_service('later', 'inbox'), broker.post('orders', 'later'::text);
      INSERT INTO handles VALUES ('later', NULL)});
ok($converted->await("DELETE FROM handles WHERE name = 'later' RETURNING true"), "it gets the user's later rows");
$converted->has_everything("its broker, whatever the publisher's does,");

$converted->sql('SELECT broker.enable(new_identity => true)');
allow_workers($node);
$node->reload;
$converted->goes_its_own_way('it');

done_testing();
