# Messages that are stuck, and what piles up: each problem is caused, and goes when its remedy is pasted.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Diagnosis;
use BrokerTest::Pair;
use Test::More;

my $node = start_pair('autovacuum = off');
diagnosis($node);
sub reset_pair
{
    sql("SELECT broker.end_conversations('near'), broker.end_conversations('far'), broker.purge_queue('far')");
    return all_is_well();
}

# A group is locked by its reader, also from a savepoint; by a sender on its side; or by a prepared transaction.
my ($near, $far) = dialog('first', 'second');
my $group = group_of($far) =~ tr/'//dr;
for my $work ("SELECT broker.receive('far')", "SAVEPOINT s; SELECT broker.receive('far', 2)", "SELECT broker.send($far)")
{
    my $holder = session($node);
    $holder->query("SET application_name = 'dawdler'; BEGIN; $work");
    cure("conversation .* on queue public.far .*group $group is locked by process ${\ $holder->pid} .*dawdler.*idle in");
    $holder->kill;
}
sql("BEGIN; SELECT broker.receive('far'); PREPARE TRANSACTION 'it''s in doubt'");
cure("locked by transaction 'it''s in doubt'");
is(sql(take()), 'first second', 'the messages are still there');

sql("SELECT broker.post_batch('far', '{1,2}'::text[], keys => '{k,k}')");
my $holder = session($node);
$holder->query("BEGIN; SELECT broker.get_conversation_group('far')");
my $stale = found("post .* is locked by process ${\ $holder->pid}");
$holder->query('COMMIT; BEGIN');
is(paste($stale), '', 'a remedy that comes late spares the next transaction');
$holder->quit;
reset_pair();

# Backing off leads to a dead letter, and that back to the queue.
sql(q{CREATE TABLE accepted (body text CHECK (body <> 'secret'));
      CREATE PROCEDURE accept(m broker.message) LANGUAGE plpgsql AS $$
      BEGIN
          INSERT INTO accepted SELECT m.message_body WHERE m.kind = 'message';
      END $$});
($near, $far) = dialog('secret');
sql(q{SELECT broker.post('far', 'secret'), broker.post('far', 'secret', key => 'k'),
             broker.send(h, 'secret'), broker.end_conversation(h) FROM broker.begin_dialog('near', 'far') h;
      SELECT broker.alter_queue('far', procedure => 'accept', max_attempts => 1, max_backoff => '1 s')});
await("SELECT count(*) FROM broker.diagnose() WHERE problem ~ 'backing off.*Last error: .*check constraint'", 4);
is(sql("BEGIN; SET LOCAL ROLE pg_monitor; SELECT count(*) FROM broker.diagnose() WHERE problem ~ 'constraint'; END"),
    0, 'pg_monitor is not shown an error that may quote a body');
found('conversation ' . ($far =~ tr/'//dr) . '.*is backing off');
cure('is backing off');
await("SELECT depth FROM broker.queue_stats WHERE queue = 'far'::regclass", 0);

sql('ALTER TABLE accepted DROP CONSTRAINT accepted_body_check');
cure('Dead letters with the reason poison: 3\. Mend');
await('SELECT count(*) FROM accepted', 3);
like(paste(found('Dead letters with the reason poison: 1\. They cannot be requeued')), qr/\|secret\|/,
    'a letter is printed as it is discarded');
gone('Dead letters');
sql("SELECT broker.alter_queue('far', reset => '{procedure}')");
reset_pair();

# One side never ends. Those that have yet to be read are no leak, and the remedy spares them.
my $leaked = scaled(12_000, 1_000_000);
my $snapshot = session($node);
$snapshot->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $forget = "SELECT count(broker.send(h, 'x')::text || broker.end_conversation(h)::text)
              FROM (SELECT broker.begin_dialog('near', 'far') h FROM generate_series(1, %d) OFFSET 0) dialogs";
sql(sprintf $forget, $leaked);
is(sql("SELECT count(*) FROM broker.diagnose('0') WHERE problem ~ 'state DI'"), 0, 'a backlog is not a leak');
sql("SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL)");
sql(sprintf $forget, 5);
cure("service 'far' \\| About \\d+ conversations are in state DI");
is(sql("SELECT count(*) FROM far WHERE kind = 'message'"), 5, 'unread messages are spared');
is(sql('SELECT count(*) FROM broker.conversation_endpoints'), 5, 'and only their conversations');

sql('SELECT pg_stat_force_next_flush()');
cure("old snapshot holds back vacuum.*process ${\ $snapshot->pid} ");
$snapshot->kill;

done_testing();
