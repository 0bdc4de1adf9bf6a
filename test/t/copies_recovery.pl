# Crash recovery, standbys, point-in-time recovery, base backups and prepared transactions.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Shop;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $depot = start_node('depot', 'max_worker_processes = 24');
my $primary = start_node('primary', 'max_worker_processes = 16', 'max_prepared_transactions = 5');
$primary->enable_archiving;
$primary->restart;

# A shop can go on only once, so each way has its own. The others stay closed on that node.
my %shops = map { $_ => BrokerTest::Shop->new($primary, $_, $depot) } qw(crashed promoted rewound);
$primary->safe_psql('postgres', $FIXTURES);
halt_workers($primary);
$primary->backup('before');
$_->leave_work for values %shops;

sub from_backup
{
    my ($name, %options) = @_;
    my $node = PostgreSQL::Test::Cluster->new($name);
    $node->init_from_backup($primary, 'before', %options);
    $node->append_conf('postgresql.conf', 'archive_mode = off');
    return $node;
}

sub open_only
{
    my ($node, $name) = @_;
    $node->safe_psql('postgres', 'ALTER DATABASE ' . $_ . ' ALLOW_CONNECTIONS ' . ($_ eq $name ? 'true' : 'false'))
      for keys %shops;
    return;
}

subtest 'point-in-time recovery' => sub {
    my $shop = $shops{rewound};
    $shop->sql(q{SELECT pg_create_restore_point('before the mistake');
                 SELECT count(*) FROM broker.receive('"Back Office".orders', top => NULL, max_groups => 10);
                 DROP VIEW clock});
    my $segment = $shop->sql('SELECT pg_walfile_name(pg_switch_wal())');
    wait_for($primary, "SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver");

    my $node = from_backup('rewound', has_restoring => 1, standby => 0);
    $node->append_conf('postgresql.conf', "recovery_target_name = 'before the mistake'\nrecovery_target_action = promote");
    $node->start;
    wait_for($node, 'SELECT NOT pg_is_in_recovery()');
    $shop->on($node)->has_everything('the recovered database');

    my $twin = $shops{crashed}->on($node);
    $twin->sql('SELECT broker.enable(new_identity => true)');
    $node->safe_psql('postgres', 'ALTER DATABASE promoted ALLOW_CONNECTIONS false');
    allow_workers($node);
    $node->reload;
    $shop->on($node)->goes_on('it');
    $twin->goes_its_own_way('a base backup with a new identity');
    $node->stop;
};

subtest 'a standby' => sub {
    my $node = from_backup('standby', has_streaming => 1);
    allow_workers($node);
    $node->start;
    $primary->wait_for_catchup($node);
    my $shop = $shops{promoted}->on($node);
    $shop->has_everything('the standby');

    my $early = $shop->open_session;
    like($early->error("SELECT broker.$_"), qr/25006: .* read-only.*Connect to the primary/s, "it refuses $_")
      for "receive('inbox')", "send('$shop->{outbound}')", "post('orders')", "create_queue('other')", 'enable()';
    is($early->query('SELECT count(*) FROM broker.activated_tasks'), 0, 'its status can be read');
    is( $early->error(
            q{SELECT format('SELECT count(v::text) FROM %s v', oid::regclass) FROM pg_class
              WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v' AND relname !~ '^sb_' \gexec}),
        '', 'and so can every other view');
    $shops{promoted}->sql("SELECT broker.create_service('late', broker.create_queue('late')), broker.post('late', 'x'::text)");
    $primary->wait_for_catchup($node);
    is($early->query('SELECT message_body FROM late'), 'x', 'a session sees a queue that is made later');

    # The primary is lost while it handles a message.
    open_only($primary, 'none');
    add_queue($primary, 'gated', "procedure => 'record_gated'");
    my $gate = close_gate($primary);
    send_to($primary, 'gated', 1);
    allow_workers($primary);
    $primary->reload;
    wait_at_gate($primary, 1);
    $primary->safe_psql('postgres', 'ALTER SYSTEM SET service_broker.enabled = off');
    $primary->wait_for_catchup($node);
    $primary->stop('immediate');
    $gate->kill;
    unlike(slurp_file($node->logfile), qr/service_broker (?:launcher|monitor|reader)|WARNING/, 'it is quiet');

    $node->promote;
    ok(wait_handled($node, 'gated', 1), 'after promotion the message is handled, unaided');
    ok(wait_for($node, 'SELECT count(*) FROM broker.activated_tasks', 0), 'and no reader stays marked as running');
    is($early->query("SELECT message_body FROM broker.receive('late')"), 'x', 'a session from before can receive');
    open_only($node, 'promoted');
    $shop->goes_on('the promoted standby');
    $node->stop;
};

subtest 'a crash' => sub {
    $primary->start;
    open_only($primary, 'crashed');
    my $shop = $shops{crashed};
    my $interrupted = $shop->open_session;
    $interrupted->query(q{BEGIN;
                          SELECT broker.send(handle, 'never'::text) FROM handles;
                          SELECT count(*) FROM broker.receive('"Back Office".orders', top => NULL, max_groups => 10);
                          SELECT pg_switch_wal()});
    crash_backend($primary, $interrupted->pid);
    $interrupted->kill;
    $shop->has_everything('the recovered database');
    allow_workers($primary);
    $primary->stop('immediate');
    $primary->start;
    $shop->goes_on('it');
};

add_queue($primary, 'inbox', 'enabled => true');
for my $decision ('COMMIT', 'ROLLBACK')
{
    subtest "$decision PREPARED after a crash" => sub {
        my $sql = sub { $primary->safe_psql('postgres', $_[0]) };
        my $receive = "SELECT message_body FROM broker.receive('inbox', top => NULL, max_groups => 10";
        add_queue($primary, "after_$decision", "procedure => 'record'");
        $sql->("SELECT broker.send_batch(broker.begin_dialog('client', 'inbox'), '{1, 2}'::text[]);
                SELECT broker.post_batch('inbox', '{3, 4}'::text[], keys => '{key, key}')");
        $sql->("BEGIN; SELECT broker.receive('inbox'); PREPARE TRANSACTION 'dialog';
                BEGIN; SELECT broker.receive('inbox'); PREPARE TRANSACTION 'key';
                BEGIN;
                SELECT broker.post('after_$decision', 'x'::text);
                SELECT broker.begin_conversation_timer(broker.begin_dialog('after_$decision', 'inbox'), '1 ms');
                PREPARE TRANSACTION 'sender'");
        $primary->stop('immediate');
        $primary->start;
        is($sql->("$receive)"), '', 'the group and the key stay locked');

        my %left = $decision eq 'COMMIT' ? (dialog => '2', key => '4') : (dialog => "1\n2", key => "3\n4");
        my $reader = session($primary);
        for my $name (sort keys %left)
        {
            $reader->send("$receive, wait => '-1')");
            wait_for($primary, 'SELECT wait_event_type FROM pg_stat_activity WHERE pid = ' . $reader->pid, 'Extension');
            $sql->("$decision PREPARED '$name'");
            is($reader->result, $left{$name}, "a waiting reader gets what is left of the $name");
        }
        $sql->("$decision PREPARED 'sender'; SELECT broker.post('after_$decision', 'last'::text)");
        ok( wait_for(
                $primary,
                "SELECT string_agg(body, ' ' ORDER BY body) FROM handled WHERE queue = 'after_$decision'",
                $decision eq 'COMMIT' ? 'last timer x' : 'last'),
            'activation and timers follow the decision');
    };
}

done_testing();
