# Numbered messages that flow without end through a shop: on local and remote conversations and under keys,
# to handlers and to a client that receives. Each side logs them in its own transaction.
package BrokerTest::Traffic;

use strict;
use warnings FATAL => 'all';

use BrokerTest;
use Test::More;

my $RECEIVING = q{
    CREATE TABLE arrived (id serial, stream int, n int);
    CREATE PROCEDURE arrive(m broker.message) LANGUAGE sql AS $$
        INSERT INTO public.arrived (stream, n)
        SELECT split_part(m.message_body, ' ', 1)::int, split_part(m.message_body, ' ', 2)::int WHERE m.kind = 'message'
    $$;
};

# new(SHOP [, PAUSE]): defines the streams. Those from 7 up go to the depot. A sender rests PAUSE seconds each time.
sub new
{
    my ($class, $shop, $pause) = @_;
    $pause //= 0;
    my $far = $shop->name . '_far';
    my $activation = "procedure => 'arrive', max_readers => 2, max_attempts => 0";
    $shop->depot->sql("$RECEIVING SELECT broker.create_service('$far', broker.create_queue('far', $activation))");
    $shop->sql(
        $RECEIVING . qq{
        SELECT broker.create_route('far', '${\ $shop->depot->address}', '$far');
        SELECT broker.create_service('source', broker.create_queue('source'));
        SELECT broker.create_service('pushed', broker.create_queue('pushed', $activation));
        SELECT broker.create_service('pulled', broker.create_queue('pulled', max_attempts => 0));
        CREATE TABLE streams AS
        SELECT id, 0 AS sent, service, CASE WHEN id > 2 THEN broker.begin_dialog('source', service) END AS handle
        FROM unnest('{pushed, pulled, pushed, pushed, pulled, pulled, $far, $far}'::text[]) WITH ORDINALITY s (service, id);
        CREATE PROCEDURE produce(rounds int DEFAULT 2147483647, pause float8 DEFAULT $pause) } . q{LANGUAGE plpgsql AS $$
        DECLARE
            s streams;
            body text;
        BEGIN
            FOR i IN 1..rounds LOOP
                UPDATE streams SET sent = sent + 1 WHERE id = 1 + (SELECT floor(random() * 8)) RETURNING * INTO s;
                body := concat_ws(' ', s.id, s.sent,
                                  (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 400) j WHERE i % 10 = 0));
                IF s.handle IS NULL THEN
                    PERFORM broker.post(s.service, body, key => 'key');
                ELSE
                    PERFORM broker.send(s.handle, body), broker.begin_conversation_timer(s.handle, '1 day');
                END IF;
                COMMIT;
                PERFORM pg_sleep(pause);
            END LOOP;
        END $$;
        CREATE PROCEDURE consume(wait interval DEFAULT '1 s') LANGUAGE plpgsql AS $$
        DECLARE
            m broker.message;
        BEGIN
            LOOP
                FOR m IN SELECT * FROM broker.receive('pulled', top => 3, wait => wait) LOOP
                    CALL arrive(m);
                END LOOP;
                EXIT WHEN wait IS NULL AND NOT FOUND;
                COMMIT;
            END LOOP;
        END $$});
    return bless { shop => $shop }, $class;
}

# await_progress(): waits until one more message has arrived.
sub await_progress
{
    my ($self) = @_;
    my $last = $self->{shop}->sql('SELECT coalesce(max(id), 0) FROM arrived');
    return $self->{shop}->await("SELECT max(id) > $last FROM arrived");
}

# cancel_timers(): takes back those that the senders have set, which a shop does not expect.
sub cancel_timers
{
    my ($self) = @_;
    return $self->{shop}->sql('SELECT broker.begin_conversation_timer(handle, NULL) FROM streams WHERE handle IS NOT NULL');
}

# adds_up(WHAT): once the clients have stopped, every message has arrived once and in order.
sub adds_up
{
    my ($self, $what) = @_;
    my $shop = $self->{shop};
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    keep_caches($shop->node, $shop->depot->node);
    $shop->sql('CALL consume(NULL)');
    $shop->await_confirmation;
    $shop->await('SELECT count(*) FROM pushed', 0);
    $shop->depot->await('SELECT count(*) FROM far', 0);
    discard_caches($shop->node, $shop->depot->node);
    my $arrived = 'SELECT stream, count(*), bool_and(n = place)
                   FROM (SELECT *, row_number() OVER (PARTITION BY stream ORDER BY id) AS place FROM arrived) a
                   GROUP BY 1 ORDER BY 1';
    return is(
        join("\n", map { $_->sql($arrived) } $shop, $shop->depot),
        $shop->sql('SELECT id, sent, true FROM streams ORDER BY 1'),
        "$what: every message arrives once, in order");
}

1;
