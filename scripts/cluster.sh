# shellcheck shell=bash
# A throw-away cluster that runs the extension from a staging directory.
#
# Everything lives under $work, a fresh temporary directory: the staged extension, the data, the Unix
# socket. Nothing has a fixed path or port, so any number of runs can share a machine. However the
# script exits, every server under $work is stopped and $work is removed.
# Source this from the top of the checkout.

source scripts/packages.sh

# Neither the calling make nor the caller's own server may steer this run.
unset MAKEFLAGS MAKELEVEL MFLAGS
for variable in $(compgen -e PG); do
    [[ $variable == PG_* ]] || unset "$variable"
done

work=$(mktemp -d -t broker.XXXXXX)
chmod 755 "$work"
links=()
mounts=()
sanitizers=()

# The server refuses to run as root.
server_user=$(id -un)
as_server=(env --chdir="$work" HOME="$work")

clean_up() {
    local pid_file
    # A signal to the process group comes twice, as make passes it on.
    trap : INT TERM HUP
    wait || true
    while read -r pid_file; do
        "${as_server[@]}" pg_ctl stop --silent --mode=immediate --pgdata="${pid_file%/*}" 2> /dev/null || true
    done < <(find "$work" -name postmaster.pid)
    ((${#mounts[@]} == 0)) || umount --lazy "${mounts[@]}"
    rm -rf "$work" "${links[@]}"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

hand_to_server() {
    chown -R "$server_user" "$work"
}

# Before 18, only Debian's servers can look for an extension outside their own directories. Any other
# gets links to the staged files for the length of the run, so runs that share it take turns.
link_into_server() {
    local stage=$1 directory=$2 lock file
    exec {lock}< "$directory"
    flock --nonblock "$lock" || { echo "Waiting for another run that uses $PG_CONFIG" && flock "$lock"; }
    while read -r file; do
        [[ -L $file || ! -e $file ]] || die "$file is in the way: run 'make uninstall', or use 'make installcheck'."
        links+=("$file")
        ln -sf "$stage$file" "$file"
    done < <(find "$stage" -type f -printf '/%P\n')
}

# set_server_environment ENV_ARGUMENT...: for the servers that pg_ctl starts from now on, and not for their clients.
set_server_environment() {
    local directory
    directory=$(mktemp -d "$work/bin.XXXXXX")
    printf '#!/usr/bin/env bash\nexec env %s"$@"\n' "$(printf '%q ' "$@" "$(command -v pg_ctl)")" > "$directory/pg_ctl"
    chmod -R 755 "$directory"
    PATH=$directory:$PATH
}

# The server is not built with them, so their runtime must come first. It frees nothing at exit, and it measures
# its stack by the addresses of locals. Reports go to files, as a worker that dies need not fail a test.
preload_sanitizers() {
    local reporting=abort_on_error=1:log_path=$work/sanitizer
    sanitizers=(LD_PRELOAD="$(g++ -print-file-name=libasan.so)" UBSAN_OPTIONS="$reporting:print_stacktrace=1"
        ASAN_OPTIONS="$reporting:detect_leaks=0:detect_stack_use_after_return=0")
    set_server_environment "${sanitizers[@]}"
}

stage_extension() {
    stage_from .
}

# stage_from DIRECTORY [MAKE_ARGUMENT...]: builds the extension there, installs it under $work/stage, and uses that.
stage_from() {
    echo "Building for $("$PG_CONFIG" --version)"
    make --silent --jobs="$(nproc)" install PG_CONFIG="$PG_CONFIG" DESTDIR="$work/stage" --directory="$1" "${@:2}"
    use_stage
}

# Writes to $work/extension.conf the settings that make a server find the extension under $work/stage.
use_stage() {
    local stage=$work/stage sharedir settings
    PATH=$("$PG_CONFIG" --bindir):$PATH
    if ((EUID == 0)); then
        server_user=$(id -un postgres 2> /dev/null || echo nobody)
        as_server+=(setpriv --reuid="$server_user" --regid="$(id -g "$server_user")" --init-groups)
    fi
    sharedir=$("$PG_CONFIG" --sharedir)
    settings=$(postgres --describe-config | cut -f1)
    echo "dynamic_library_path = '$stage$("$PG_CONFIG" --pkglibdir):\$libdir'" > "$work/extension.conf"
    if [[ $settings == *extension_control_path* ]]; then
        echo "extension_control_path = '$stage$sharedir:\$system'" >> "$work/extension.conf"
    elif grep -q extension_destdir "$sharedir/postgresql.conf.sample"; then
        echo "extension_destdir = '$stage'" >> "$work/extension.conf"
    else
        link_into_server "$stage" "$sharedir/extension"
    fi
    echo "${SETTING:-}" >> "$work/extension.conf"
    [[ -z ${SANITIZE:-} ]] || preload_sanitizers
    hand_to_server
}

# start_cluster [SETTING...]: a new cluster with the library preloaded, which libpq's variables then name.
# A second one needs another port, and a name in CLUSTER.
start_cluster() {
    export PGDATA=$work/${CLUSTER:-data} PGHOST=$work PGUSER=postgres PGDATABASE=postgres
    "${as_server[@]}" initdb --username=postgres --auth=trust \
        --encoding=UTF8 --locale=C --no-sync > /dev/null
    printf '%s\n' "include '$work/extension.conf'" "shared_preload_libraries = 'service_broker'" \
        "listen_addresses = ''" "unix_socket_directories = '$work'" "unix_socket_permissions = 0700" \
        "fsync = off" "$@" >> "$PGDATA/postgresql.conf"
    "${as_server[@]}" pg_ctl start --silent --log="$work/server.log" ||
        die "The server did not start: $(tail -n 20 "$work/server.log")"
}

stop_cluster() {
    "${as_server[@]}" pg_ctl stop --silent --mode=fast
    rm -rf "$PGDATA"
}

# Prints a page's sql blocks. Other lines are blanked, so that an error's line number is the page's.
sql_of_page() {
    awk '/^ *```/ { inside = /^ *```sql *$/; print ""; next } { print inside ? $0 : "" }' "$1"
}
