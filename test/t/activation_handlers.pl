# Handlers: procedures and functions that the broker calls with messages.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use Test::More;

my $node = start_with_fixtures('main', 'max_worker_processes = 16');
my $client = session($node);

sub bodies { return $client->query("SELECT string_agg(body, ',' ORDER BY id) FROM handled WHERE queue = '$_[0]'") }

sub send_in_order
{
    my ($service, $bodies) = @_;
    return $client->query("SELECT broker.send_batch(h, '{$bodies}'::text[]), h "
          . "FROM broker.begin_dialog('client', '$service') h") =~ s/^\|//r;
}

subtest 'a service takes three statements, and its conversations leave nothing behind' => sub {
    $client->query(
        q{CREATE PROCEDURE answer(m broker.message) LANGUAGE sql AS $$
              SELECT broker.send(m.conversation_handle, upper(m.message_body)) WHERE m.kind = 'message' $$});
    add_queue($node, 'echo', "procedure => 'answer'");
    my $handle = send_in_order('echo', 'hello');
    is($client->query("SELECT message_body FROM broker.receive('replies', wait => '-1')"), 'HELLO', 'the reply');
    $client->query("SELECT broker.end_conversation('$handle')");
    ok(wait_for($node, 'SELECT count(*) FROM broker.conversation_endpoints', 0), 'ended after end_dialog');

    $handle = send_in_order('echo', 'again');
    $client->query("SELECT FROM broker.receive('replies', wait => '-1')");
    $client->query("SELECT broker.end_conversation('$handle', 7, 'changed my mind')");
    ok(wait_for($node, 'SELECT count(*) FROM broker.conversation_endpoints', 0), 'ended after an error');
    is($client->query('SELECT count(*) FROM broker.dead_letters'), 0, 'with no dead letter');
};

my %handlers = (
    plpgsql_function => q{FUNCTION NAME(m broker.message) RETURNS int LANGUAGE plpgsql
        AS 'BEGIN CALL record(m); RETURN 1; END'},
    sql_function => q{FUNCTION NAME(m broker.message) RETURNS void LANGUAGE sql
        BEGIN ATOMIC INSERT INTO handled (queue, body) VALUES ((m).service_name, (m).message_body); END},
    array_procedure => q{PROCEDURE NAME(ms broker.message[]) LANGUAGE sql
        AS 'INSERT INTO handled (queue, body) SELECT service_name, message_body FROM unnest(ms)'},
    array_function => q{FUNCTION NAME(ms broker.message[]) RETURNS void LANGUAGE plpgsql
        AS 'DECLARE m broker.message; BEGIN FOREACH m IN ARRAY ms LOOP CALL record(m); END LOOP; END'},
    python_procedure => q{PROCEDURE NAME(m broker.message) LANGUAGE plpython3u AS $$
        plan = plpy.prepare("INSERT INTO handled (queue, body) VALUES ($1, $2)", ["text", "text"])
        plan.execute([m["service_name"], m["message_body"]]) $$ } =~ s/\n +/\n/gr);
my $has_python = $client->error('CREATE EXTENSION plpython3u') eq '';
ok($has_python, "Debian's server has PL/Python") if $client->query('SHOW server_version') =~ /Debian/;
my $messages = scaled(100, 100, 5);
my $numbers = join ',', 1 .. $messages;

for my $name (sort keys %handlers)
{
  SKIP:
    {
        skip 'this server has no PL/Python', 1 if $name =~ /python/ && !$has_python;
        $client->query('CREATE ' . $handlers{$name} =~ s/NAME/$name/r);
        add_queue($node, "q_$name", "procedure => '$name'");
        send_in_order("q_$name", $numbers);
        wait_handled($node, "q_$name", $messages);
        is(bodies("q_$name"), $numbers, "$name gets every message in order");
    }
}

subtest 'batches start small, span groups and stop at batch_size' => sub {
    keep_caches($node);
    $client->query(
        q{CREATE PROCEDURE measure(ms broker.message[]) LANGUAGE sql
              AS $$ INSERT INTO handled (queue, body) VALUES ('sizes', cardinality(ms)) $$});
    add_queue($node, 'sizes', "procedure => 'measure', batch_size => 20");
    send_to($node, 'sizes', 500);
    wait_for($node, "SELECT sum(body::int) FROM handled WHERE queue = 'sizes'", 500);
    like(bodies('sizes'), qr/^1,/, 'the first');
    is($client->query("SELECT max(body::int) FROM handled WHERE queue = 'sizes'"), 20, 'the largest');

    wait_for($node,
        "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE '%reader' AND query <> 'waiting for a message'", 0);
    $client->query("DELETE FROM handled WHERE queue = 'sizes'");
    send_to($node, 'sizes', 50);
    wait_for($node, "SELECT sum(body::int) FROM handled WHERE queue = 'sizes'", 50);
    like(bodies('sizes'), qr/^1,/, 'the first after a lull');
    discard_caches($node);
};

subtest 'a handler that ends a conversation gets no more of it' => sub {
    $client->query(
        q{CREATE PROCEDURE stop_at_three(m broker.message) LANGUAGE plpgsql AS $$
          BEGIN
              CALL record(m);
              IF m.message_body = '3' THEN PERFORM broker.end_conversation(m.conversation_handle); END IF;
          END $$});
    add_queue($node, 'stops', "procedure => 'stop_at_three'");
    my $handle = send_in_order('stops', '1,2,3,4,5');
    is($client->query("SELECT kind FROM broker.receive('replies', wait => '-1')"), 'end_dialog', 'it is ended');
    is(bodies('stops'), '1,2,3', 'the rest of the batch is skipped');
    $client->query("SELECT broker.end_conversation('$handle')");
};

subtest 'one failing conversation neither stops nor pauses the others' => sub {
    my $log = log_since($node);
    $client->query(
        q{CREATE PROCEDURE picky(m broker.message) LANGUAGE plpgsql AS $$
          BEGIN
              CALL record(m);
              IF m.message_body = '30' THEN RAISE 'cannot digest %', m.message_body; END IF;
          END $$});
    add_queue($node, 'picky', "procedure => 'picky', on_poison => 'dead_letter', max_attempts => 3");
    send_to($node, 'picky', 60);
    wait_handled($node, 'picky', 59);
    my $letters = "SELECT message_body, attempts, last_error ~ 'cannot digest 30' FROM broker.dead_letters";
    ok(wait_for($node, $letters, '30|3|t'), 'only the message at fault is counted');
    is($client->query("SELECT last_error, next_attempt FROM broker.queue_monitors WHERE queue = 'picky'"),
        'cannot digest 30|', 'the error shows, and the queue does not pause');
    like($log->(), qr/ERROR:  cannot digest 30.*activation of queue public.picky/s, 'the log names the queue');
    $client->query('SELECT broker.discard(id) FROM broker.dead_letters');
};

subtest 'a call is a statement like any other' => sub {
    $client->query(
        q{CREATE TABLE claims (body text UNIQUE DEFERRABLE INITIALLY DEFERRED);
          CREATE PROCEDURE strict_rules(m broker.message) LANGUAGE plpgsql AS $$
          BEGIN
              INSERT INTO claims VALUES (m.message_body);
              IF m.message_body = 'sleep' THEN PERFORM pg_sleep(3600); END IF;
              IF m.message_body = 'commit' THEN COMMIT; END IF;
              INSERT INTO handled (queue, body) SELECT 'rules', count(*) FROM claims;
          END $$;
          CREATE ROLE hasty SUPERUSER LOGIN;
          ALTER ROLE hasty SET statement_timeout = } . scaled(1000, 1000, 20_000));
    add_queue($node, 'rules',
        "procedure => 'strict_rules', execute_as => 'hasty', on_poison => 'dead_letter', max_attempts => 1");
    send_in_order('rules', 'sleep,a,b,c,a,commit,d');
    wait_handled($node, 'rules', 4);
    is(bodies('rules'), '1,2,3,4', 'each sees what the earlier ones did');
    like(
        $client->query("SELECT message_body || ': ' || last_error FROM broker.dead_letters ORDER BY id"),
        qr/^sleep: .*statement timeout\na: .*duplicate key.*\ncommit: .*invalid transaction termination$/,
        'statement_timeout and deferred constraints apply, and a handler cannot commit');
    $client->query('SELECT broker.discard(id) FROM broker.dead_letters');
};

for my $level ('repeatable read', 'serializable')
{
    my $name = $level =~ s/ /_/r;
    $client->query(
        qq{ALTER DATABASE postgres SET default_transaction_isolation = '$level';
           CREATE TABLE total_$name AS SELECT 0 AS n;
           CREATE PROCEDURE add_$name(m broker.message) LANGUAGE sql AS \$\$
               UPDATE total_$name SET n = n + 1 WHERE current_setting('transaction_isolation') = '$level';
               CALL record_slowly(m) \$\$});
    add_queue($node, $name,
        "procedure => 'add_$name', max_readers => 4, on_poison => 'dead_letter', max_attempts => 1");
    my $count = scaled(30, 2000, 5);
    send_to($node, $name, $count);
    wait_handled($node, $name, $count);
    is($client->query("SELECT n, (SELECT count(*) FROM broker.dead_letters) FROM total_$name"),
        "$count|0", "under $level, readers that conflict retry and park no message");

    my $timed = $client->query("SELECT broker.begin_dialog('client', '$name')");
    $client->query("SELECT broker.begin_conversation_timer('$timed', '1 ms')");
    is($client->query("SELECT kind FROM broker.receive('replies', wait => '-1', conversation => '$timed')"),
        'timer', 'and timers fire');
}

keep_caches($node);
my $sleeper = q{SELECT backend_xmin IS NULL, (SELECT count(*) FROM pg_locks l WHERE l.pid = a.pid AND relation > 0)
                FROM pg_stat_activity a WHERE query = 'waiting for a message' AND wait_event_type = 'Extension' LIMIT 1};
ok( wait_until(
        'a reader that holds nothing',
        sub { send_to($node, 'serializable', 1); $client->query("SELECT FROM pg_sleep(0.1); $sleeper") =~ /t\|0/ }),
    'a waiting reader holds no snapshot and no lock on a table');

ok(wait_no_workers($node), 'idle workers leave');
ok(wait_for($node, "SELECT n_tup_ins >= (SELECT count(*) FROM handled) FROM pg_stat_user_tables WHERE relname = 'handled'"),
    'and have reported their statistics');
$client->quit;
done_testing();
