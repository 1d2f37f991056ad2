# shellcheck shell=bash
# Shared by the scripts that build slow things: progress lines and a cache keyed by inputs.

HEDGE_CACHE=${HEDGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hedge}

# These scripts read what other programs print.
export LC_ALL=C

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# cache_key TEXT FILE...: a short digest of TEXT and the files' contents.
cache_key() {
    local text=$1
    shift
    { printf '%s\n' "$text"; cat -- "$@"; } | sha256sum | cut -c1-16
}

# cached NAME KEY FUNCTION: prints the directory that FUNCTION filled for KEY, running it on a miss.
# FUNCTION gets an empty directory. Its output goes to a log, whose end is shown if it fails.
cached() {
    local name=$1 key=$2 build=$3
    local entry=$HEDGE_CACHE/$name-$key log=$HEDGE_CACHE/$name.log
    mkdir -p "$HEDGE_CACHE"
    (
        flock 9
        if [ -d "$entry" ]; then
            touch "$entry"
            exit 0
        fi
        forget_old_entries "$name"
        mkdir "$entry.partial"
        say "Building $name (log: $log)"
        (set -e; "$build" "$entry.partial") >"$log" 2>&1 9>&- &
        if ! wait_showing_progress "$!" "$name" "$log"; then
            tail -n 30 "$log" >&2
            die "building $name failed; the whole log is $log"
        fi
        mv "$entry.partial" "$entry"
    ) 9>"$HEDGE_CACHE/$name.lock"
    # Not with || on the lines above: bash ignores errexit in all that a tested command runs.
    [ -d "$entry" ] || exit 1
    printf '%s\n' "$entry"
}

# Keeps the two that were used last, so that going back to another branch rebuilds nothing.
forget_old_entries() {
    local key='????????????????'
    find "$HEDGE_CACHE" -maxdepth 1 -name "$1-$key.partial" -exec rm -rf {} +
    find "$HEDGE_CACHE" -maxdepth 1 -name "$1-$key" -printf '%T@ %p\0' | sort -znr | tail -zn +3 |
        cut -zd ' ' -f 2- | xargs -0r rm -rf
}

wait_showing_progress() {
    local pid=$1 name=$2 log=$3 start=$SECONDS
    until timeout --foreground 30 tail --pid="$pid" --sleep-interval=0.2 -f /dev/null; do
        printf '    %s, %d s: %.70s\n' "$name" $((SECONDS - start)) "$(tail -n 1 "$log")" >&2
    done
    wait "$pid"
}

# require_options WANTED CONFIG: Kconfig drops an option with unmet dependencies without a word.
require_options() {
    local line missing=0
    while read -r line; do
        case $line in
        CONFIG_*=n) ! grep -q "^${line%=n}=" "$2" ;;
        CONFIG_*) grep -qxF "$line" "$2" ;;
        *) true ;;
        esac || { echo "not in the final configuration: $line"; missing=1; }
    done <"$1"
    return $missing
}

# debian_sources TYPE: this machine's own sources of Debian 12, as "deb" or "deb-src" lines.
debian_sources() {
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format "$1"' $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Component: main' |
        grep -E ' (bookworm|stable|oldstable)(-updates|-security)? main$' | grep -v ' cdrom:' | sort -u | grep . ||
        die "apt knows no source of Debian 12; run apt-get update"
}

# own_apt_state <SOURCES: gives apt a state in ./apt, so that the machine's needs no further source.
own_apt_state() {
    mkdir -p apt/lists/partial apt/cache
    cat >apt/sources.list
    # One mirror without them need not matter.
    own_apt apt-get update || true
}

# own_apt PROGRAM ARGUMENT...: uses that state.
own_apt() {
    "$1" -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache" "${@:2}"
}
