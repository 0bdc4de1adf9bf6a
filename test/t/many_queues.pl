# With more queues than shared memory has states for, they take turns, and no message is overlooked.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use Test::More;

my $queues = 20;
my $node = start_node('main', 'service_broker.max_queues = 16');
$node->safe_psql('postgres', "SELECT broker.create_service('s' || n, broker.create_queue('q' || n)) FROM generate_series(1, $queues) AS n");

# Each session keeps to one queue for a while, so its state may be evicted between two of the session's calls.
seed();
my @sessions = map { session($node) } 1 .. 4;
my @queue_of = (1) x @sessions;
my (%waiting, @wrong);
for my $step (1 .. scaled(3000, 100_000))
{
    my $who = int rand @sessions;
    $queue_of[$who] = 1 + int rand $queues if rand() < 0.5;
    my $queue = $queue_of[$who];
    if (rand() < 0.5)
    {
        $sessions[$who]->query("SELECT broker.post('s$queue', $step)");
        push @{ $waiting{$queue} }, $step;
        next;
    }
    my $expected = join ' ', @{ delete $waiting{$queue} // [] };
    my $received = $sessions[$who]->query("SELECT string_agg(message_body, ' ') FROM broker.receive('q$queue', NULL)");
    push @wrong, "step $step: '$received', not '$expected'" if $received ne $expected;
}
is_deeply(\@wrong, [], 'every receive gets what was posted since the last');

done_testing();
