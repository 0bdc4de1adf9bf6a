# Helpers shared by the TAP tests. A node is a PostgreSQL::Test::Cluster, and queries go to its
# database "postgres" unless a helper is given another.
package BrokerTest;

use strict;
use warnings FATAL => 'all';

use BrokerTest::Session;
use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(start_node session try_psql wait_until wait_for crash_backend scaled keep_caches discard_caches
  seed pick unfinished);

# start_node(NAME, SETTING...): a running node with the library preloaded and the extension created.
# It restarts after a crash, and can be backed up and streamed from.
sub start_node
{
    my ($name, @settings) = @_;
    my $node = PostgreSQL::Test::Cluster->new($name);
    $node->init(allows_streaming => 1, extra => [ '--encoding=UTF8', '--locale=C' ]);
    $node->append_conf(
        'postgresql.conf',
        join "\n",
        "shared_preload_libraries = 'service_broker'",
        'restart_after_crash = on',
        'log_statement = none',
        'shared_buffers = 32MB',
        'max_connections = 100',
        'wal_log_hints = off',
        @settings);
    $node->start;
    $node->safe_psql('postgres', 'CREATE EXTENSION service_broker');
    $node->safe_psql('postgres', 'GRANT SET ON PARAMETER debug_discard_caches TO PUBLIC') if $ENV{DISCARD_CACHES};
    return $node;
}

# session(NODE [, DATABASE]): a psql that stays connected. See BrokerTest::Session.
sub session
{
    my ($node, $database) = @_;
    return BrokerTest::Session->new($node->connstr($database // 'postgres'));
}

# try_psql(NODE, QUERY [, DATABASE]): (status, output, errors), from a server that may be down.
sub try_psql
{
    my ($node, $query, $database) = @_;
    my @outcome = eval { $node->psql($database // 'postgres', $query) };

    # A psql that is turned away may be gone before it has been handed the query.
    croak $@ if $@ && $@ !~ /Broken pipe/;
    return $@ ? (2, '', $@) : @outcome;
}

# wait_until(WHAT, CODE): polls until CODE returns true. Dies after PG_TEST_TIMEOUT_DEFAULT seconds.
sub wait_until
{
    my ($what, $condition) = @_;
    my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

    # A session discards its caches until it has read its options, so eager polls would starve the workers.
    my $long_pause = scaled(0.1, 0.1, 0.7);
    for (my $pause = 0.005; !$condition->(); $pause *= $pause < $long_pause ? 1.5 : 1)
    {
        croak "timed out waiting for $what" if time > $deadline;
        sleep $pause;
    }
    return 1;
}

# wait_for(NODE, QUERY [, EXPECTED [, DATABASE]]): polls until QUERY prints EXPECTED, by default "t".
# It tries again while the server is down or restarting, and dies at once if the query is in error.
sub wait_for
{
    my ($node, $query, $expected, $database) = @_;
    $expected //= 't';
    my ($output, $errors);
    my $matches = sub {
        (my $status, $output, $errors) = try_psql($node, $query, $database);
        die "query failed\n" if $errors =~ /\bERROR: /;
        return $status == 0 && $output eq $expected;
    };
    eval { wait_until("\"$expected\"", $matches) }
      or croak "$@query: $query\nlast output: $output\nlast errors: $errors";
    return 1;
}

# crash_backend(NODE, PID): kills one of the node's processes with SIGKILL, which resets them all, and
# returns when crash recovery is over.
sub crash_backend
{
    my ($node, $pid) = @_;
    croak "not a process id: \"$pid\"" unless $pid =~ /^[1-9]\d*$/;
    my $offset = -s $node->logfile;
    kill 'KILL', $pid or croak "could not kill $pid: $!";
    wait_until('crash recovery', sub { slurp_file($node->logfile, $offset) =~ /reinitializing/ });
    return wait_for($node, 'SELECT true');
}

# scaled(USUAL, FULL [, SLOW]): FULL under `make soak`, and SLOW where the workers discard their caches.
sub scaled
{
    my ($usual, $full, $slow) = @_;
    return $ENV{SOAK} ? $full : $ENV{DISCARD_CACHES} ? $slow // $usual : $usual;
}

# keep_caches(NODE...): spares the workers under DISCARD_CACHES, for a part that needs bulk or speed.
sub keep_caches { return _set_discarding(0, @_) }

# discard_caches(NODE...): undoes that.
sub discard_caches { return _set_discarding(1, @_) }

sub _set_discarding
{
    my ($level, @nodes) = @_;
    return unless $ENV{DISCARD_CACHES};
    for my $node (@nodes)
    {
        $node->append_conf('postgresql.conf', "debug_discard_caches = $level");
        $node->reload;
    }
    return;
}

# seed(): seeds rand() from SEED, or at random, then prints and returns the seed.
sub seed
{
    my $seed = $ENV{SEED} || 1 + int rand 1_000_000;
    srand $seed;
    diag "SEED=$seed";
    return $seed;
}

# pick(CHOICE...): one of them, at random.
sub pick { return $_[ rand @_ ] }

# unfinished(SQL...): BEGIN and these steps, some in a savepoint that is released or rolled back.
sub unfinished
{
    return join ' ', 'BEGIN;', map { pick($_, $_, "SAVEPOINT s; $_ RELEASE s;", "SAVEPOINT s; $_ ROLLBACK TO s;") } @_;
}

1;
