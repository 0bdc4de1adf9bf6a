# A trigger reports changes on one long dialog. Its client keeps re-arming a timer, which takes everything down
# once the client is gone.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Poison;
use Test::More;

my $node = start_node('main');
my $client = session($node);
$client->query(
    q{CREATE TABLE watched (id int, name text);
      CREATE PROCEDURE take_down() LANGUAGE plpgsql AS $$
      BEGIN
          -- Writers lock the table and then the group, so this must too.
          LOCK watched;
          PERFORM broker.receive('watchdog');
          IF NOT FOUND THEN
              RETURN;
          END IF;
          PERFORM broker.alter_queue('watchdog', activation_enabled => false);
          DROP FUNCTION report CASCADE;
          PERFORM broker.end_conversation(conversation_handle, cleanup => true) FROM broker.conversation_endpoints;
          PERFORM broker.drop_service(name), broker.drop_queue(name) FROM unnest('{changes, watchdog}'::text[]) name;
          DROP PROCEDURE take_down;
      END $$;
      SELECT broker.create_service('changes', broker.create_queue('changes')),
             broker.create_service('watchdog', broker.create_queue('watchdog', procedure => 'take_down'));
      CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN
          PERFORM broker.send(TG_ARGV[0]::uuid, part) FROM unnest(ARRAY['begin', NEW.id::text, NEW.name, 'end']) part;
          RETURN NULL;
      END $$});
my $handle = $client->query("SELECT broker.begin_dialog('watchdog', 'changes')");
$client->query("CREATE TRIGGER report AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION report('$handle')");

my $rows = scaled(50, 10_000);
my @writers = map { session($node) } 1 .. 3;

sub write_rows
{
    my ($loop) = @_;
    $writers[$_]->send("DO \$\$ BEGIN $loop INSERT INTO watched VALUES ($_, 'writer $_'); COMMIT; END LOOP; END \$\$")
      for keys @writers;
    return;
}

write_rows("FOR i IN 1..$rows LOOP");
my %runs;
for (1 .. $rows * @writers)
{
    $client->query("SELECT broker.begin_conversation_timer('$handle', '1 hour')");
    $runs{ $client->query("SELECT string_agg(message_body, ',') FROM broker.receive('changes', 4, wait => '-1')") }++;
}
$_->result for @writers;
is_deeply(\%runs, { map { ("begin,$_,writer $_,end" => $rows) } keys @writers }, 'runs arrive whole, and never interleave');
is($client->query('SELECT count(*) FROM broker.sb_alarm'), 1, 'each timer replaced the one before');

my $log = log_since($node);
write_rows("WHILE to_regproc('report') IS NOT NULL LOOP PERFORM pg_sleep(" . scaled(0, 0, 1) . ');');
await($client, 'SELECT EXISTS (SELECT FROM changes)');
$client->query("SELECT broker.begin_conversation_timer('$handle', '10 ms')");
is(join('', map { ($_->outcome)[1] } @writers), '', 'no writer fails while the timer takes everything down');
is($client->query('SELECT (SELECT count(*) FROM broker.queues), (SELECT count(*) FROM broker.sb_endpoint), '
          . "(SELECT count(*) FROM broker.sb_message), to_regproc('take_down')"),
    '0|0|0|', 'nothing is left');
unlike($log->(), qr/ERROR|FATAL/, 'and nothing deadlocked');
like($client->error("SELECT broker.send('$handle', 'late')"), qr/42704/, 'the handle is unknown');

$_->quit for $client, @writers;
done_testing();
