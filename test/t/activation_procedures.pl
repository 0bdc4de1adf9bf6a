# Classic activation: procedures that receive for themselves.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use Test::More;

my $node = start_with_fixtures('main', 'max_worker_processes = 16');
my $client = session($node);
$client->query('SET check_function_bodies = off');

# A procedure that receives one message a round, does STEP, commits, and leaves when its queue is empty.
sub add_loop
{
    my ($name, $step) = @_;
    $client->query(
        qq{CREATE PROCEDURE read_$name() LANGUAGE plpgsql AS \$\$
           DECLARE m broker.message; round int := 0;
           BEGIN
               LOOP
                   SELECT * INTO m FROM broker.receive('$name');
                   EXIT WHEN NOT FOUND;
                   round := round + 1;
                   CALL record(m);
                   $step
                   COMMIT;
               END LOOP;
           END \$\$});
    return add_queue($node, $name, "procedure => 'read_$name'");
}

subtest 'a loop that receives sets and commits each' => sub {
    keep_caches($node);
    $client->query(
        q{CREATE PROCEDURE read_sets() LANGUAGE plpgsql AS $$
          BEGIN
              LOOP
                  INSERT INTO handled (queue, body)
                  SELECT service_name, message_body FROM broker.receive('sets', top => 1000, wait => '50 ms');
                  EXIT WHEN NOT FOUND;
                  COMMIT;
              END LOOP;
          END $$});
    add_queue($node, 'sets', "procedure => 'read_sets'");
    $client->query(
        q{SELECT broker.send_batch(broker.begin_dialog('client', 'sets'), array_agg(i ORDER BY i))
          FROM generate_series(1, 2500) i});
    wait_handled($node, 'sets', 2500);
    is( $client->query(
            q{SELECT count(*), min(body::int) FROM handled WHERE queue = 'sets' GROUP BY xmin::text ORDER BY 2}),
        "1000|1\n1000|1001\n500|2001",
        'three rounds, in order');
    discard_caches($node);
};

subtest 'an error undoes only the open round' => sub {
    my $log = log_since($node);
    $client->query('CREATE SEQUENCE failures; CREATE SEQUENCE rollbacks');
    add_loop(
        'rounds', q{
        IF round = 4 THEN IF nextval('failures') = 1 THEN RAISE 'round four fails'; END IF; END IF;
        IF m.message_body = '6' THEN IF nextval('rollbacks') = 1 THEN ROLLBACK; END IF; END IF;});
    $client->query("SELECT broker.send_batch(broker.begin_dialog('client', 'rounds'), '{1,2,3,4,5,6}'::text[])");
    wait_handled($node, 'rounds', 6);
    is( $client->query(
            q{SELECT string_agg(body || '@' || id - first, ' ' ORDER BY id)
              FROM (SELECT *, min(id) OVER () - 1 AS first FROM handled WHERE queue = 'rounds') h}),
        '1@1 2@2 3@3 4@5 5@6 6@8',
        'committed rounds stand, and those undone by the error and by ROLLBACK are done again');
    ok(wait_monitor($node, 'rounds', "last_error = 'round four fails'"), 'the error is recorded');
    like($log->(), qr/ERROR:  round four fails/, 'and logged');
};

subtest 'a function that takes one message is called until none is left' => sub {
    $client->query(
        q{CREATE FUNCTION take_one() RETURNS void LANGUAGE sql AS $$
              INSERT INTO handled (queue, body) SELECT service_name, message_body FROM broker.receive('singly') $$});
    add_queue($node, 'singly', "procedure => 'take_one'");
    my $count = scaled(50, 50, 5);
    send_to($node, 'singly', $count);
    wait_handled($node, 'singly', $count);
    is($client->query("SELECT count(DISTINCT pid) FROM handled WHERE queue = 'singly'"), 1, 'by one reader');
};

my %stalls = (
    lazy => [ '', 'returned without receiving' ],
    picky => [ "PERFORM broker.receive('picky', conversation_group => gen_random_uuid());", 'without receiving' ],
    broken => [ "RAISE 'out of order';", 'out of order' ]);
my $log = log_since($node);
for my $name (sort keys %stalls)
{
    $client->query("CREATE PROCEDURE read_$name() LANGUAGE plpgsql AS \$\$ BEGIN $stalls{$name}[0] END \$\$");
    add_queue($node, $name, "procedure => 'read_$name'");
    send_to($node, $name, 1);
}
for my $name (sort keys %stalls)
{
    my $error = $stalls{$name}[1];
    ok( wait_monitor(
            $node, $name,
            "state = 'BACKING_OFF' AND last_error ~ '$error' AND next_attempt >= last_activated_time + '1 s'"),
        "a $name procedure is retried with a growing pause, and its error shows");
    like($log->(), qr/$error/, 'also in the log');
    $client->query(
        qq{CREATE OR REPLACE PROCEDURE read_$name() LANGUAGE sql AS \$\$
               INSERT INTO handled (queue, body) SELECT service_name, message_body FROM broker.receive('$name') \$\$});
}
for my $name (sort keys %stalls)
{
    wait_handled($node, $name, 1);
    ok(wait_monitor($node, $name, 'last_error IS NULL AND next_attempt IS NULL'), "once mended, $name recovers");
}

subtest 'a message that arrives as the procedure leaves gets a reader' => sub {
    $client->query(
        q{CREATE PROCEDURE read_late() LANGUAGE sql AS $$
              INSERT INTO handled (queue, body)
              SELECT service_name, message_body FROM broker.receive('late', top => NULL, max_groups => 9);
              SELECT broker.receive('late');
              SELECT pg_advisory_xact_lock_shared(1) $$});
    add_queue($node, 'late', "procedure => 'read_late'");
    my $gate = close_gate($node);
    send_to($node, 'late', 1);
    wait_at_gate($node, 1);
    send_to($node, 'late', 1);
    open_gate($gate);
    ok(wait_handled($node, 'late', 2), 'both are handled');
};

$client->quit;
done_testing();
