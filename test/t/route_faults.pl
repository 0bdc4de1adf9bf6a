# Nothing is lost, doubled, reordered or left behind, whatever the network and either server do.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Proxy;
use BrokerTest::Site;
use Test::More;
use Time::HiRes qw(sleep);

seed();

# With synchronous_commit off a crash loses whatever the transport has not itself made durable.
my @nodes = map {
    start_node($_, 'synchronous_commit = off', 'wal_writer_delay = 10s', "service_broker.route_timeout = '1h'")
} qw(east west);
my ($east, $west) = my @sites = map { BrokerTest::Site->new($_, $_->name) } @nodes;
my ($to_east, $to_west) = my @proxies = map { BrokerTest::Proxy->new($_) } @nodes;
$east->route_to($west, $west->address($to_west));
$west->route_to($east, $east->address($to_east));
$_->sql('CHECKPOINT') for @sites;

sub crash
{
    my ($site) = @_;
    $site->node->stop('immediate');
    return $site->node->start;
}

sub leaves_nothing
{
    $_->await_no_rows for @sites;
    return pass($_[0]);
}

# The narrow windows, one by one. Nothing times out, so each stays open until the test closes it.
my $handle = $east->begin('west', 'hello');
my $reply_to = $west->take(1, 'conversation_handle');

sub delivers_once
{
    my ($from, $conversation, $to, $where, $packet, $fault, $name) = @_;
    $from->await_confirmation;
    $to->sql('CHECKPOINT');
    $to_west->trap($where, $packet);
    $from->send($conversation, 'first');
    $to_west->await_catch;
    $fault->();
    $from->send($conversation, 'second');
    $from->await_confirmation;
    return is($to->take(2), "first\nsecond", $name);
}

# Were the proxy to drop the request, the checks that follow would pass too.
sub release_late { return $to_west->release || die 'no request ran late' }

sub runs_late
{
    my ($from) = @_;
    $to_west->cut;
    $from->await_confirmation;
    return release_late();
}

sub crash_before_settling
{
    my $blocker = $east->open_session;
    $blocker->query('BEGIN; LOCK broker.sb_batch');
    $to_west->release;
    $east->await("SELECT last_error ~ 'holds a lock' FROM broker.routes");
    crash($east);
    return $blocker->kill;
}

my @push = ($east, $handle, $west);
my @reply = ($west, $reply_to, $east);

# The sender has forgotten the message by now, so only the receiver's disk can bring it back.
for ([ target => @push ], [ initiator => @reply ])
{
    my ($side, $from, $conversation, $to) = @$_;
    $from->send($conversation, 'confirmed');
    $from->await_confirmation;
    crash($to);
    is($to->take(0), 'confirmed', "what the $side has acknowledged outlives its crash");
}

delivers_once(@push, answer => 'push', sub { $to_west->cut }, "the link breaks between the peer's commit and its answer");
delivers_once(@push, answer => 'push', sub { crash($west); $to_west->release }, 'the peer crashes once it has answered');
delivers_once(@push, answer => 'push', \&crash_before_settling, 'the sender crashes between the answer and its delete');
delivers_once(@push, request => 'push', sub { crash($east); $to_west->release }, 'the sender crashes with a batch on its way');
delivers_once(@push, request => 'push', sub { runs_late($east) }, 'a request from a dead connection runs late');
delivers_once(@reply, answer => 'fetch', sub { $to_west->cut }, 'a batch of replies is lost on its way');
delivers_once(@reply, answer => 'fetch', sub { crash($west); $to_west->release }, 'the target crashes with replies on their way');

sub catch_acknowledgement
{
    $to_west->trap(request => 'fetch');
    $to_west->release;
    return $to_west->await_catch;
}
delivers_once(@reply, answer => 'fetch', sub { catch_acknowledgement(); runs_late($west) }, 'an acknowledgement runs late');
delivers_once(@reply, answer => 'fetch', sub { catch_acknowledgement(); crash($east); $to_west->release },
    'the initiator crashes once it has acknowledged');

# Around the end of a conversation.
$to_west->trap(answer => 'fetch');
$west->send($reply_to, 'crossing');
$to_west->await_catch;
$east->end($handle);
is($west->take(1, 'kind'), 'end_dialog', "the initiator's end crosses a reply");
$to_west->cut;
$west->end($reply_to);
leaves_nothing('... which is still fetched');
is($west->sql('SELECT message_body FROM broker.dead_letters'), 'crossing', '... and becomes a dead letter');
$west->sql('SELECT broker.discard(id) FROM broker.dead_letters');

$handle = $east->begin('west', 'hello');
$reply_to = $west->take(1, 'conversation_handle');
$to_west->trap(answer => 'fetch');
$west->end($reply_to);
$to_west->await_catch;
catch_acknowledgement();
is($east->take(1, 'kind'), 'end_dialog', "the target's end arrives");
$east->end($handle);
$east->sql('CHECKPOINT');
crash($east);
leaves_nothing('... and its acknowledgement is repeated until it is confirmed');
$to_west->release;

$to_west->trap(request => 'push');
$east->sql("SELECT broker.send(h, 'once'::text), broker.end_conversation(h) FROM broker.begin_dialog('east', 'west') h");
$to_west->await_catch;
$to_west->cut;
is($west->take(2, 'kind'), "message\nend_dialog", 'a whole conversation is sent again');
$west->end_all;
$east->end($east->begin('west', 'another'));
$west->take(2);
$west->end_all;
leaves_nothing('... and forgotten');
release_late();
is($west->sql('SELECT count(*) FROM inbox'), 0, '... and its late first copy does not begin it anew');

# Random faults. Each side begins conversations, the other echoes every message, and either may end them.
$_->sql(q{
    CREATE TABLE sent (conversation uuid, handle uuid, count int, last boolean DEFAULT false);
    CREATE TABLE got (place bigserial, conversation uuid, body text);

    CREATE PROCEDURE handle(m broker.message) LANGUAGE plpgsql AS $$
    BEGIN
        IF m.kind = 'end_dialog' THEN
            RETURN;
        END IF;
        IF m.conversation_handle IS NULL THEN
            INSERT INTO got (conversation, body) VALUES (m.message_key::uuid, m.message_body);
            RETURN;
        END IF;
        INSERT INTO got (conversation, body)
        VALUES (broker.conversation_id(m.conversation_handle), rtrim(m.message_body));
        IF m.message_body LIKE 'ask %' THEN
            PERFORM broker.send(m.conversation_handle, replace(m.message_body, 'ask', 'echo'));
        END IF;
        IF m.message_body ~ '^(ask . target|echo . initiator)' THEN
            PERFORM broker.end_conversation(m.conversation_handle);
        END IF;
    END $$;

    CREATE PROCEDURE talk(peer text, finish boolean) LANGUAGE plpgsql AS $$
    DECLARE
        dialog record;
    BEGIN
        INSERT INTO sent SELECT broker.conversation_id(h), h, 0 FROM broker.begin_dialog(current_database(), peer) h;
        FOR dialog IN SELECT * FROM sent WHERE NOT last LOOP
            FOR i IN 1..1 + random() * 20 LOOP
                PERFORM broker.send(dialog.handle,
                    rpad('ask ' || dialog.count, CASE WHEN random() < 0.01 THEN 700000 ELSE 20 END));
                PERFORM broker.post(peer, 'post ' || dialog.count, key => dialog.conversation::text);
                dialog.count := dialog.count + 1;
            END LOOP;
            dialog.last := finish OR random() < 0.3;
            IF dialog.last THEN
                PERFORM broker.post(peer, 'post .'::text, key => dialog.conversation::text);
                PERFORM broker.send(dialog.handle, CASE WHEN random() < 0.5 THEN 'ask . target' ELSE 'ask . initiator' END);
            END IF;
            UPDATE sent SET count = dialog.count, last = dialog.last WHERE handle = dialog.handle;
            COMMIT;
        END LOOP;
    END $$;
    SELECT broker.alter_queue('inbox', procedure => 'handle', max_readers => 2);
    CHECKPOINT}) for @sites;

sub talk
{
    my ($finish) = @_;
    my $start = sprintf 'SELECT setseed(%f), broker.retry_route(name) FROM broker.routes WHERE failures > 2;', rand;
    $east->sql("$start CALL talk('west', $finish)");
    return $west->sql("$start CALL talk('east', $finish)");
}

sub strike_at
{
    my ($proxy, $where, $packet, $fault) = @_;
    $proxy->trap($where, $packet);
    talk('false');
    $proxy->await_catch;
    $fault->();
    talk('false');
    return $proxy->release;
}

my @faults = (
    sub { $_[0]->cut },
    sub { crash($sites[ rand 2 ]) },
    sub { $_[0]->delay(rand 0.05); talk('false'); $_[0]->cut; $_[0]->delay(0) },
    sub { $_[0]->stall(1); talk('false'); sleep rand 1.2; $_[0]->stall(0) },
    map {
        my @trap = @$_;
        sub { my ($proxy) = @_; strike_at($proxy, @trap, rand() < 0.7 ? sub { $proxy->cut } : sub { crash($sites[ rand 2 ]) }) }
    } [qw(request push)], [qw(answer push)], [qw(request fetch)], [qw(answer fetch)]);

keep_caches(@nodes);
$_->sql("ALTER SYSTEM SET service_broker.route_timeout = '1s'; SELECT pg_reload_conf()") for @sites;
for (1 .. scaled(20, 200))
{
    talk('false');
    $faults[ rand @faults ]->($proxies[ rand 2 ]);
}
talk('true');
leaves_nothing('after the faults every conversation ends, and leaves no row');

my $expected = q{
    SELECT conversation, count + 1, md5(string_agg(n::text, ',' ORDER BY n))
    FROM sent, generate_series(0, count - 1) n GROUP BY 1, 2 ORDER BY 1};
my $actual = q{
    SELECT conversation, count(*), md5(string_agg(substring(body FROM '\d+'), ',' ORDER BY place))
    FROM got WHERE body LIKE 'VERB %' GROUP BY 1 ORDER BY 1};
for my $pair ([ $east, $west ], [ $west, $east ])
{
    my ($from, $to) = @$pair;
    my $sent = $from->sql($expected);
    is($to->sql($actual =~ s/VERB/ask/r), $sent, 'every message from ' . $from->name . ' arrived once, in order');
    is($to->sql($actual =~ s/VERB/post/r), $sent, '... and so did every post');
    is($from->sql($actual =~ s/VERB/echo/r), $sent, '... and every reply');
    is($from->sql('SELECT count(*) FROM broker.dead_letters'), 0, '... and none was given up');
}

done_testing();
