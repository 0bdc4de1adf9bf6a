# A library refuses a database of another version, and an updated extension equals a fresh one.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Shop;
use BrokerTest::Traffic;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

# The server reads the scripts from a copy of the staged directory, to which this test adds versions.
my $staging = $ENV{TEMP_CONFIG} ? slurp_file($ENV{TEMP_CONFIG}) : '';
my ($setting, $stage, $rest) = $staging =~ /^(extension_destdir|extension_control_path) = '([^:']+)([^']*)'/m
  or plan skip_all => 'the server reads extension scripts from its own directory';
my $copy = PostgreSQL::Test::Utils::tempdir() . '/stage';
system_or_bail('cp', '--recursive', '--symbolic-link', $stage, $copy);
my $scripts = (run_command([ 'find', $copy, '-name', 'service_broker.control', '-printf', '%h' ]))[0];

my $node = start_with_fixtures('main', "$setting = '$copy$rest'", 'max_worker_processes = 16',
    'deadlock_timeout = 50ms', "log_line_prefix = '%m [%p] %e '");
my $current = $node->safe_psql('postgres', "SELECT extversion FROM pg_extension WHERE extname = 'service_broker'");

# Everything that the extension's scripts leave, in a form that does not depend on object ids.
sub description_of
{
    my ($database) = @_;
    my ($dump) = run_command([ 'pg_dump', '--binary-upgrade', '--schema-only', $node->connstr($database) ]);
    my @lines = grep { !/^(?:--|\\|$)|binary_upgrade_(?:set|create)|relfrozenxid|^WHERE oid =/ } split /\n/, $dump;
    die "no dump of $database" unless grep { /^CREATE TABLE broker\./ } @lines;
    return join "\n", @lines, $node->safe_psql(
        $database, q{
        SELECT unnest(extconfig)::regclass::text, unnest(extcondition) FROM pg_extension ORDER BY 1;
        TABLE broker.message_types;
        TABLE broker.contracts});
}

sub updated_from
{
    my ($version) = @_;
    my $database = 'from_' . $version =~ s/\W/_/gr;
    $node->safe_psql('postgres', "CREATE DATABASE $database");
    $node->safe_psql($database,
        "CREATE EXTENSION service_broker VERSION '$version'; ALTER EXTENSION service_broker UPDATE");
    return description_of($database);
}

my $fresh = updated_from($current);
my $released = $node->safe_psql('postgres',
    "SELECT version FROM pg_available_extension_versions WHERE name = 'service_broker' AND version <> '$current'");
is(updated_from($_), $fresh, "version $_, once updated, equals a fresh installation") for split /\n/, $released;

# Two earlier versions that lack a view. One's update script forgets the grant.
my $install = slurp_file("$scripts/service_broker--$current.sql");
my ($view) = $install =~ /^(CREATE VIEW broker\.activated_tasks .*?^COMMENT ON VIEW .*?;$)/ms;
append_to_file("$scripts/service_broker--$_.sql", "$install\nDROP VIEW broker.activated_tasks;") for qw(older faulty);
append_to_file("$scripts/service_broker--older--$current.sql", "$view GRANT SELECT ON broker.activated_tasks TO PUBLIC;");
append_to_file("$scripts/service_broker--faulty--$current.sql", $view);
is(updated_from('older'), $fresh, 'a complete update script passes the comparison');
ok(updated_from('faulty') ne $fresh, 'an incomplete one does not');

# A later version stores cursors and bands otherwise, so that this library would skip or repeat messages.
append_to_file(
    "$scripts/service_broker--$_.sql", 'LOCK broker.sb_endpoint, broker.sb_message;
                                        UPDATE broker.sb_endpoint SET cursor = ~cursor;
                                        UPDATE broker.sb_message SET band = ~band;')
  for "$current--newer", "newer--$current";
add_queue($node, 'work', "procedure => 'record'");
add_queue($node, 'inbox', 'enabled => true');
my $session = session($node);
$session->query("SELECT broker.send(broker.begin_dialog('client', 'inbox'), 'before'::text)");
$node->safe_psql('postgres', 'ALTER SYSTEM SET service_broker.enabled = off');
$node->reload;
wait_for($node, 'SHOW service_broker.enabled', 'off');
wait_no_workers($node);
send_to($node, 'work', 20);
$node->safe_psql('postgres', "ALTER EXTENSION service_broker UPDATE TO 'newer'");

my $refusal = qr/55000: database "postgres" has version newer of service_broker, but the library is version $current/;
like($session->error($_), $refusal, "a session that was at work is refused: $_")
  for 'TABLE inbox', "SELECT broker.receive('inbox')", "SELECT broker.begin_dialog('client', 'inbox')",
  "SELECT broker.post('inbox', 'x'::text)", "SELECT broker.create_queue('other')", 'DROP VIEW inbox';

$node->safe_psql('postgres', 'ALTER SYSTEM RESET service_broker.enabled');
$node->stop;
my $log = log_since($node);
$node->start;
wait_until('the log to give the reason', sub { $log->() =~ /LOG: .* has version newer of service_broker/ });
wait_no_workers($node);
unlike($log->(), qr/ERROR|WARNING|FATAL:  (?!the database system)/, 'the workers pause quietly');
is($node->safe_psql('postgres', 'SELECT count(*) FROM handled'), 0, 'and handle nothing');

$session = session($node);
like($session->error('TABLE inbox'), $refusal, 'a new session is refused');
$node->safe_psql('postgres', "ALTER EXTENSION service_broker UPDATE TO '$current'");
is($session->query("SELECT message_body FROM broker.receive('inbox')"), 'before', 'the update lets it go on');
ok(wait_handled($node, 'work', 20), 'and the workers, with no restart');

like(
    ($node->psql('from_older', "DROP EXTENSION service_broker; CREATE EXTENSION service_broker VERSION 'older';
                                SELECT broker.create_queue('q')"))[2],
    qr/has version older .*ALTER EXTENSION service_broker UPDATE/s,
    'an older database is refused too');
$node->safe_psql('from_older', 'DROP EXTENSION service_broker CASCADE');

# Updates under load, to a version that is ahead of the library and back. Clients try again after an error.
{
    my $shop = BrokerTest::Shop->new($node, 'shop', start_node('depot'));
    my $traffic = BrokerTest::Traffic->new($shop, scaled(0, 0, 0.2));
    $log = log_since($node);
    my @clients = map {
        my $script = "SELECT unnest('{CALL $_, SELECT pg_sleep(0.01)}'::text[]) FROM generate_series(1, 100000) \\gexec";
        append_to_file("$copy/$_", $script) unless -e "$copy/$_";
        IPC::Run::start([ 'psql', '-X', '--file', "$copy/$_", $node->connstr('shop') . ' application_name=load' ],
            '>&', '/dev/null');
    } qw{produce(20) produce(20) consume() consume()};

    my $update = sub {
        my ($version) = @_;
        my $error;
        wait_until('an update that meets no deadlock',
            sub { ($error = $shop->error("ALTER EXTENSION service_broker UPDATE TO '$version'")) !~ /40P01/ });
        die $error if $error;
    };
    for (1 .. scaled(3, 100))
    {
        $traffic->await_progress;
        my $since = log_since($node);
        $update->('newer');
        wait_until('a refusal', sub { $since->() =~ /55000 ERROR: .* has version newer/ });
        $update->($current);
    }
    $traffic->await_progress;
    for my $client (@clients)
    {
        $client->signal('KILL');
        $client->finish;
    }
    $shop->await("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'load'", 0);

    $traffic->adds_up('updates under load');
    is(join("\n", grep { /\] (?!40P01|55000 .* has version newer)\w{5} ERROR:|PANIC|by signal/ } split /\n/, $log->()),
        '', 'no client or worker meets another error');
    is(soundness($node, 'shop'), '', 'the tables are sound');
}

done_testing();
