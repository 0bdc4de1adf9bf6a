# Sharing few worker slots among queues and databases.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use Test::More;

# The launchers of the broker and of logical replication leave two.
my $node = start_with_fixtures('main', 'max_worker_processes = 4');
my $client = session($node);

subtest 'when others have taken every slot' => sub {
    add_queue($node, 'known', "procedure => 'record'");
    wait_no_workers($node);
    my $log = log_since($node);
    my $hog = session($node);
    $hog->query(
        q{CREATE TABLE wide WITH (parallel_workers = 2) AS SELECT generate_series(1, 10000);
          SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0});
    $hog->send('SELECT FROM wide WHERE pg_sleep(3600 + 0 * generate_series) IS NULL');
    wait_for($node, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'", 2);

    add_queue($node, 'recent', "procedure => 'record'");
    send_to($node, $_, 1) for qw(known recent);
    ok(wait_monitor($node, $_, "state = 'WAITING_FOR_WORKER'"), "the shortage shows for $_") for qw(known recent);
    wait_until('the warning', sub { $log->() =~ /short of background worker slots/ });

    $client->query('SELECT pg_cancel_backend(' . $hog->pid . ')');
    $hog->outcome;
    $hog->quit;
    ok(wait_handled($node, $_, 1), "$_ is served when a slot frees") for qw(known recent);
};

# Keeps its own queue from ever being empty.
$client->query(
    q{CREATE PROCEDURE refill(m broker.message) LANGUAGE sql AS $$
          SELECT broker.send(broker.begin_dialog('client', m.service_name), 'more');
          CALL record_slowly(m) $$});

subtest 'ten queues take turns with one that is never empty' => sub {
    add_queue($node, 'endless', "procedure => 'refill', max_readers => 4");
    send_to($node, 'endless', 10);
    wait_monitor($node, 'endless', 'readers = 1');
    add_queue($node, "turn_$_", "procedure => 'record'") for 1 .. 9;
    send_to($node, "turn_$_", 3) for 1 .. 9;
    ok(wait_for($node, "SELECT count(*) FROM handled WHERE queue LIKE 'turn%'", 27), 'all are served');

    my $count = "SELECT count(*) FROM handled WHERE queue = 'endless'";
    ok(wait_for($node, "SELECT ($count) > " . $client->query($count)), 'and it goes on');
    $client->query("SELECT broker.alter_queue('endless', activation_enabled => false)");
};

subtest 'a procedure that waits for ever is told to make room' => sub {
    $client->query(
        q{CREATE PROCEDURE camp() LANGUAGE plpgsql AS $$
          BEGIN
              LOOP
                  INSERT INTO handled (queue) SELECT service_name FROM broker.receive('camper', wait => '-1');
                  EXIT WHEN NOT FOUND;
                  COMMIT;
              END LOOP;
          END $$});
    add_queue($node, 'camper', "procedure => 'camp'");
    send_to($node, 'camper', 1);
    wait_handled($node, 'camper', 1);
    send_to($node, 'known', 1);
    ok(wait_handled($node, 'known', 2), 'another queue gets the slot');
};

sub timer_fires
{
    $client->query("SELECT broker.begin_conversation_timer(broker.begin_dialog('client', 'known'), '10 ms')");
    return $client->query("SELECT kind FROM broker.receive('replies', wait => '-1')") eq 'timer';
}

subtest 'handlers that take hours leave a slot for timers' => sub {
    add_queue($node, 'hours', "procedure => 'record_gated', max_readers => 4");
    my $gate = close_gate($node);
    send_to($node, 'hours', 4);
    wait_at_gate($node, 1);
    wait_for($node, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'service_broker monitor'", 0);
    ok(timer_fires(), 'one fires');
    open_gate($gate);
    wait_handled($node, 'hours', 4);
};

subtest 'a procedure that never returns' => sub {
    $client->query(
        q{CREATE TABLE squatted (body text);
          CREATE PROCEDURE squat() LANGUAGE plpgsql AS $$
          BEGIN
              LOOP
                  INSERT INTO squatted SELECT message_body FROM broker.receive('squatter', wait => '-1');
                  IF NOT FOUND THEN INSERT INTO handled (queue) VALUES ('empty answers'); END IF;
                  COMMIT;
              END LOOP;
          END $$});
    add_queue($node, 'squatter', "procedure => 'squat'");
    send_to($node, 'squatter', 3);
    wait_for($node, 'SELECT count(*) FROM squatted', 3);
    send_to($node, 'known', 1);
    wait_handled($node, 'empty answers', 1);
    ok(wait_for($node, "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'squatted'", 3),
        'reports its statistics');

    send_to($node, 'squatter', 1);
    ok(wait_for($node, 'SELECT count(*) FROM squatted', 4), 'is served again');
    ok(wait_handled($node, 'empty answers', 1), 'after a single empty answer');
    ok(timer_fires(), 'and keeps no timer from firing');
};

is(scalar(() = PostgreSQL::Test::Utils::slurp_file($node->logfile) =~ /short of background worker slots/g),
    1, 'the log has one warning for all of that');
$client->quit;
ok($node->stop('fast'), 'no reader holds up a shutdown');

subtest 'many databases under the default limit' => sub {
    my $busy = start_with_fixtures('busy');
    my @databases = map { "used_$_" } 1 .. scaled(6, 30, 2);
    $busy->safe_psql('postgres', "CREATE DATABASE unrelated_$_ STRATEGY file_copy") for 1 .. @databases;
    $busy->append_conf('postgresql.conf', 'service_broker.enabled = off');
    $busy->restart;
    for my $database (@databases)
    {
        create_database_with_fixtures($busy, $database);
        add_queue($busy, 'inbox', "procedure => 'record_slowly', max_readers => 4", $database);
        send_to($busy, 'inbox', 20, $database);
    }
    $busy->append_conf('postgresql.conf', 'service_broker.enabled = on');
    $busy->restart;
    ok(wait_handled($busy, 'inbox', 20, $_), "$_ is drained") for @databases;
    ok(wait_no_workers($busy), 'then none holds a slot');
};

done_testing();
