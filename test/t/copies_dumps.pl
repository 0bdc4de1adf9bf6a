# Dumps in every form, and templates: each copy has everything, and is paused until it is enabled.
# Not repeated with a tiny ready set.
use strict;
use warnings FATAL => 'all';
use BrokerTest;
use BrokerTest::Activation;
use BrokerTest::Poison;
use BrokerTest::Shop;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node('source');

# So that the target does not catch up with the source's transaction ids.
$source->safe_psql('postgres', 'DO $$ BEGIN FOR i IN 1..20000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$');
my $shop = open_shop($source, 'shop', start_node('depot'));
my $target = start_node('target', 'max_worker_processes = 16');
$target->safe_psql('postgres', 'DROP EXTENSION service_broker; DROP SCHEMA broker');
my $files = PostgreSQL::Test::Utils::tempdir();

sub quietly
{
    my @command = @_;
    my $succeeded = IPC::Run::run(\@command, '>', \my $output, '2>', \my $errors);
    return ok($succeeded && $errors eq '', "$command[0] $command[1] has nothing to report") || diag $errors;
}

sub restore
{
    my ($database, $file, @options) = @_;
    $target->safe_psql('postgres', "CREATE DATABASE $database") unless $options[0] eq '--clean';
    quietly($file =~ /\.sql$/ ? ('psql', @options, '-X', '--file') : ('pg_restore', @options),
        "$files/$file", '--dbname', $target->connstr($database));
    return $shop->at($target, $database);
}

my %copies;
$source->safe_psql('postgres', 'CREATE ROLE archivist LOGIN IN ROLE pg_read_all_data');
quietly('pg_dumpall', '--file', "$files/all.sql", '--dbname', $source->connstr('postgres'));
quietly('pg_dump', @$_, $source->connstr('shop'))
  for [ '--format=plain', '--file', "$files/plain.sql" ],
  [ '--inserts', '--file', "$files/inserts.sql" ],
  [ '--schema=public|broker|"Back Office"', '--extension=service_broker', '--file', "$files/schemas.sql" ],
  [ '--schema-only', '--file', "$files/schema.sql" ],
  [ '--username=archivist', '--format=custom', '--file', "$files/custom" ],
  [ '--jobs=3', '--format=directory', '--file', "$files/directory" ];

# As for any cluster, the role that restores exists already.
my $superuser = $source->safe_psql('postgres', 'SELECT quote_ident(current_user)');
append_to_file("$files/cluster.sql", slurp_file("$files/all.sql") =~ s/^CREATE ROLE \Q$superuser\E;$//mr);
quietly('psql', '--quiet', '-X', '--file', "$files/cluster.sql", $target->connstr('postgres'));
$copies{pg_dumpall} = $shop->at($target, 'shop');
$copies{'a plain dump'} = restore('plain', 'plain.sql', '--quiet');
$copies{'a dump of INSERTs'} = restore('inserts', 'inserts.sql', '--quiet');
append_to_file("$files/named.sql", "DROP SCHEMA public;\n" . slurp_file("$files/schemas.sql"));
$copies{'a dump of named schemas'} = restore('named', 'named.sql', '--quiet');
$copies{'a parallel restore'} = restore('parallel', 'directory', '--jobs=4');
$copies{'a restore in one transaction'} = restore('single', 'custom', '--single-transaction');
$copies{'a restore without owners'} = restore('ownerless', 'custom', '--no-owner');

# Over a database that is at work, and has numbers in shared memory. It would tell its peers of the drops.
my $cleaned = restore('cleaned', 'custom', '--format=custom');
$cleaned->sql('SELECT broker.enable(new_identity => true)');
$cleaned->goes_its_own_way('a custom dump');
$cleaned->sql("SELECT broker.drop_service('added'), broker.drop_queue('added'), broker.drop_route('shop_depot')");
$copies{'a restore with --clean'} = restore('cleaned', 'custom', '--clean');

# The worst that a parallel restore can do: the monitor meets timers before their queues and endpoints.
{
    my @list = split /\n/, (run_command([ 'pg_restore', '--list', "$files/custom" ]))[0];
    my $early = qr/TABLE DATA broker sb_(?:alarm|message|remote|frame) /;
    append_to_file("$files/early", join "\n", grep { /$early/ } @list);
    append_to_file("$files/late", join "\n", grep { !/$early/ } @list);
    restore('staged', 'custom', '--section=pre-data');
    my @restore = ('--dbname', $target->connstr('staged'), "$files/custom");
    quietly('pg_restore', '--use-list', "$files/early", @restore);
    worker_pid($target, 'monitor');
    wait_no_workers($target);
    quietly('pg_restore', '--use-list', "$files/late", '--section=data', '--section=post-data', @restore);
    $copies{'a restore that loads the queues last'} = $shop->at($target, 'staged');
}

quietly('pg_dump', '--format=custom', '--file', "$files/second", $target->connstr('plain'));
$copies{'a copy of a copy'} = restore('second', 'second', '--format=custom');

for my $copy (values %copies)
{
    my $name = $copy->name;
    wait_until("a warning about $name", sub { slurp_file($target->logfile) =~ /WARNING: .* paused in database "$name"/ });
}
wait_no_workers($target);
unlike(slurp_file($target->logfile), qr/ERROR: (?!.*too early)/, 'no worker fails');
$copies{$_}->has_everything($_) for sort keys %copies;

cmp_ok(
    $target->safe_psql('postgres', 'SELECT pg_current_xact_id()'), '<',
    $shop->sql('SELECT min(xmin::text::bigint) FROM broker.sb_message'), "the messages come from the target's future");
isnt($copies{'a parallel restore'}->sql("SELECT ${_}::oid"), $shop->sql("SELECT ${_}::oid"), "and $_ has another id there")
  for "'inbox'::regclass", "'shop_clerk'::regrole";

my $heir = delete $copies{'a copy of a copy'};
{
    my $session = $heir->open_session;
    like($session->error('SELECT count(*) FROM inbox'), qr/WARNING: .* which is a copy.*broker\.enable\(\)/s, 'a copy warns');
    is($session->error("TABLE inbox"), '', 'once in a session');
    is($session->query("BEGIN; SELECT broker.post('orders', 'x'::text)"), 't', 'it can send');
    is($session->query(q{SELECT message_body FROM broker.receive('"Back Office".orders'); ROLLBACK}), '"urgent"', 'and receive');
    like($session->error('SET ROLE shop_clerk; SELECT broker.enable(); RESET ROLE'), qr/42501/, 'only a superuser enables it');
    like($session->error('SELECT broker.enable(NULL)'), qr/22004/, 'and must say how');
    $session->query('BEGIN; SELECT broker.enable(new_identity => true); ROLLBACK');
    $heir->has_everything('a copy whose enabling was rolled back');
}

for my $what (@{ scaled([ 'a restore that loads the queues last', 'a plain dump' ], [ sort keys %copies ]) })
{
    $copies{$what}->sql('SELECT broker.enable(new_identity => true)');
    $copies{$what}->goes_its_own_way($what);
}

# The template's reader is in the middle of a message.
{
    my $template = $copies{'a plain dump'};
    $template->sql("CREATE PROCEDURE stuck(m broker.message) LANGUAGE sql AS 'SELECT pg_sleep(3600)';
                    SELECT broker.alter_queue('added', procedure => 'stuck'), broker.post('added', 'x'::text)");
    wait_for($target, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", 1);
    $target->safe_psql('postgres', 'CREATE DATABASE busy_clone TEMPLATE plain');
    my $clone = $shop->at($target, 'busy_clone');
    is($clone->sql('SELECT message_body FROM added'), 'x', 'a reader holds up no clone');
    $clone->sql('SELECT broker.enable(new_identity => true)');
    ok($clone->await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", 2), 'both go on, with no restart');
}

$source->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE shop; ALTER DATABASE shop ALLOW_CONNECTIONS false');
allow_workers($source);
$source->restart;
my $clone = $shop->at($source, 'clone');
wait_until('a warning about the clone', sub { slurp_file($source->logfile) =~ /WARNING: .* paused in database "clone"/ });
wait_no_workers($source);
$clone->has_everything('a clone of a template');
isnt($clone->instance, $shop->{instance}, 'it cannot pass for the original');
$clone->sql('SELECT broker.enable(new_identity => true)');
$clone->goes_its_own_way('a clone');

{
    my $sender = $heir->open_session;
    $sender->query("BEGIN; SELECT broker.post('orders', 'x'::text)");
    $heir->sql('SELECT broker.enable()');
    $sender->query('ROLLBACK');
    $heir->goes_on('a copy that was enabled beside an open transaction');
    like($heir->error('TABLE inbox; SELECT broker.enable()'), qr/^[^\n]*NOTICE: .* not a paused copy/, 'and warns no more');
    like($heir->error('SELECT broker.enable(true)'), qr/55000: cannot give a running broker/, 'it keeps its identity');
}

subtest 'a pause, a shared group and retained messages' => sub {
    create_database_with_fixtures($source, 'rest');
    add_queue($source, 'inbox', "max_attempts => 1, max_backoff => '1 day', retention => true", 'rest');
    my $original = session($source, 'rest');
    my ($failing, $first, $second) = map { scalar converse($original, 'inbox', $_) } 'bad,behind', 'read,a', 'b';
    park($original, 'inbox', "SELECT '$failing'::uuid");
    $original->query("SELECT broker.move_conversation(h, md5('group')::uuid) FROM unnest('{$first, $second}'::uuid[]) h;
                      SELECT broker.receive('inbox', conversation => '$first')");
    quietly('pg_dump', '--format=custom', '--file', "$files/rest", $source->connstr('rest'));
    my $copy = restore('rest', 'rest', '--jobs=4')->open_session;
    $copy->query('SELECT broker.enable()');

    my $sides = 'SELECT * FROM broker.conversation_endpoints ORDER BY conversation_handle';
    is($copy->query($sides), $original->query($sides), 'each side has its group, attempts and next attempt');
    is( $copy->query("SELECT string_agg(message_body || ':' || status, ' ' ORDER BY message_body) FROM inbox"),
        'a:ready b:ready bad:backing_off behind:backing_off read:received', 'and each message its status');
    my $receive = "SELECT string_agg(message_body, ' ' ORDER BY message_body) FROM broker.receive('inbox', top => NULL)";
    is($copy->query($receive), 'a b', 'the group is received as one');
    is($copy->query($receive), '', 'and the pause holds');
    $_->quit for $original, $copy;
};

my $empty = restore('empty', 'schema.sql', '--quiet');
like($empty->error('TABLE inbox'), qr/42809.*create_queue/s, 'a schema-only dump has views but no queues');
is( $empty->error(
        q{SELECT broker.create_service('s', broker.create_queue('"Back Office".orders')), broker.post('s', 'x'::text);
          SET ROLE shop_clerk;
          SELECT 1 / count(*) FROM broker.receive('"Back Office".orders')}),
    '',
    'create_queue adopts one with its grants, and the database is no copy');

done_testing();
