# How many readers a queue gets, and what wakes them.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use Test::More;

my $node = start_with_fixtures('main', 'max_worker_processes = 16');
my $client = session($node);

subtest 'slow jobs are shared among max_readers readers' => sub {
    add_queue($node, 'jobs', "procedure => 'record_gated', max_readers => 8");
    my ($jobs, $gate) = (scaled(200, 200, 20), close_gate($node));
    send_to($node, 'jobs', $jobs);
    ok(wait_at_gate($node, 8), 'eight start although all are busy and nothing arrives');
    is( $client->query(
            q{SELECT count(*), min(procedure_name), bool_and(execute_as = current_user AND backend_xid IS NOT NULL)
              FROM broker.activated_tasks JOIN pg_stat_activity ON pid = spid WHERE queue = 'jobs'}),
        '8|public.record_gated(broker.message)|t',
        'activated_tasks lists them');

    $client->query("SELECT broker.alter_queue('jobs', max_readers => 9)");
    ok(wait_at_gate($node, 9), 'a higher limit takes effect during the run');
    $client->query("SELECT broker.alter_queue('jobs', activation_enabled => false)");
    open_gate($gate);
    wait_no_workers($node);
    is($client->query("SELECT count(*), count(DISTINCT pid) FROM handled WHERE queue = 'jobs'"),
        '9|9', 'switched off, each finishes the one job that it has, and no tenth ever started');

    $client->query("SELECT broker.alter_queue('jobs', activation_enabled => true)");
    wait_handled($node, 'jobs', $jobs);
    is($client->query("SELECT count(DISTINCT body) FROM handled WHERE queue = 'jobs'"), $jobs, 'each job ran once');
};

subtest 'a lower limit sends readers away' => sub {
    add_queue($node, 'fewer', "procedure => 'record_gated', max_readers => 3");
    my ($jobs, $gate) = (scaled(30, 30, 6), close_gate($node));
    send_to($node, 'fewer', $jobs);
    wait_at_gate($node, 3);
    $client->query("SELECT broker.alter_queue('fewer', max_readers => 1)");
    open_gate($gate);
    wait_handled($node, 'fewer', $jobs);
    is( $client->query(
            "SELECT string_agg(n::text, ',' ORDER BY n) FROM (SELECT count(*) n FROM handled "
              . "WHERE queue = 'fewer' GROUP BY pid) p"),
        '1,1,' . ($jobs - 2),
        'two finish their job, and one does the rest');
};

subtest 'slow handlers keep getting small batches' => sub {
    my ($jobs, $seconds) = (scaled(24, 200, 8), scaled(0.25, 1));
    $client->query(
        "CREATE PROCEDURE toil(m broker.message) LANGUAGE sql AS 'SELECT pg_sleep($seconds); CALL record(m)'");
    add_queue($node, 'toil', "procedure => 'toil', max_readers => 8");
    send_to($node, 'toil', $jobs);
    wait_handled($node, 'toil', $jobs);
    is($client->query("SELECT count(DISTINCT xmin::text) FROM handled WHERE queue = 'toil'"), $jobs, 'of one job');
};

subtest 'VACUUM in an activated procedure fails with a clear error' => sub {
    $client->query("CREATE PROCEDURE tidy() LANGUAGE plpgsql AS 'BEGIN VACUUM handled; END'");
    add_queue($node, 'tidy', "procedure => 'tidy'");
    send_to($node, 'tidy', 1);
    ok(wait_monitor($node, 'tidy', "last_error ~ 'VACUUM cannot be executed from a function'"), 'which shows');
    $client->query("SELECT broker.alter_queue('tidy', reset => '{procedure}')");
};

subtest 'work that becomes ready without a send starts a reader' => sub {
    add_queue($node, 'later', "procedure => 'record', activation_enabled => false");
    send_to($node, 'later', 1);
    $client->query("BEGIN; SELECT broker.receive('later')");
    $node->safe_psql('postgres', "SELECT broker.alter_queue('later', activation_enabled => true)");
    wait_no_workers($node);
    $client->query('ROLLBACK');
    ok(wait_handled($node, 'later', 1), 'a rollback');

    my $handle = $client->query("SELECT broker.begin_dialog('later', 'client')");
    $client->query("SELECT broker.send('$handle', 'question')");
    my $far = $client->query("SELECT conversation_handle FROM broker.receive('replies')");
    $client->query("BEGIN; SELECT broker.send('$handle', 'holds the group')");
    $node->safe_psql('postgres', "SELECT broker.send('$far', 'answer')");
    wait_no_workers($node);
    $client->query('COMMIT');
    ok(wait_handled($node, 'later', 2), 'a freed group');

    $client->query("SELECT broker.begin_conversation_timer('$handle', '1.5 s')");
    ok(wait_handled($node, 'later', 3), 'a timer that outlasts the monitor');

    $client->query("SELECT broker.alter_queue('later', enabled => false)");
    send_to($node, 'later', 1);
    wait_no_workers($node);
    is($client->query('SELECT count(*) FROM later'), 1, 'a disabled queue keeps its message');
    $client->query("SELECT broker.alter_queue('later', enabled => true)");
    ok(wait_handled($node, 'later', 4), 'a queue that is enabled again');
};

subtest 'no wake-up is lost' => sub {
    my $count = scaled(500, 100_000, 4);
    $client->query(
        q{CREATE PROCEDURE bounce(m broker.message) LANGUAGE sql
              AS 'SELECT broker.send(m.conversation_handle, m.message_body::int + 1)';
          CREATE PROCEDURE bounce_back(m broker.message) LANGUAGE sql AS $$
              CALL record(m);
              SELECT broker.send(m.conversation_handle, m.message_body) WHERE m.message_body::int < } . "$count \$\$");
    add_queue($node, 'ping', "procedure => 'bounce_back', max_readers => 2");
    add_queue($node, 'pong', "procedure => 'bounce', max_readers => 2");
    $client->query("SELECT broker.send(broker.begin_dialog('ping', 'pong'), 0)");
    ok(wait_handled($node, 'ping', $count), 'between two queues that answer each other');
};

subtest 'a procedure may take its own queue down' => sub {
    $client->query(
        q{CREATE PROCEDURE self_destruct() LANGUAGE plpgsql AS $$
          BEGIN
              PERFORM broker.receive('doomed');
              PERFORM broker.alter_queue('doomed', reset => '{procedure}');
              PERFORM broker.drop_service('doomed');
              PERFORM broker.drop_queue('doomed');
              DROP PROCEDURE self_destruct;
          END $$});
    add_queue($node, 'doomed', "procedure => 'self_destruct'");
    my $log = log_since($node);
    send_to($node, 'doomed', 1);
    wait_for($node, "SELECT to_regclass('doomed') IS NULL AND to_regproc('self_destruct') IS NULL");
    wait_no_workers($node);
    unlike($log->(), qr/ERROR|WARNING|FATAL/, 'quietly');
};

$client->quit;
done_testing();
