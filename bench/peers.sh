# shellcheck shell=bash
# Runs in the root zone: how each peer is started and timed. Times are printed in microseconds.
cd /root/bench || exit

now() { printf -v "$1" %s "${EPOCHREALTIME/./}"; }

timed() {
    local began ended
    now began
    "$@" >&2
    now ended
    echo $((ended - began))
}

prepare() {
    xenstore-write /bench/init none
    xenstore-chmod /bench/init b0
    chmod +x block.sh card.sh channel-probe ticker toolstack-client
    mkdir -p /run/xen bundle/rootfs/bin
    systemd-run --quiet --unit=bench-console /usr/lib/xen-4.17/bin/xenconsoled --interactive
    install busybox bundle/rootfs/bin/true
    (cd bundle && runc spec && sed -i 's/"terminal": true/"terminal": false/; s/"sh"/"true"/' config.json)
}

# xl_describe NAME MIB COMMAND_LINE IMAGES_SECTORS WRITES_SECTORS [MODE]: a guest with a zone's kernel and disks.
xl_describe() {
    dmsetup create --noudevsync --readonly "$1-images" --table "0 $4 zero"
    dmsetup create --noudevsync "$1-writes" --table "0 $5 zero"
    dmsetup mknodes "$1-images" "$1-writes"
    cat >"$1.cfg" <<EOF
name = "$1"
type = "${6:-pv}"
memory = $2
maxmem = $([ "${6:-}" = pvh ] && echo "$2" || echo 128)
tsc_mode = "native"
kernel = "/root/bench/vmlinux"
ramdisk = "/root/bench/marker-init.cpio"
cmdline = "$3"
disk = ["vdev=xvda,access=ro,script=/root/bench/block.sh,target=/dev/mapper/$1-images",
        "vdev=xvdb,access=rw,script=/root/bench/block.sh,target=/dev/mapper/$1-writes"]
EOF
}

# xl_start NAME: from `xl create` to the guest's init, and to its own end. The watch fires once when it is set,
# then for init.
xl_start() {
    local began ended
    exec 3< <(xenstore-watch -n 2 /bench/init)
    read -r -u 3
    now began
    timed xl create -qe "$1.cfg" >created &
    read -r -t 120 -u 3
    now ended
    wait "$!"
    echo $((ended - began)) "$(<created)"
}

# channels ROUNDS: against a guest whose init is channel-probe.
channels() {
    xl create -q /dev/null 'name="channels"' 'type="pv"' memory=64 'tsc_mode="native"' 'kernel="vmlinux"' \
        'ramdisk="channel-probe.cpio"' 'cmdline="console=hvc0 quiet"'
    local domain
    domain=$(xl domid channels)
    for _ in {1..120}; do
        ! xenstore-exists "/local/domain/$domain/data/"{idm,vchan/event-channel} || break
        sleep 1
    done
    ./channel-probe "$domain" "$1"
    xl destroy channels
}

zone_start() { timed zonectl run --rm --network none busybox true; }
toolstack_start() { ./toolstack-client "$3" "$2" /dev/mapper/"$1"-{images,writes}; }
runc_start() { timed runc run --bundle bundle bench; }

# What the kernel holds that is neither cache nor any process's own, in KiB. Grant mappings and the back
# ends' page pools are under no heading of their own, so it is what is left when the rest is taken away.
kernel_memory() {
    sync
    echo 3 >/proc/sys/vm/drop_caches
    awk '/^MemTotal:/ { left += $2 } /^(MemFree|Cached|Buffers|AnonPages):/ { left -= $2 }
         $1 == "count:" { left -= 4 * $2 } END { print left }' /proc/meminfo /proc/zoneinfo
}

resident_memory() {
    local pid
    for pid in $(pgrep -x "$1"); do awk '/^Rss:/ { print $2 }' "/proc/$pid/smaps_rollup"; done
}

# wakeups PATTERN: how often the threads of the matching processes have gone back to sleep.
wakeups() {
    local pid
    for pid in $(pgrep "$1"); do cat /proc/"$pid"/task/*/status; done |
        awk '/^voluntary_ctxt_switches/ { total += $2 } END { print total + 0 }'
}

# xl_ticker NAME WATCHER OWN_ADDRESS: turns a described guest into one that sends ticks.
xl_ticker() {
    sed -i "s/marker-init/ticker/; /^cmdline/s/\"\$/ -- send $2 $3\"/" "$1.cfg"
    echo 'vif = ["script=/root/bench/card.sh"]' >>"$1.cfg"
}

xl_accept_migrations() {
    systemd-run --quiet --unit=bench-receiver systemd-socket-activate --listen=9781 --inetd --accept \
        "$(command -v xl)" migrate-receive -e
}

# xl_migrate NAME ADDRESS: over plain TCP, which spares it the cost of ssh.
xl_migrate() {
    xl migrate -e -s '' "$1" "exec bash -c 'exec 3<>/dev/tcp/$2/9781; cat <&3 & exec cat >&3'" >&2
}
