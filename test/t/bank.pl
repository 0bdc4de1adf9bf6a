# Two banks send each other money while their clients, workers and postmasters are killed. At each audit the
# money adds up, and every conversation, key and subscription has had all of its messages once and in order.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Proxy;
use BrokerTest::Site;
use IPC::Run;
use List::Util qw(min shuffle sum);
use PostgreSQL::Test::Utils;
use Test::More;

seed();
my $kills = $ENV{KILLS} || scaled(6, 1000, 2);
my $KILLS_PER_AUDIT = 50;
my ($ACCOUNTS, $BALANCE) = (200, 1_000_000);

# With synchronous_commit off a crash loses whatever the broker has not itself made durable.
my @banks = map {
    my $node = start_node($_, 'synchronous_commit = off', 'wal_writer_delay = 10s', 'deadlock_timeout = 50ms',
        'max_worker_processes = 16', "log_line_prefix = '%m [%p] %e '");
    +{ name => $_, node => $node, site => BrokerTest::Site->new($node, $_) }
} qw(east west);
my @sites = map { $_->{site} } @banks;
$_->{proxy} = BrokerTest::Proxy->new($_->{node}) for @banks;
$sites[$_]->route_to($sites[ 1 - $_ ], $sites[ 1 - $_ ]->address($banks[ 1 - $_ ]{proxy})) for 0, 1;
$_->sql("\\set accounts $ACCOUNTS\n\\set balance $BALANCE\n" . slurp_file('test/lib/bank.sql')) for @sites;

# The clients pause inside their transactions, so that a kill is likely to find one open.
my %scripts = (
    teller => q{
        \set outcome random(1, 10)
        BEGIN;
        SELECT transfer();
        \sleep 5 ms
        SAVEPOINT second;
        SELECT transfer();
        \if :outcome = 1
            ROLLBACK TO second;
        \endif
        \sleep 30 ms
        \if :outcome = 2
            ROLLBACK;
        \else
            COMMIT;
        \endif
    },
    mirror => q{
        BEGIN;
        SELECT note(m) FROM broker.receive('mirror', top => 20, max_groups => 20, wait => '1 s') m;
        \sleep 30 ms
        COMMIT;
    });
my $folder = PostgreSQL::Test::Utils::tempdir;
append_to_file("$folder/$_", $scripts{$_}) for keys %scripts;

sub start_client
{
    my ($bank, $name) = @_;
    my @options = (qw(--no-vacuum --client=2 --time=86400 --max-tries=0), @{ scaled([], [], ['--rate=0.04']) });
    $bank->{clients}{$name} =
      IPC::Run::start([ 'pgbench', @options, "--file=$folder/$name", $bank->{node}->connstr($bank->{name}) ], '>&', '/dev/null');
    return;
}

sub kill_client
{
    my ($bank, $name) = @_;
    my $client = delete $bank->{clients}{$name};
    $client->signal('KILL');
    return $client->finish;
}

# Connects, or reconnects after a crash.
sub connect_to
{
    my ($bank) = @_;
    kill_client($bank, $_) for keys %{ $bank->{clients} };
    $bank->{observer}->kill if $bank->{observer};
    $bank->{site}->await('SELECT true');
    start_client($bank, $_) for keys %scripts;
    return $bank->{observer} = $bank->{site}->open_session;
}

# Nobody helps the brokers along: after each kill money must cross again by itself.
sub await_traffic
{
    my @places = map { $_->{observer}->query('SELECT coalesce(max(place), 0) FROM got') } @banks;
    for my $bank (@banks)
    {
        my $place = shift @places;
        wait_until("money to reach $bank->{name}",
            sub { $bank->{observer}->query("SELECT EXISTS (SELECT FROM got WHERE place > $place AND origin <> '$bank->{name}')") eq 't' });
    }
    return;
}

# Applies an action to one of the broker's processes, or of the peer's sessions. It may have left meanwhile.
sub strike_worker
{
    my ($bank, $action) = @_;
    return wait_until(
        'a worker to strike',
        sub {
            my @pids = split /\n/, $bank->{observer}->query(
                "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'broker' OR query ~ '^CALL broker.sb_exchange'");
            return @pids && $action->($pids[ rand @pids ]);
        });
}

sub crash_worker
{
    my ($bank) = @_;
    my $victim;
    strike_worker($bank, sub { kill 'KILL', $victim = shift });
    wait_until('the postmaster to notice', sub { !kill 0, $victim });
    return connect_to($bank);
}

sub crash_postmaster
{
    my ($bank) = @_;
    my $node = $bank->{node};
    $node->kill9;

    # An orphan that nobody reaps would seem to hold these. Shared memory still keeps out a second server.
    unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
    wait_until('the old processes to leave', sub { $node->start(fail_ok => 1) });
    return connect_to($bank);
}

# Crashes a bank while a batch or its acknowledgement is held on the way. A request arrives all the same.
sub crash_in_exchange
{
    my ($bank, $crash) = @_;
    my $proxy = $banks[ rand 2 ]{proxy};
    $proxy->trap((qw(request answer))[ rand 2 ], (qw(push fetch))[ rand 2 ]);
    $proxy->await_catch;
    $crash->($bank);
    return $proxy->release;
}

my %ways = (
    'a client' => sub {
        my $name = (sort keys %scripts)[ rand keys %scripts ];
        kill_client($_[0], $name);
        start_client($_[0], $name);
    },
    'a worker, by SIGTERM' => sub { strike_worker($_[0], sub { kill 'TERM', shift }) },
    'a worker' => \&crash_worker,
    'a postmaster' => \&crash_postmaster,
    'a worker, in an exchange' => sub { crash_in_exchange($_[0], \&crash_worker) },
    'a postmaster, in an exchange' => sub { crash_in_exchange($_[0], \&crash_postmaster) });

sub at_both
{
    my ($query) = @_;
    return sort map { split /\n/, $_->sql($query) } @sites;
}

sub audit
{
    my ($name) = @_;
    kill_client($_, 'teller') for @banks;
    keep_caches(map { $_->node } @sites);
    $_->sql('SELECT close_channels()') for @sites;

    # What the second has yet to send makes more work for the first.
    $_->await_no_rows for @sites[ 0, 1, 0 ];

    my $histories = "SELECT stream, string_agg(n || ':' || amount, ' ' ORDER BY %s) FROM %s GROUP BY 1";
    my @sent = at_both(sprintf $histories, 'n', 'sent');
    my $sound = is_deeply([ at_both(sprintf $histories, 'place', 'got') ], \@sent, "$name: each history is complete and in order");
    $sound &= is(sum(at_both('SELECT sum(balance) FROM account')), 2 * $ACCOUNTS * $BALANCE, '... and the money adds up');
    $sound &= is(sum(at_both('SELECT count(*) FROM broker.dead_letters')), 0, '... and nothing was given up');
    note sum(at_both('SELECT count(*) FROM got')) . ' messages in ' . @sent . ' histories';

    $_->sql('TRUNCATE sent, got; CHECKPOINT') for @sites;
    discard_caches(map { $_->node } @sites);
    start_client($_, 'teller') for @banks;
    return $sound;
}

connect_to($_) for @banks;
my @deck;
for my $kill (1 .. $kills)
{
    @deck = shuffle sort keys %ways unless @deck;
    my ($way, $bank) = (shift @deck, $banks[ rand 2 ]);
    await_traffic();
    note "kill $kill: $way of $bank->{name}";
    $ways{$way}->($bank);
    next if $kill % $KILLS_PER_AUDIT && $kill < $kills;
    audit("after $kill kills") or last;
}

for my $bank (@banks)
{
    kill_client($bank, $_) for keys %scripts;
    $bank->{node}->command_ok(
        [ qw(pg_amcheck --install-missing --schema=broker --heapallindexed --parent-check --rootdescend), $bank->{name} ],
        "amcheck finds the tables and indexes of $bank->{name} sound");

    # Deadlocks are the bank's own, and the rest is what a kill looks like.
    my @surprises = grep { /TRAP:|PANIC:|terminated by signal (?!9)|\] (?!40P01|57P0.|08...)\w{5} ERROR:/ }
      split /\n/, slurp_file($bank->{node}->logfile);
    is(join("\n", @surprises[ 0 .. min($#surprises, 9) ]), '', '... and its log has no other crash or error');
}

done_testing();
