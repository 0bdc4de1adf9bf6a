# What the background workers do with posts: handlers, poison policies, delays and expiry.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Pair;
use Test::More;

my $node = start_pair();
sql(<<'END');
CREATE TABLE handled (turn serial, service text, body text);
CREATE TABLE broken (service text);
CREATE PROCEDURE handle(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    IF m.message_body = 'bad' AND m.service_name IN (TABLE public.broken) THEN
        RAISE 'cannot handle it';
    END IF;
    INSERT INTO public.handled (service, body) VALUES (m.service_name, m.message_body);
END $$
END

# failing(NAME, POLICY, KEY): posts "bad" and then "next" under KEY, and "other" under a key of its own.
sub failing
{
    my ($name, $policy, $key) = @_;
    return sql(
        "INSERT INTO broken VALUES ('$name');
         SELECT broker.create_service('$name', broker.create_queue('$name', procedure => 'handle',
                                      on_poison => '$policy', max_attempts => 2, max_backoff => '1s'));
         SELECT broker.post_batch('$name', '{bad, next, other}'::text[], keys => '{$key, $key, other}')");
}

sub handled { return "SELECT string_agg(body, ' ' ORDER BY $_[1]) FROM handled WHERE service = '$_[0]'" }

failing("${_}_keyed", $_, 'k'), failing("${_}_unkeyed", $_, 'NULL') for qw(back_off dead_letter disable_queue);

# A second pause shows that the first one ended.
await("SELECT count(*) FROM broker.sb_backoff WHERE attempts > 2", 2);
is(sql(handled('back_off_unkeyed', 'body')), 'next other', 'a failing post without a key holds up nothing');
is(sql(handled('back_off_keyed',   'body')), 'other',      'one with a key holds up only that key');
is(sql("SELECT message_body, status FROM back_off_$_ ORDER BY queuing_order LIMIT 1"),
    'bad|backing_off', "a peek shows the pause, $_")
  for qw(keyed unkeyed);

await("SELECT count(*) FROM broker.dead_letters", 2);
is( sql('SELECT queue, reason, attempts, message_body, message_key, last_error ~ \'cannot handle it\'
         FROM broker.dead_letters ORDER BY queue::text'),
    "dead_letter_keyed|poison|2|bad|k|t\ndead_letter_unkeyed|poison|2|bad||t",
    'dead letters keep their key and error');
ok(await(handled("dead_letter_$_", 'body'), 'next other'), "and the rest go on, $_") for qw(keyed unkeyed);
ok(await("SELECT count(*) FROM broker.queues WHERE NOT is_receive_enabled", 2), 'disable_queue stops the queue');
is(sql("SELECT broker.post('disable_queue_keyed', 'meanwhile'::text, key => 'k')"), 't', 'which still takes posts');

sql("SELECT broker.alter_service('back_off_keyed', queue => broker.create_queue('moved', procedure => 'handle'));
     DELETE FROM broken;
     SELECT broker.requeue(id) FROM broker.dead_letters;
     SELECT broker.alter_queue(queue, enabled => true) FROM broker.queues WHERE NOT is_receive_enabled");
await('SELECT count(*) FROM broker.sb_message', 0);
is(sql(handled('back_off_keyed', 'turn')), 'other bad next', 'a paused key goes on in order, also in another queue');
is(sql(handled('disable_queue_keyed', 'turn') . " AND body <> 'other'"), 'bad next meanwhile', 'as after a stop');
is(sql("SELECT count(*), count(DISTINCT (service, body)) FROM handled"), '19|19', 'each post was handled once');

failing("dropped_$_->[0]", 'back_off', $_->[1]) for [ keyed => 'k' ], [ unkeyed => 'NULL' ];
await('SELECT count(*) FROM broker.sb_backoff', 2);
sql("SELECT broker.drop_service('dropped_$_')") for qw(keyed unkeyed);

my $waiter = session($node);
fall_asleep($waiter, "SELECT length(message_body), clock_timestamp() >= message_key::timestamptz + '0.2s'
                      FROM broker.receive('far', wait => '-1')");
sql("SELECT broker.post('far', string_agg(md5(n::text), ''), key => now()::text, delay => '0.2s')
     FROM generate_series(1, 1000) AS n");
is($waiter->result, '32000|t', 'a delayed post wakes a waiter, whole and not early');

sql("BEGIN;
     SELECT broker.post('far', 'delayed'::text, key => 'k', delay => '0.3s'), broker.post('far', 'at-once'::text, key => 'k');
     COMMIT");
await("SELECT bool_and(status = 'ready') FROM far");
sql("SELECT broker.post('far', 'after'::text, key => 'k')");
is(sql(take()), 'at-once delayed after', 'it takes its place in the order when it falls due');

keep_caches($node);

# The monitor passes over a post whose queue is locked or whose poster has not committed. Both end at any moment.
my $run = scaled(3_000, 100_000);
my $delayed = "SELECT count(broker.post('far', n, key => 'k', delay => '50ms')) FROM generate_series(1, $run) AS n";
my $in_order = "SELECT count(*), count(*) FILTER (WHERE message_body::int <> ordinality)
                FROM broker.receive('far', NULL) WITH ORDINALITY";
sql($delayed);
sql("DO \$\$ BEGIN
         WHILE EXISTS (SELECT FROM broker.sb_alarm) LOOP
             LOCK TABLE far;
             PERFORM pg_sleep(0.001);
             COMMIT;
             PERFORM pg_sleep(0.001) WHERE random() < 0.3;
         END LOOP;
     END \$\$");
is(sql($in_order), "$run|0", 'delayed posts of a key keep their order while their queue is locked now and then');

$waiter->query("BEGIN; $delayed; SELECT pg_sleep(0.05)");
sql("SELECT count(broker.post('near', n, delay => '50ms')) FROM generate_series(1, $run) AS n");
$waiter->query("DO \$\$ BEGIN WHILE NOT EXISTS (SELECT FROM near WHERE status = 'ready') LOOP END LOOP; END \$\$;
                SELECT count(broker.post('far', $run + n, key => 'k', delay => '1ms')) FROM generate_series(1, 5) AS n;
                COMMIT");
await('SELECT count(*) FROM broker.sb_alarm', 0);
is(sql($in_order), $run + 5 . '|0', 'and when they commit late, amid a backlog of others');
sql("SELECT count(*) FROM broker.receive('near', NULL)");

my $count = scaled(3_000, 1_000_000);
sql("SELECT broker.alter_service('far', dedup_window => '0.5s');
     SELECT count(broker.post('far', n, key => nullif(n % 3, 0)::text, delay => '0.5s', dedup_key => n::text))
     FROM generate_series(1, $count) AS n");
crash_backend($node, $waiter->pid);
reconnect();
await("SELECT count(*) FROM far WHERE status = 'ready'", $count);
cmp_ok(sql('SELECT max(count) FROM (SELECT count(*) FROM broker.sb_message GROUP BY xmin::text) AS rounds'),
    '<=', 1000, 'delays that end together are released in bounded transactions');
is(sql("SELECT count(*), count(DISTINCT message_body) FROM broker.receive('far', NULL, max_groups => NULL)"),
    "$count|$count", 'and deliver each post once, across a crash');

my $rows = join ' + ', map { "(SELECT count(*) FROM broker.sb_$_)" } qw(message key_claim dedup_key alarm backoff group);
ok(await("SELECT $rows", 0), 'drained keys, expired duplicate keys and ended pauses leave no rows');
is(sql("SELECT broker.post('far', dedup_key => '1')"), 't', 'an expired duplicate key can be used again');

done_testing();
