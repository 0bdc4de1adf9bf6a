# Cost follows the messages moved. It is counted in buffers and bytes, which a busy machine does not change.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Costs;
use BrokerTest::Pair;
use Test::More;

my $node = start_measured_pair(
    'SELECT count(broker.end_conversation(conversation_handle, cleanup => true)) FROM broker.conversation_endpoints;
     VACUUM broker.sb_message, broker.sb_endpoint, broker.sb_group');
my $other = session($node);

my $receive = "SELECT * FROM broker.receive('far')";
sub fill { return sql("SELECT count(broker.send($_[0], 'm')) FROM generate_series(1, $_[1])") }

sub many_dialogs
{
    return sql("SELECT count(broker.send(broker.begin_dialog('near', 'far'), 'm')) FROM generate_series(1, $_[0])");
}

for my $statement ($receive, 'SELECT * FROM far LIMIT 3')
{
    stays_flat("$statement, by the backlog", scaled(20_000, 500_000),
        sub { fill((dialog())[0], shift); usual_buffers($statement) });
    stays_flat("$statement, by the groups", scaled(10_000, 1_000_000),
        sub { many_dialogs(shift); usual_buffers($statement) });
}

stays_flat(
    'a receive, by the messages of a locked group ahead',
    scaled(20_000, 500_000),
    sub {
        my ($ahead, $behind) = map { [ dialog() ] } 1 .. 2;
        fill($ahead->[0], shift);
        $other->query('BEGIN;' . take("'far'"));
        sql("SELECT broker.send_batch($behind->[0], array_fill('behind'::text, '{6}'))");
        is(sql(take("'far'")), 'behind', 'a reader gets past a locked group');
        my $cost = usual_buffers($receive);
        $other->query('COMMIT');
        return $cost;
    });

for my $statement ($receive, 'SELECT broker.send(%s, 1)')
{
    stays_flat(
        "$statement, by the dead rows that an old snapshot keeps",
        scaled(5_000, 100_000),
        sub {
            my ($count, $near, $far) = (shift, dialog());
            $other->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
            fill($near, $count + 5);
            sql("DO \$\$ BEGIN FOR i IN 1..$count LOOP PERFORM broker.receive('far'); COMMIT; END LOOP; END \$\$");
            my $cost = usual_buffers($statement =~ s/%s/$near/r);
            $other->query('COMMIT');
            return $cost;
        });
}

# one_group(MEMBERS, READY): a group of initiators, the first READY of which have ten replies.
my $group = "md5('group')::uuid";
sub one_group
{
    my ($members, $ready) = @_;
    return sql(
        "SELECT count(broker.send(broker.begin_dialog('near', 'far', related_group => $group))) FROM generate_series(1, $members);
         SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL);
         SELECT count(broker.send_batch(conversation_handle, array_fill(1, '{10}')))
         FROM (SELECT * FROM broker.conversation_endpoints WHERE NOT is_initiator LIMIT $ready) AS targets");
}

for my $arguments ('', ", conversation_group => $group")
{
    stays_flat(
        "a receive$arguments, by the members of the group",
        scaled(2_000, 100_000),
        sub {
            one_group(shift, 1);
            sql("SELECT broker.receive('near')");
            return buffers("SELECT * FROM broker.receive('near', 100$arguments)");
        });
}

stays_flat(
    'each member of a group that a statement with a snapshot drains',
    scaled(2_000, 20_000),
    sub {
        my ($members) = @_;
        one_group($members, $members);
        return int(buffers("SELECT *, (SELECT count(*) FROM pg_am) FROM broker.receive('near', NULL)") / $members);
    });

# Were each inbox found by itself, there would be a scan for each, and two where the sweep finds it.
many_dialogs(1000);
my $scans = "SELECT pg_stat_get_xact_numscans('broker.sb_message_pkey'::regclass)";
sql('BEGIN');
my $scans_before = sql($scans);
is(sql("SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL)"), 1000, 'inboxes in a row are received');
cmp_ok(sql($scans) - $scans_before, '<', 250, 'with few index scans');
sql('COMMIT');
clear();

for my $backlog ([ 'conversations', \&many_dialogs ], [ 'posts', sub { sql("SELECT count(broker.post('far')) FROM generate_series(1, $_[0])") } ])
{
    my ($what, $add) = @$backlog;
    my ($some, $twice) = map {
        $add->(12_000);
        sql("SELECT broker.create_message_type('passing')");
        buffers("SELECT broker.drop_message_type('passing')");
    } 1 .. 2;
    cmp_ok($twice, '<', 1.2 * $some, "to drop a message type costs no more with twice the $what");
    sql("SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL)");
    clear();
}

many_dialogs(50);
$other->query("BEGIN; $receive");
is(sql("SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL)"), 49, 'a receive locks only the group that it returns');
$other->query('COMMIT');
clear();

sql(<<'END');
CREATE FUNCTION whole_dialog() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    handle uuid := broker.begin_dialog('near', 'far');
BEGIN
    PERFORM broker.send(handle, 'm'), broker.end_conversation(handle);
END $$
END
my ($near) = dialog();
my $count = scaled(2_000, 20_000);

# The server keeps a pair of command ids for each row that a transaction both writes and deletes.
for ([ 'sends', "broker.send($near, 'm')", 1, 0 ], [ 'dialogs', 'whole_dialog()', 2, 100 ])
{
    my ($what, $call, $messages, $bytes_each) = @$_;
    my ($few, $many) = map { in_one_transaction($_, $call) } $count, 10 * $count;
    cmp_ok($many->{buffers}, '<=', 15 * $few->{buffers}, "ten times the $what touch about ten times the buffers");
    cmp_ok($many->{bytes} - $few->{bytes}, '<=', 10 * $count * $bytes_each + 100_000, 'in bounded memory');
    cmp_ok($many->{locks}, '<', 20, 'with few locks');
    is($many->{advisory}, 0, 'and no advisory one');
    is(sql("SELECT count(*) FROM broker.receive('far', NULL, max_groups => NULL)"), 11 * $count * $messages, 'and all arrive');
}

done_testing();
