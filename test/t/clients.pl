# The programs in examples/clients, connected directly and through PgBouncer in transaction mode.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $built = $ENV{BUILT_CLIENTS} or plan skip_all => 'only `make test` builds the clients';

my @python = ('/usr/bin/python3', '-B');
my @java = ('java', '-XX:TieredStopAtLevel=1', '-cp', "/usr/share/java/postgresql.jar:$built/java");
my %commands = (
    psycopg => sub { (@python, "examples/clients/python/$_[0].py") },
    JDBC => sub { (@java, ucfirst $_[0]) },
    'node-postgres' => sub { ('node', "$built/node/$_[0].js") },
    pgx => sub { "$built/go/$_[0]" });

my $node = start_node('main', "listen_addresses = '127.0.0.1'");
sub sql { return $node->safe_psql('postgres', $_[0]) }
sql(slurp_file('examples/clients/setup.sql'));
my $user = sql('SELECT current_user');

my @programs;
END { local $?; $_->{harness}->kill_kill(grace => 1) for @programs }

sub start
{
    my $program = { output => '' };
    $program->{harness} = IPC::Run::start([@_], '<', \undef, '&>', \$program->{output});
    push @programs, $program;
    return $program;
}

sub is_running
{
    my ($program) = @_;
    $program->{harness}->pump_nb if $program->{harness}->pumpable;
    return $program->{harness}->pumpable;
}

# Waits for the program's end, and returns its exit status and all that it printed.
sub outcome
{
    my ($program) = @_;
    wait_until('a program to end', sub { !is_running($program) });
    $program->{harness}->finish;
    return [ ($program->{harness}->full_results)[0] / 256, $program->{output} ];
}

# wait_with(PROGRAM, QUERY): waits for the query to print "t", unless the program ends first.
sub wait_with
{
    my ($program, $query) = @_;
    wait_until($query, sub { sql($query) eq 't' or !is_running($program) and die "it ended with: $program->{output}" });
    return;
}

sub waiting
{
    my ($statement) = @_;
    return "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND query LIKE '%$statement%'";
}

# It wipes a session after every transaction, so a program that relies on one fails at once.
sub start_pgbouncer
{
    my $port = PostgreSQL::Test::Cluster::get_free_port();
    my $files = PostgreSQL::Test::Utils::tempdir();
    append_to_file("$files/pgbouncer.ini", <<~"END");
        [databases]
        postgres = host=127.0.0.1 port=${\ $node->port} user=$user
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = $port
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        server_reset_query = DISCARD ALL
        server_reset_query_always = 1
        ignore_startup_parameters = extra_float_digits, options
        logfile = $PostgreSQL::Test::Utils::log_path/clients_pgbouncer.log
        END
    local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
    my $pgbouncer = start('pgbouncer', '--quiet', "$files/pgbouncer.ini");
    wait_until('PgBouncer',
        sub { is_running($pgbouncer) or die $pgbouncer->{output}; run_log([ 'pg_isready', '-h', '127.0.0.1', '-p', $port ]) });
    return $port;
}

sub environment
{
    my ($port, $jdbc_options, $pgx_options) = @_;
    return (
        %ENV,
        PGHOST => '127.0.0.1',
        PGPORT => $port,
        PGUSER => $user,
        JDBC_URL => "jdbc:postgresql://127.0.0.1:$port/postgres?user=$user$jdbc_options",
        DATABASE_URL => "postgres://127.0.0.1:$port/postgres?user=$user$pgx_options");
}

my %ways = (
    directly => { environment($node->port, '', '') },
    'through PgBouncer' => { environment(start_pgbouncer(), '&prepareThreshold=0', '&statement_cache_mode=describe') });

sub start_client
{
    my ($way, @command) = @_;
    local %ENV = %{ $ways{$way} };
    return start(@command);
}

sub order_was_packed
{
    is( sql(q[
            WITH packed AS (DELETE FROM packing_list RETURNING *)
            SELECT CASE WHEN body LIKE '{%' THEN (body::jsonb = E'{"order": 42, "item": "caf\u00e9"}')::text ELSE body END,
                   encode(bytes, 'hex')
            FROM packed ORDER BY line]),
        "true|\n|00ff5c\nship it|",
        'the JSON object, the bytes and the text arrived');
    is(sql('SELECT count(*) FROM broker.conversation_endpoints'), 0, 'both sides have ended');
    return;
}

for my $way (sort keys %ways)
{
    for my $driver (sort keys %commands)
    {
        subtest "$driver, $way" => sub {
            my $sender = start_client($way, $commands{$driver}->('sender'));
            wait_with($sender, waiting('error_description'));
            is( sql(q{SELECT round(extract(epoch FROM lifetime - (SELECT min(message_enqueue_time) FROM warehouse_inbox)) / 600)
                      FROM broker.conversation_endpoints WHERE is_initiator}),
                6, 'the interval was an hour');
            is_deeply(outcome(start_client($way, $commands{$driver}->('worker'), 0)), [ 0, '' ], 'the worker ran out of work');
            is_deeply(outcome($sender), [ 0, "shipped\n" ], 'the sender was told');
            order_was_packed();
        };
    }
}

subtest 'a waiting worker is woken, and a refusal reaches the sender' => sub {
    my $worker = start_client('through PgBouncer', $commands{psycopg}->('worker'));
    wait_with($worker, waiting('CALL broker.wait'));
    is_deeply(outcome(start_client('through PgBouncer', $commands{pgx}->('sender'))), [ 0, "shipped\n" ], 'shipped');
    order_was_packed();
    wait_with($worker, waiting('CALL broker.wait'));
    sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'CALL broker.wait%'");
    isnt(outcome($worker)->[0], 0, 'the worker fails when it loses the server');

    my $sender = start_client('directly', $commands{psycopg}->('sender'));
    wait_with($sender, waiting('error_description'));
    sql("SELECT broker.end_conversation(conversation_handle, 1, 'out of stock') FROM broker.receive('warehouse_inbox')");
    is_deeply(outcome($sender), [ 1, "out of stock\n" ], 'refused');
};

subtest 'the activator' => sub {
    sql(slurp_file('docs/clients.md') =~ /^```sql\n(.*?notify_service.*?)^```/ms);
    my $activator = start_client('through PgBouncer', $commands{psycopg}->('activator'),
        '--max-workers=2', 'activator_inbox', '--', $commands{pgx}->('worker'), 1);
    wait_with($activator, waiting('CALL broker.wait'));
    is($activator->{output}, '', 'starts nothing while there is no work');

    # Workers stall on the table, so the work lasts and the events go on.
    my $gate = session($node);
    $gate->query('BEGIN; LOCK packing_list');
    sql("SELECT broker.send(broker.begin_dialog('shop', 'warehouse'), 'held up') FROM generate_series(1, 5)");
    wait_with($activator, "SELECT count(*) = 2 FROM pg_locks WHERE relation = 'packing_list'::regclass AND NOT granted");
    $activator->{harness}->signal('STOP');
    wait_for($node, 'SELECT EXISTS (SELECT FROM activator_inbox)');
    $activator->{harness}->signal('CONT');
    wait_with($activator, 'SELECT NOT EXISTS (SELECT FROM activator_inbox)');
    wait_with($activator, waiting('CALL broker.wait'));
    ok(is_running($activator), 'outlives a further event');
    like($activator->{output}, qr/\A(started worker \d+\n){2}\z/, 'starts workers up to its limit');

    $gate->quit;
    wait_for($node, 'SELECT count(*) FROM packing_list', 5);
    wait_with($activator, waiting('CALL broker.wait'));
    is_deeply(outcome(start_client('directly', $commands{pgx}->('sender'))), [ 0, "shipped\n" ], 'replaces those that left');
};

subtest 'a group lock lasts exactly as long as a pooled transaction' => sub {
    my $pool = "host=127.0.0.1 port=$ways{'through PgBouncer'}{PGPORT} user=$user dbname=postgres";
    my ($holder, $waiter) = map { BrokerTest::Session->new($pool) } 1, 2;
    $holder->query(q{SELECT broker.create_service('pooled', broker.create_queue('pooled'));
                     SELECT broker.send_batch(broker.begin_dialog('pooled', 'pooled'), '{1,2}'::text[])});
    is($holder->query("BEGIN; SELECT message_body FROM broker.receive('pooled')"), 1, 'one client takes the group');
    $waiter->send("SELECT message_body FROM broker.receive('pooled', wait => '-1')");
    wait_for($node, waiting("receive(''pooled"));
    $holder->query('COMMIT');
    is($waiter->result, 2, 'the other gets the next message at its commit');
    $_->quit for $holder, $waiter;
};

done_testing();
