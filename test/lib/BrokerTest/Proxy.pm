# A TCP proxy in front of a node, in a process of its own, which does to connections what networks do.
# It recognizes the broker's packets, so a test can stop a request or an answer on its way.
package BrokerTest::Proxy;

use strict;
use warnings FATAL => 'all';

use BrokerTest;
use IO::Select;
use IO::Socket::INET;
use IO::Socket::UNIX;
use List::Util qw(sum);
use POSIX ();
use Time::HiRes qw(time);

my @KINDS = qw(hello push restart fetch);
my $REQUEST = qr/sb_exchange\(\$1\)\0.{6}B.{4}\0\0\0\x01\0\x01\0\x01.{4}\x01(.)/s;
my $END_OF_REQUEST = qr/S\0\0\0\x04(?:X\0\0\0\x04)?\z/;
my $END_OF_ANSWER = qr/Z\0\0\0\x05I\z/;
my $NO_BATCH = qr/D.{4}\0\x01.{4}\x01\x04.{81}\0{16}/s;

sub new
{
    my ($class, $node) = @_;
    my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 64) or die "listen: $!";
    my ($control, $orders) = IO::Socket->socketpair(AF_UNIX, SOCK_STREAM, 0) or die "socketpair: $!";
    my $pid = fork // die "fork: $!";
    if ($pid == 0)
    {
        close $control;
        eval { _serve($listener, $orders, $node->host . '/.s.PGSQL.' . $node->port); 1 } or warn $@;
        POSIX::_exit(0);
    }
    return bless { port => $listener->sockport, control => $control, pid => $pid, owner => $$ }, $class;
}

sub DESTROY
{
    my ($self) = @_;
    return if $$ != $self->{owner};
    local $?;
    kill 'KILL', $self->{pid};
    waitpid $self->{pid}, 0;
    return;
}

sub port { return $_[0]{port} }

# cut(): closes every connection. A request that is caught stays on its way, as in a router's buffer.
sub cut { return $_[0]->_order('cut') }

# stall(BOOL): passes nothing on, and closes nothing.
sub stall { return $_[0]->_order("stall $_[1]") }

# delay(SECONDS): in each direction.
sub delay { return $_[0]->_order("delay $_[1]") }

# trap('request' | 'answer', KIND): catches the next one. Of the answers to a fetch only a batch counts.
sub trap { return $_[0]->_order("trap $_[1] $_[2]") }

# await_catch(): waits until the trap has sprung. On a slow machine the client may have given up since.
sub await_catch
{
    my ($self) = @_;
    return wait_until('the proxy to catch a packet', sub { !$self->_order('armed') });
}

# release(): lets what was caught go on. For a request whose client is gone, waits until it has been answered.
# Returns whether there was such a request, and it was whole.
sub release
{
    my ($self) = @_;
    my $runs_late = $self->_order('release');
    wait_until('the late answer', sub { $self->_order('state') ne 'late' });
    return $runs_late;
}

# forge(BYTES): releases a caught answer with this in place of its packet.
sub forge { return $_[0]->_order('forge ' . unpack 'H*', $_[1]) }

# flood(MEGABYTES): releases a caught answer with a packet of that size in place of its own.
sub flood { return $_[0]->_order("flood $_[1]") }

# packet(): the packet of the caught answer.
sub packet { return pack 'H*', $_[0]->_order('packet') }

sub _order
{
    my ($self, $order) = @_;
    $self->{control}->print("$order\n");
    chomp(my $reply = $self->{control}->getline);
    return $reply;
}

# The rest runs in the proxy's process. A pipe is one direction of a connection.
my (@pipes, @trap, $caught);
my ($stalled, $delay) = (0, 0);

sub _close
{
    my ($pipe) = @_;
    my $is_late = $caught && $caught->{upward} && ($pipe == $caught || $pipe == $caught->{back});
    if ($is_late && $caught->{held})
    {
        close $caught->{from};
        $caught->{orphaned} = 1;
        return;
    }
    undef $caught if $caught && ($pipe == $caught || $pipe->{back} == $caught);
    close $_ for @$pipe{qw(from to)};
    @pipes = grep { $_ != $pipe && $_ != $pipe->{back} } @pipes;
    return;
}

sub _content { return join '', map { $_->[1] } @{ $_[0]{chunks} } }

sub _watch
{
    my ($pipe, $bytes) = @_;
    if ($pipe->{upward})
    {
        return unless $bytes =~ $REQUEST;
        $pipe->{back}{kind} = $KINDS[ ord $1 ];
        return unless "@trap" eq "request $pipe->{back}{kind}";
        ($pipe->{held}, $caught, @trap) = (1, $pipe);
        return;
    }
    return _close($pipe) if $pipe->{back}{orphaned} && $bytes =~ $END_OF_ANSWER;

    $pipe->{held} = 1 if "@trap" eq 'answer ' . ($pipe->{kind} // '') && $bytes =~ /\A1\0\0\0\x04/;
    return unless $pipe->{held} && (my $answer = _content($pipe)) =~ $END_OF_ANSWER;
    if ($pipe->{kind} eq 'fetch' && $answer =~ $NO_BATCH) { $pipe->{held} = 0 }
    else { ($caught, @trap) = ($pipe) }
    return;
}

# Splits an answer into what comes before its row, the packet, and what comes after.
sub _dissect
{
    my $rest = _content($caught);
    my $before = '';
    $before .= substr $rest, 0, 1 + unpack('x N', $rest), '' until $rest =~ /\AD/;
    my $row = substr $rest, 0, 1 + unpack('x N', $rest), '';
    return ($before, substr($row, 11), $rest);
}

sub _release
{
    return unless $caught;
    $caught->{held} = 0;
    undef $caught unless $caught->{orphaned};

    # A long request may have lost its client half way, and the server would wait for the rest for ever.
    _close($caught) if $caught && _content($caught) !~ $END_OF_REQUEST;
    return;
}

sub _release_with_packet
{
    my @pieces = @_;
    my ($before, undef, $after) = _dissect();
    my $size = sum map { length } @pieces;
    $caught->{chunks} = [ map { [ 0, $_ ] } $before . pack('a N n N', 'D', 10 + $size, 1, $size), grep { length } @pieces, $after ];
    _release();
    return '';
}

my %ORDERS = (
    cut => sub { _close($_) for grep { $_->{upward} } @{ [@pipes] }; '' },
    stall => sub { $stalled = $_[0] },
    delay => sub { $delay = $_[0] },
    trap => sub { @trap = @_; '' },
    armed => sub { scalar @trap },
    state => sub { !$caught ? 'clear' : $caught->{held} ? 'caught' : 'late' },
    release => sub { _release(); $caught ? 1 : 0 },
    packet => sub { unpack 'H*', (_dissect())[1] },
    forge => sub { _release_with_packet(pack 'H*', $_[0] // '') },
    flood => sub { _release_with_packet(('x' x 2**20) x $_[0]) });

sub _accept
{
    my ($listener, $path) = @_;
    my $client = $listener->accept or return;
    my $server = IO::Socket::UNIX->new(Peer => $path) or return;
    $client->setsockopt(Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1);
    $_->blocking(0) for $client, $server;
    my $up = { from => $client, to => $server, upward => 1, chunks => [] };
    $up->{back} = { from => $server, to => $client, back => $up, chunks => [] };
    push @pipes, $up, $up->{back};
    return;
}

sub _read
{
    my ($pipe) = @_;
    my $count = sysread $pipe->{from}, my $bytes, 1 << 18;
    return if !defined $count && $!{EAGAIN};
    return $pipe->{upward} ? _close($pipe) : ($pipe->{ended} = 1) unless $count;
    push @{ $pipe->{chunks} }, [ time + $delay, $bytes ];
    return _watch($pipe, $bytes);
}

# Returns whether something is left that may go.
sub _write
{
    my ($pipe) = @_;
    return 0 if $stalled || $pipe->{held};
    my $chunks = $pipe->{chunks};
    @$chunks = () unless $pipe->{to}->opened;
    while (@$chunks && $chunks->[0][0] <= time)
    {
        my $count = syswrite $pipe->{to}, $chunks->[0][1];
        @$chunks = () if !defined $count && !$!{EAGAIN};
        last unless $count;
        substr $chunks->[0][1], 0, $count, '';
        shift @$chunks if $chunks->[0][1] eq '';
    }
    _close($pipe) if $pipe->{ended} && !@$chunks;
    return scalar @$chunks;
}

sub _serve
{
    my ($listener, $orders, $path) = @_;
    local $SIG{PIPE} = 'IGNORE';
    while (1)
    {
        my $waiting = grep { _write($_) } @{ [@pipes] };
        my @open = grep { $_->{from}->opened && !$_->{ended} } @pipes;
        my $sockets = IO::Select->new($listener, $orders, map { $_->{from} } @open);
        my %ready = map { $_ => 1 } $sockets->can_read($waiting ? 0.001 : undef);

        $ready{ $_->{from} } && $_->{from}->opened && _read($_) for @open;
        _accept($listener, $path) if $ready{$listener};
        next unless $ready{$orders};
        my ($order, @arguments) = split ' ', $orders->getline // return;
        $orders->print($ORDERS{$order}->(@arguments) . "\n");
    }
}

1;
