# Which route a conversation takes, and what becomes of it when routes change.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Site;
use Test::More;

my $node = start_node('main');
my ($shop, $north, $south) = map { BrokerTest::Site->new($node, $_) } qw(shop north south);
$_->sql("SELECT broker.create_service('depot', 'inbox')") for $north, $south;
my ($north_id, $south_id) = map { $_->instance } $north, $south;

$shop->sql("SELECT broker.create_route('any', 'dbname=south'), broker.create_service('depot', 'inbox')");
$shop->begin('depot', 'local');
is($shop->take(1), 'local', 'a local service beats a route for any service');
$shop->begin('depot', 'elsewhere', "broker_instance => '$south_id'");
is($south->take(1), 'elsewhere', 'unless another instance is asked for');

$shop->sql("SELECT broker.create_route('north', 'dbname=north', 'depot', '$north_id')");
$shop->begin('depot', 'named');
is($north->take(1), 'named', 'a route that names the service beats a local one');
$shop->begin('depot', 'here', 'broker_instance => broker.instance_id()');
is($shop->take(1), 'here', 'unless this instance is asked for');

$shop->sql("SELECT broker.create_route('south', 'dbname=south', 'depot', '$south_id')");
keep_caches($node);
$shop->sql("SELECT broker.send_batch(broker.begin_dialog('shop', 'depot'), ARRAY[n, n]) FROM generate_series(1, 100) n");
$shop->await_confirmation;
my $spread = 'SELECT count(*) >= 40, count(*) = 2 * count(DISTINCT message_body) FROM inbox';
is($_->sql($spread), 't|t', 'equal routes share conversations, not messages: ' . $_->name) for $north, $south;
$_->take(1) for $north, $south;
discard_caches($node);

$shop->begin('south', 'misled', "broker_instance => '$north_id'");
$shop->await_status(qq{route "any" does not lead to broker instance $north_id});
$shop->begin('north', 'lost');
$shop->await_status('the peer has no service "north"');
$north->sql("SELECT broker.create_service('south', 'inbox')");
$shop->sql("SELECT broker.create_route('better', 'dbname=north', 'north'), broker.create_route('best', 'dbname=north', 'south')");
is(join(' ', sort split /\n/, $north->take(2)), 'lost misled', 'waiting conversations move to a route that is added');

# An open conversation outlives its route.
my $handle = $shop->begin('north', 'one');
my $reply_to = $north->take(1, 'conversation_handle');
$shop->sql("SELECT broker.drop_route('any'), broker.drop_route('better')");
$shop->send($handle, 'two');
$shop->await_status('route "better" has been dropped');
$shop->sql("SELECT broker.create_route('again', 'dbname=north', 'north')");
is($north->take(1, 'conversation_handle, message_body'), "$reply_to|two", 'it goes on over a new route to the same peer');
$north->send($reply_to, 'reply');
is($shop->take(1), 'reply', 'and so do its replies');

$south->sql("SELECT broker.create_service('north', 'inbox')");
$shop->sql("SELECT broker.alter_route('again', 'dbname=south')");
$shop->send($handle, 'three');
$shop->begin('north', 'moved');
is($south->take(1), 'moved', 'a route that is pointed elsewhere takes new conversations there, and no old one');
$shop->sql("SELECT broker.alter_route('again', 'dbname=north')");
is($north->take(1), 'three', 'which goes on when the route is mended');

$shop->sql("SELECT broker.alter_route('north', 'dbname=south')");
$shop->begin('depot', 'pinned', "broker_instance => '$north_id'");
$shop->await_status("the peer is broker instance $south_id, but the route is for $north_id");
like($shop->sql("SELECT * FROM broker.test_route('north')"), qr/\Af\|$south_id\|.*but the route is for/, 'test_route says so too');
$shop->sql("SELECT broker.alter_route('north', 'dbname=north')");
is($north->take(1), 'pinned', 'a route with an instance delivers to no other');
like($shop->sql("SELECT * FROM broker.test_route('north')"), qr/\At\|$north_id\|connected to/, 'test_route names the peer');

$shop->sql("SELECT broker.create_route('void', 'dbname=postgres', 'void')");
like($shop->sql("SELECT * FROM broker.test_route('void')"), qr/\Af\|.*no service "void"/, 'and misses a service');
$node->safe_psql('postgres', 'DROP EXTENSION service_broker');
like($shop->sql("SELECT * FROM broker.test_route('void')"), qr/\Af\|\|.*does not have the extension/, 'or the extension');

# A route that a role may not use does not take that role's waiting conversation.
$shop->sql("CREATE ROLE clerk; GRANT SELECT, DELETE ON inbox TO clerk; SELECT broker.grant_route('void', 'clerk')");
$shop->sql("SET ROLE clerk; SELECT broker.send(broker.begin_dialog('shop', 'void'), 'clerk'::text)");
$shop->await_status('does not have the extension');
$north->sql("SELECT broker.create_service('void', 'inbox')");
$shop->sql("SELECT broker.drop_route('void'), broker.create_route('private', 'dbname=north', 'void')");
$shop->begin('void', 'superuser');
$shop->await_status('route "void" has been dropped');
is($north->take(1), 'superuser', 'a conversation does not move to a route that its role may not use');
$shop->sql("SELECT broker.grant_route('private', 'clerk')");
is($north->take(1), 'clerk', 'until it is granted');

# A copy keeps away from the original's peers.
$shop->sql("SELECT broker.alter_route('again', 'dbname=missing')");
$shop->begin('north', 'once');
$shop->await_status('"missing" does not exist');
$node->safe_psql('postgres', 'CREATE DATABASE copy TEMPLATE shop');
$node->safe_psql('copy', "SELECT broker.alter_route('again', 'dbname=north')");
is( $node->safe_psql('copy', "SELECT DISTINCT transmission_status FROM broker.transmission_queue"),
    'this database is a paused copy', 'a clone does not transmit');
$shop->sql("SELECT broker.create_route('copy', 'dbname=copy', 'copy')");
like($shop->sql("SELECT * FROM broker.test_route('copy')"), qr/\Af\|\|.*paused copy/, 'nor serve peers');
$shop->sql("SELECT broker.alter_route('again', 'dbname=north')");
is($north->take(1), 'once', 'and the original goes on');

done_testing();
