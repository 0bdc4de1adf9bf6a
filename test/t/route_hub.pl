# A hub with many sites that all have the same service, some of them dead, and few worker slots.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Proxy;
use BrokerTest::Site;
use Test::More;

my $hub_node = start_node('hub', 'service_broker.max_workers = 2', "service_broker.route_timeout = '1h'");
my $sites_node = start_node('sites', 'service_broker.max_workers = 2');
my $hub = BrokerTest::Site->new($hub_node, 'hub');
my @sites = map { BrokerTest::Site->new($sites_node, "site$_") } 1 .. scaled(20, 40, 4);
my @dead = @sites[ 0 .. @sites / 4 - 1 ];
my @alive = @sites[ @dead .. $#sites ];

# These never answer, and are never given up.
my $black_hole = BrokerTest::Proxy->new($sites_node);
$black_hole->stall(1);

my $routes = '';
for my $site (@sites)
{
    my $instance = $site->sql(q{
        CREATE PROCEDURE answer(m broker.message) LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM broker.send(m.conversation_handle, m.message_body || '=' || current_database());
            PERFORM broker.end_conversation(m.conversation_handle);
        END $$;
        SELECT FROM broker.alter_queue('inbox', procedure => 'answer'), broker.create_service('till', 'inbox');
        SELECT broker.instance_id()}) =~ s/\s//gr;
    my $address = $site->address((grep { $_ == $site } @dead) ? $black_hole : ());
    $routes .= "SELECT broker.create_route('${\ $site->name}', '$address', 'till', '$instance');";
}
$hub->sql($routes);

# Queues that are never empty compete for the hub's two slots.
$hub->sql(q{
    CREATE PROCEDURE spin(m broker.message) LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_sleep(0.02), broker.send(m.conversation_handle, 'again'::text);
    END $$;
    SELECT broker.create_service(q, broker.create_queue(q, procedure => 'spin')),
           broker.send(broker.begin_dialog(q, q), 'go'::text)
    FROM unnest('{busy1,busy2}'::text[]) q});
$hub->await('SELECT count(*) > 0 FROM broker.activated_tasks');

$hub->sql("SELECT broker.send(broker.begin_dialog('hub', 'till', broker_instance => broker_instance), name) FROM broker.routes");

sub answered_by
{
    my @expected = sort map { $_->name . '=' . $_->name } @_;
    return is_deeply([ sort grep { $_ } split /\n/, $hub->take(2 * @_) ], \@expected, @_ . ' sites answer, each for itself');
}
answered_by(@alive);
cmp_ok($hub->sql('SELECT count(DISTINCT pid) FROM broker.connections'), '<=', 1, 'one process serves all routes');
is($hub->sql('SELECT count(*) FROM broker.transmission_queue'), scalar @dead, 'messages for the dead sites wait');

$hub_node->safe_psql('postgres', 'CREATE DATABASE unrelated; DROP DATABASE unrelated');
pass('waiting for peers does not hold up DROP DATABASE');

$hub->sql("SELECT broker.alter_route('${\ $_->name}', '${\ $_->address}')") for @dead;
answered_by(@dead);

done_testing();
