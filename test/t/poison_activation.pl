# Poison messages under each policy and each style of activated reader.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Poison;
use Test::More;

my $node = start_with_fixtures('main', 'max_worker_processes = 16');
my $client = session($node);

# A body that is listed in "faults" fails with that SQLSTATE.
$client->query(
    q{CREATE TABLE faults (queue text, body text, code text DEFAULT 'P0001');
      CREATE PROCEDURE per_message(m broker.message) LANGUAGE plpgsql AS $$
      DECLARE
          code text := (SELECT code FROM faults WHERE queue = m.service_name AND body = m.message_body);
      BEGIN
          IF code IS NOT NULL THEN
              RAISE 'cannot handle %', m.message_body USING ERRCODE = code;
          END IF;
          CALL record(m);
      END $$;
      CREATE PROCEDURE per_batch(ms broker.message[]) LANGUAGE plpgsql AS $$
      DECLARE
          m broker.message;
      BEGIN
          FOREACH m IN ARRAY ms LOOP
              CALL per_message(m);
          END LOOP;
      END $$});

my %classic_bodies = (
    classic => q{
        LOOP
            ms := ARRAY(SELECT m FROM broker.receive('QUEUE', top => 10, max_groups => 10) m);
            EXIT WHEN cardinality(ms) = 0;
            CALL per_batch(ms);
            COMMIT;
        END LOOP;},
    catching => q{
        LOOP
            BEGIN
                ms := ARRAY(SELECT m FROM broker.receive('QUEUE') m);
                EXIT WHEN cardinality(ms) = 0;
                CALL per_batch(ms);
            EXCEPTION WHEN raise_exception THEN
            END;
        END LOOP;});

sub failing_queue
{
    my ($queue, $style, $arguments, $code) = @_;
    my $procedure = $style;
    if (my $body = $classic_bodies{$style})
    {
        $procedure = "read_$queue";
        $client->query("CREATE PROCEDURE $procedure() LANGUAGE plpgsql AS \$\$ DECLARE ms broker.message[]; BEGIN "
              . ($body =~ s/QUEUE/$queue/r) . ' END $$');
    }
    $client->query("INSERT INTO faults VALUES ('$queue', 'bad', '" . ($code // 'P0001') . "')");
    add_queue($node, $queue, "procedure => '$procedure', activation_enabled => false, $arguments");
    return;
}

sub activate { return $client->query("SELECT broker.alter_queue('$_[0]', activation_enabled => true)") }
sub mend { return $client->query("DELETE FROM faults WHERE queue = '$_[0]'") }

sub await_handled
{
    my ($queue, $pattern, $bodies) = @_;
    return await($client,
        "SELECT string_agg(body, ',' ORDER BY id) FROM handled WHERE queue = '$queue' AND body ~ '$pattern'", $bodies);
}

for my $style (qw(per_message per_batch classic catching))
{
    my $error = 'cannot handle bad';
    my $start = sub {
        my ($policy) = @_;
        my $queue = "${style}_$policy";
        failing_queue($queue, $style, "on_poison => '$policy', max_attempts => 3, max_backoff => '50 ms', max_readers => 2");
        converse($client, $queue, 'x1,x2,x3');
        my $handle = converse($client, $queue, 'a,bad,c');
        converse($client, $queue, 'y1,y2,y3');
        activate($queue);
        return ($queue, $handle);
    };
    my $others_flow = sub { await_handled($_[0], '^x', 'x1,x2,x3') && await_handled($_[0], '^y', 'y1,y2,y3') };

    subtest "$style, back_off" => sub {
        my ($queue, $handle) = $start->('back_off');
        ok($others_flow->($queue), 'the others flow');
        ok(await($client, side_of($handle, 'attempts > 3, last_error'), "t|$error"), 'it is retried, with its error on show');
        ok(await_handled($queue, '^[abc]', 'a'), 'nothing passes it');
        mend($queue);
        ok(await_handled($queue, '^[abc]', 'a,bad,c'), 'once mended, all is handled in order');
    };

    subtest "$style, dead_letter" => sub {
        my ($queue) = $start->('dead_letter');
        ok($others_flow->($queue), 'the others flow');
        ok(await_handled($queue, '^[abc]', 'a,c'), 'its conversation goes on');
        like(letters_of($client, $queue), qr/^bad\|3\|$error\z/, 'only the one at fault is a letter');
        mend($queue);
        $client->query("SELECT broker.requeue(id) FROM broker.dead_letters WHERE service_name = '$queue'");
        ok(await_handled($queue, '^[abc]', 'a,c,bad'), 'requeued, it is handled');
    };

    subtest "$style, disable_queue" => sub {
        my ($queue) = $start->('disable_queue');
        ok(await($client, "SELECT is_receive_enabled FROM broker.queues WHERE queue = '$queue'::regclass", 'f'), 'disabled');
        mend($queue);
        $client->query("SELECT broker.alter_queue('$queue', enabled => true)");
        ok(await_handled($queue, '^[abc]', 'a,bad,c') && $others_flow->($queue), 'enabled, all is handled once');
    };
}

subtest 'a failed batch counts against none of its messages' => sub {
    failing_queue('apart', 'per_batch', "on_poison => 'dead_letter', max_attempts => 1");
    converse($client, 'apart', join ',', 1 .. 20, 'bad', 21 .. 40);
    activate('apart');
    ok(await_handled('apart', '', join ',', 1 .. 40), 'the others are handled in order');
    is(letters_of($client, 'apart'), 'bad|1|cannot handle bad', 'and one attempt is counted');
};

subtest 'a batch of more conversations than failures can be remembered for' => sub {
    keep_caches($node);
    failing_queue('wide', 'per_batch', "on_poison => 'dead_letter', max_attempts => 1, batch_size => 100000");
    $client->query(
        q{CREATE PROCEDURE all_or_none(ms broker.message[]) LANGUAGE sql
              AS $$ SELECT sum(message_body::int) FROM unnest(ms) $$;
          SELECT broker.alter_queue('wide', procedure => 'all_or_none');
          SELECT count(broker.send(broker.begin_dialog('client', 'wide'), CASE i WHEN 4900 THEN 'bad' ELSE '1' END))
          FROM generate_series(1, 10000) i});
    activate('wide');
    like(letters_of($client, 'wide'), qr/^bad\|1\|invalid input syntax/, 'the one at fault is found');
    ok(await($client, 'SELECT NOT EXISTS (SELECT FROM wide)'), 'and the others are handled');
    discard_caches($node);
};

for my $case ([ never => 'max_attempts => 0' ], [ deadlocks => 'max_attempts => 1', '40P01' ],
    [ conflicts => 'max_attempts => 1', '40001' ])
{
    my ($queue, $arguments, $code) = @$case;
    subtest "a message that is never parked does not stop the others: $queue" => sub {
        failing_queue($queue, 'per_message', "on_poison => 'dead_letter', $arguments", $code);
        converse($client, $queue, $_) for 'x1,x2,x3', 'bad,c', 'y1,y2,y3';
        activate($queue);
        ok(await_handled($queue, '^x', 'x1,x2,x3') && await_handled($queue, '^y', 'y1,y2,y3'), 'they flow');
        mend($queue);
        ok(await_handled($queue, '^[bc]', 'bad,c'), 'and it is not skipped');
    };
}

subtest 'a reader that is stopped parks nothing' => sub {
    my $gate = close_gate($node);
    add_queue($node, 'stopped', "procedure => 'record_gated', on_poison => 'dead_letter', max_attempts => 1");
    converse($client, 'stopped', 'innocent');
    wait_at_gate($node, 1);
    $client->query("SELECT pg_terminate_backend(pid, 1000000) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");
    wait_at_gate($node, 1);
    $node->restart;
    ok(wait_handled($node, 'stopped', 1), 'neither by pg_terminate_backend() nor by a shutdown');
};

done_testing();
