"""A card and a disk behind driver zones, beside their twins with drivers in the root zone."""

import functools
import re

from bench.pods import Shell, open_shell
from bench.report import Row, compare, compare_turns, in_turns, progress
from support import drivers
from support.node import Node

TURNS, CRASHES = 5, 3
MIB = 16
ZONE, ROOT = "a driver zone", "the driver in the root zone"
TWIN_CARD, TWIN_DISK = "0000:03:00.0", "0000:04:00.0"
NETWORKS = {ZONE: ("outside0", "192.0.2"), ROOT: ("outside1", "198.51.100")}
THROUGHPUT_TARGET = round(1 / 0.6, 2)

SET_UP_TWINS = drivers.REACH_OUTSIDE.format(number=1, address="198.51.100.1") + f"""
card=$(ls /sys/bus/pci/devices/{TWIN_CARD}/net)
ip address add 198.51.100.2/24 dev $card; ip link set $card up
for place in '' 'ip netns exec outside0' 'ip netns exec outside1'; do
    systemd-run -q $place /var/tmp/busybox nc -ll -p 9 -e dd if=/dev/zero bs=1M count={MIB} status=none
done
echo /dev/$(ls /sys/bus/pci/devices/{TWIN_DISK}/nvme)n1"""
DISK_JOBS = {"read": (f"if={{}} of=/dev/null iflag=direct bs=1M count={MIB}", "ms/MiB", MIB),
             "write": (f"if=/dev/zero of={{}} oflag=direct bs=1M count={MIB}", "ms/MiB", MIB),
             "read of 4 KiB": ("if={} of=/dev/null iflag=direct bs=4k count=128", "ms", 128)}

# Each prints a line whenever it gets an answer.
PROBES = {"uplink": f"/var/tmp/busybox ping -i 0.1 {drivers.OUTSIDE}",
          "data": "while dd if=$(echo /dev/hedge/data/*) of=/dev/null count=1 iflag=direct status=none; "
                  "do echo; sleep 0.1; done"}
# Ends at the first answer that was long in coming, and prints the times around it.
FIND_GAP = """{ while read -r _; do now=${EPOCHREALTIME/.}
    if ((now - ${last:-now} > 1500000)); then echo gap $last $now; break; fi; last=$now; done; }"""


def timed(shell: Shell, command: str) -> float:
    began, ended = shell.run(f"echo $EPOCHREALTIME; {command} >/dev/null; echo $EPOCHREALTIME").split()
    return (float(ended) - float(began)) * 1000


def copy_time(shell: Shell, command: str, count: int) -> float:
    """To 10 ms, since busybox has no finer clock."""
    clock = "read -r now _ </proc/uptime; echo $now"
    began, ended = shell.run(f"{clock}; {command} 2>/dev/null; {clock}").split()
    return (float(ended) - float(began)) * 1000 / count


def measure_cards(root_zone: Shell) -> list[Row]:
    fetch = "dd bs=1M of=/dev/null </dev/tcp/{}.{}/9"
    commands = {"TCP, to the node": {kind: fetch.format(net, 1) for kind, (_, net) in NETWORKS.items()},
                "TCP, from the node": {kind: f"ip netns exec {place} bash -c '{fetch.format(net, 2)}'"
                                       for kind, (place, net) in NETWORKS.items()}}
    rows = []
    for name, by_kind in commands.items():
        progress(name)
        times = in_turns({kind: functools.partial(copy_time, root_zone, command, MIB)
                          for kind, command in by_kind.items()}, TURNS)
        rows.append(compare_turns(name, ROOT, "ms/MiB", times[ZONE], times[ROOT], THROUGHPUT_TARGET))
    return rows


def measure_disks(node: Node, paths: dict[str, str]) -> list[Row]:
    inside = {ZONE: "/dev/served", ROOT: "/dev/twin"}
    volumes = " ".join(f"-v {paths[kind]}:{inside[kind]}" for kind in inside)
    rows = []
    with open_shell(node, f"exec zonectl run --rm -i --network none {volumes} busybox sh") as user:
        for name, (job, unit, count) in DISK_JOBS.items():
            progress(name)
            times = in_turns({kind: functools.partial(copy_time, user, f"dd {job.format(path)}", count)
                              for kind, path in inside.items()}, TURNS)
            rows.append(compare_turns(f"a zone's volume: {name}", ROOT, unit, times[ZONE], times[ROOT],
                                      THROUGHPUT_TARGET if count == MIB else None))
    return rows


def time_outage(root_zone: Shell, driver: str) -> float:
    said = root_zone.run(f"""{{ {PROBES[driver]} || true; }} | {FIND_GAP} &
        zonectl run --zone driver-{driver} --privileged busybox \\
            sh -c 'sleep 1; echo c >/proc/sysrq-trigger' >/dev/null 2>&1 || true; wait $!""")
    began, ended = re.findall(r"gap (\d+) (\d+)", said)[0]
    # A zone that ends sooner counts as failing to start, and the next has to wait.
    root_zone.run("sleep 5")
    return (int(ended) - int(began)) / 1000


def measure_crashes(root_zone: Shell) -> list[Row]:
    progress("Crashes")
    cold = "zonectl run --rm --network none busybox true"
    timed(root_zone, cold)
    turns = [(timed(root_zone, cold), *(time_outage(root_zone, name) for name in PROBES))
             for _ in range(CRASHES)]
    starts, *outages = zip(*turns)
    return [compare(f"no {kind} after a crash", "cold run --rm", "ms", taken, starts, 2)
            for kind, taken in zip(("network", "disk"), outages)]


def measure(node: Node) -> list[Row]:
    paths = {ROOT: node.sh(SET_UP_TWINS).stdout.decode().strip(), ZONE: drivers.start_drivers(node)}
    node.configure(drivers.DECLARED + "volumes: {allowed_paths: [/dev]}\n")
    with open_shell(node, "exec bash") as root_zone:
        rows = measure_cards(root_zone) + measure_disks(node, paths)
        domain = node.inspect("driver-uplink")["domain"]
        held = float(root_zone.run(f"xl list {domain}").splitlines()[1].split()[2])
        return [*rows, *measure_crashes(root_zone),
                compare("the network driver zone's memory", "the budget", "MiB", [held], [128], 1)]
