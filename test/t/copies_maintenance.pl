# Tables are rewritten, indexes rebuilt, and processes cancelled and terminated, all under traffic.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Shop;
use BrokerTest::Traffic;
use PostgreSQL::Test::Utils;
use Test::More;

seed();

# A command that waits for one table queues others behind it. Only the deadlock check lets them go ahead.
my $node = start_node('main', 'max_worker_processes = 12', 'deadlock_timeout = 10ms');
my $shop = BrokerTest::Shop->new($node, 'shop', start_node('depot'));
my $traffic = BrokerTest::Traffic->new($shop, scaled(0, 0, 1));
my $admin = $shop->open_session;

sub start_client
{
    my ($procedure) = @_;
    my $session = $shop->open_session;
    $session->send("CALL $procedure()");
    return { procedure => $procedure, session => $session };
}

# A cancel is lost on a backend that has not begun its statement.
sub stop_client
{
    my ($client, $how) = @_;
    my $pid = $client->{session}->pid;
    $shop->await("SELECT state = 'active' FROM pg_stat_activity WHERE pid = $pid");
    $admin->query("SELECT pg_${how}_backend($pid)");
    my (undef, $messages) = $client->{session}->outcome;
    $client->{session}->kill;
    return $messages =~ /(?:ERROR:  57014|FATAL:  57P01): / ? () : $messages;
}

my @clients = map { start_client($_) } qw(produce produce consume consume);
my @tables = split /\n/,
  $admin->query("SELECT relname FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'r'");
for (1 .. scaled(1, 20))
{
    for my $command ('VACUUM FULL broker.%s', 'CLUSTER broker.%1$s USING %1$s_pkey', 'REINDEX TABLE broker.%s',
        'REINDEX TABLE CONCURRENTLY broker.%s', 'VACUUM (FREEZE) broker.%s')
    {
        $traffic->await_progress;
        is(join('', map { $admin->error(sprintf $command, $_) } @tables), '', sprintf $command, '*');
    }
}

my @surprises;
for (1 .. scaled(24, 1000, 12))
{
    my $how = rand() < 0.5 ? 'cancel' : 'terminate';
    my $victim = int rand @clients + 2;
    if ($victim < @clients)
    {
        push @surprises, stop_client($clients[$victim], $how);
        $clients[$victim] = start_client($clients[$victim]{procedure});
    }
    else
    {
        $admin->error("SELECT pg_${how}_backend(pid) FROM (SELECT pid FROM pg_stat_activity
                       WHERE datname = 'shop' AND backend_type LIKE 'service\\_broker %' ORDER BY random() LIMIT 1) w");
    }
    $traffic->await_progress;
}
push @surprises, stop_client($_, 'cancel') for @clients;
is_deeply(\@surprises, [], 'clients see no other error');
$traffic->adds_up('after all that');
unlike(slurp_file($node->logfile), qr/ERROR:  (?!canceling |too early)|PANIC|WARNING|by signal/, 'nor do workers');

halt_workers($node);
$shop->leave_work;
$admin->query('VACUUM FULL');
$shop->has_everything('a rewritten database');
$traffic->cancel_timers;
allow_workers($node);
$node->reload;
$shop->goes_on('it');

done_testing();
