# Encodings, large bodies, priorities and long backlogs on a route.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Proxy;
use BrokerTest::Site;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $proxy = BrokerTest::Proxy->new($node);
my $shop = BrokerTest::Site->new($node, 'shop');
my $warehouse = BrokerTest::Site->new($node, 'warehouse');
my $latin = BrokerTest::Site->new($node, 'latin', "ENCODING 'LATIN1' TEMPLATE template0");
my $ascii = BrokerTest::Site->new($node, 'ascii', "ENCODING 'SQL_ASCII' TEMPLATE template0");
$shop->route_to($warehouse, $warehouse->address($proxy));
$ascii->route_to($shop);

# Encodings.
my $stored = "encode(convert_to(message_body, getdatabaseencoding()), 'hex')";
$latin->sql("SELECT broker.create_service(U&'caf\\00e9', 'inbox')");
$shop->sql("SELECT broker.create_route('any', 'dbname=latin')");
my $handle = $shop->sql("SELECT broker.begin_dialog('shop', U&'caf\\00e9')");
$shop->sql("SELECT broker.send('$handle', U&'\\00e9'::text), broker.send('$handle', '\\xc3a9ff'::bytea)");
is($latin->take(2, "$stored, message_bytes"), "e9|\n|\\xc3a9ff", 'names and text are converted, and bytes are not');
$latin->sql("SELECT broker.end_conversation(conversation_handle, 1, U&'d\\00e9j\\00e0') FROM broker.conversation_endpoints");
is($shop->take(1, "broker.error_description(message_body) = U&'d\\00e9j\\00e0'"), 't', 'so is an Error');

$shop->sql("SELECT broker.send(broker.begin_dialog('shop', 'latin'), U&'\\20ac'::text)");
like($shop->take(1, 'broker.error_description(message_body)'), qr/no equivalent in encoding "LATIN1"/,
    'text that cannot be converted fails its conversation');
$shop->begin('latin', 'plain');
is($latin->take(1), 'plain', 'and no other');

$ascii->sql("SELECT broker.send_batch(broker.begin_dialog('ascii', 'shop'), ARRAY[E'\\xc3\\xa9', E'\\xff'])");
like($ascii->take(1, 'broker.error_description(message_body)'), qr/invalid byte sequence/, 'SQL_ASCII text must be valid where it arrives');
like($shop->take(2, $stored), qr/^c3a9$/m, 'and passes if it is');

# Large bodies, in both directions.
my $megabytes = scaled(6, 100);
my $large = "(SELECT string_agg(sha512(int4send(n)), '') FROM generate_series(1, $megabytes * 16384) n)";
my $digest = $shop->sql("SELECT md5($large)");
$handle = $shop->begin('warehouse', 'before');
my $reply_to = $warehouse->take(1, 'conversation_handle');

$proxy->trap(answer => 'push');
$shop->sql("SELECT broker.send('$handle', $large), broker.send('$handle', 'after'::text)");
$proxy->await_catch;
$shop->begin('warehouse', 'small');
$proxy->trap(answer => 'push');
$proxy->release;
$proxy->await_catch;
is($warehouse->take(1), 'small', 'a small message passes a large one');
$proxy->cut;
is($warehouse->take(2, 'md5(message_bytes), message_body'), "$digest|\n|after", 'which arrives whole, in its place');
$warehouse->sql("SELECT broker.send('$reply_to', $large)");
is($shop->take(1, 'md5(message_bytes)'), $digest, 'as a reply too');

$warehouse->sql("ALTER DATABASE warehouse SET service_broker.max_message_size = '1MB'");
$shop->sql("SELECT broker.retry_route('warehouse')");
$shop->sql("SELECT broker.send(broker.begin_dialog('shop', 'warehouse'), $large)");
like($shop->take(1, 'broker.error_description(message_body)'), qr/max_message_size/, "a body over the peer's limit is refused");
is($shop->sql('SELECT md5(message_bytes) FROM broker.dead_letters WHERE message_bytes IS NOT NULL'), $digest, 'and kept');
like($shop->error("SET service_broker.max_message_size = '1MB'; SELECT broker.send('$handle', repeat('x', 1024 * 1024 + 1))"),
    qr/54000/, "one over the sender's own is refused at the call");

# A backlog, with an urgent message behind it.
keep_caches($node);
my $count = scaled(50_000, 5_000_000);
$shop->sql("SELECT broker.create_service('alarm', 'inbox'), broker.create_priority('urgent', 9, local_service => 'alarm')");
$proxy->stall(1);
$shop->sql("SELECT broker.send_batch('$handle', ARRAY(SELECT rpad((b + n)::text, 200) FROM generate_series(1, 1000) n))
            FROM generate_series(0, $count - 1, 1000) b");
$shop->sql("SELECT broker.send(broker.begin_dialog('alarm', 'warehouse'), 'urgent'::text)");
my $transmitter = $shop->sql("SELECT DISTINCT pid FROM broker.connections WHERE route = 'warehouse'");
my $peak = 0;
$proxy->stall(0);
wait_until(
    'the backlog to drain',
    sub {
        my ($kilobytes) = slurp_file("/proc/$transmitter/status") =~ /^RssAnon:\s+(\d+)/m;
        $peak = $kilobytes if $kilobytes > $peak;
        $shop->sql('SELECT EXISTS (SELECT FROM broker.sb_message) OR EXISTS (SELECT FROM broker.sb_frame)') eq 'f';
    });
SKIP:
{
    skip 'AddressSanitizer holds on to freed memory', 1 if $ENV{SANITIZE};
    cmp_ok($peak, '<', 256 * 1024, "the transmitter's memory is bounded");
}
is( $warehouse->sql("SELECT count(*), bool_and(message_body::int = message_sequence_number - 2)
                     FROM inbox WHERE conversation_handle = '$reply_to'"),
    "$count|t", 'a backlog drains in order');
is( $warehouse->sql("SELECT count(*) < $count / 2 FROM inbox
                     WHERE queuing_order < (SELECT queuing_order FROM inbox WHERE message_body = 'urgent')"),
    't', 'an urgent conversation overtakes it on the link');

done_testing();
