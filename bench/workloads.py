"""The programs of the runtime benchmark: their image, how each is run, and how its time is read."""

import json
import re
from pathlib import Path
from typing import Callable, NamedTuple

from bench.machines import BARE, ROOT
from bench.pods import Shell
from support import debian, oci

IMAGE = "docker.io/library/runtime-bench:latest"
CPUS = 2
LIMITS = {"cpu_period": 100000, "cpu_quota": CPUS * 100000, "cpu_shares": CPUS * 1024,
          "memory_limit_in_bytes": 512 << 20}
NGINX = f"""user nobody nobody; worker_processes {CPUS}; pid /tmp/nginx.pid; error_log /tmp/nginx.log;
events {{}}
http {{ access_log off; server {{ listen 8080; root /usr/share/nginx/html; }} }}
"""
START_SERVERS = "nginx; iperf3 --server --daemon"


def perf_archive(*layers: bytes) -> bytes:
    built = oci.run(Path(__file__).with_name("build-workloads"))
    image = oci.Image(oci.busybox_layer(), built, *layers,
                      methods=("plain",), run_config={"Env": ["PATH=/usr/sbin:/usr/bin:/bin"]})
    return bytes(oci.archive(image, IMAGE))


def archive() -> bytes:
    programs = debian.layer(
        ("sysbench", "nginx", "apache2-utils", "iperf3", "gcc", "make"),
        ("usr/sbin/nginx", "usr/share/nginx/html", "usr/lib/gcc/x86_64-linux-gnu/12/cc1",
         *(f"usr/bin/{name}" for name in ("sysbench", "ab", "iperf3", "gcc", "as", "make"))))
    return perf_archive(programs, oci.tar(oci.file("etc/nginx/nginx.conf", NGINX.encode()),
                                          oci.directory("var/lib/nginx"), oci.directory("var/log/nginx")))


class Subject(NamedTuple):
    """A pod that is measured, and a runc pod on its machine, which plays the client."""
    shell: Shell
    address: str
    client: Shell


def figure(output: str, pattern: str) -> float:
    found = re.search(pattern.replace("#", r"([\d.]+)"), output)
    assert found, f"no {pattern!r} in: {output}"
    return float(found[1])


def sysbench(arguments: str) -> Callable[[Subject], float]:
    return lambda subject: 1000 * figure(subject.shell.run(f"sysbench --time=0 {arguments} run"),
                                         r"total time: +#s")


def perf_memory(function: str) -> Callable[[Subject], float]:
    command = f"perf bench --format=simple mem {function} --function default --size 16MB --nr_loops 32"
    return lambda subject: 1000 * (1 << 30) / float(subject.shell.run(command).split()[-1])


def microseconds_per_call(shell: Shell, call: str, count: int) -> float:
    return figure(shell.run(f"perf bench syscall {call} --loop {count}"), "# usecs/op")


def perf_call(call: str, count: int, unit_us: int = 1) -> Callable[[Subject], float]:
    return lambda subject: microseconds_per_call(subject.shell, call, count) / unit_us


def epoll(subject: Subject) -> float:
    return 1e6 / figure(subject.shell.run("perf bench epoll wait --threads 1 --runtime 1"),
                        "Averaged # operations/sec")


def kernel_build(subject: Subject) -> float:
    began, ended = map(float, subject.shell.run(
        f"echo $EPOCHREALTIME; make -sBC /linux -j{CPUS}; echo $EPOCHREALTIME").split())
    return (ended - began) * 1000


def nginx(subject: Subject) -> float:
    output = subject.client.run(f"ab -q -n 300 -c 10 http://{subject.address}:8080/")
    assert figure(output, "Failed requests: +#") == 0 and "Non-2xx" not in output, output
    return 1000 / figure(output, "Requests per second: +#")


def iperf(options: str) -> Callable[[Subject], float]:
    def run(subject: Subject) -> float:
        output = subject.client.run(f"iperf3 --json --client {subject.address} {options}")
        return 1000 * (8 << 20) / float(json.loads(output)["end"]["sum_received"]["bits_per_second"])
    return run


class Workload(NamedTuple):
    name: str
    unit: str
    run: Callable[[Subject], float]
    targets: dict[str, float] = {}


COMPUTING, CALLING = {BARE: 1.05}, {ROOT: 1.15}
WORKLOADS = (
    Workload("sysbench cpu", "ms", sysbench("cpu --cpu-max-prime=150000 --threads=4 --events=16"), COMPUTING),
    Workload("sysbench memory", "ms", sysbench("memory --memory-block-size=1M --memory-total-size=2G"),
             COMPUTING),
    Workload("memset", "ms/GiB", perf_memory("memset"), COMPUTING),
    Workload("memcpy", "ms/GiB", perf_memory("memcpy"), COMPUTING),
    Workload("kernel build", "ms", kernel_build, CALLING),
    Workload("fork", "ms", perf_call("fork", 50, 1000), CALLING),
    Workload("execve", "ms", perf_call("execve", 20, 1000), CALLING),
    Workload("getpgid", "us", perf_call("getpgid", 10000)),
    Workload("epoll", "us", epoll),
    Workload("nginx", "ms", nginx, CALLING),
    Workload("iperf3, to the pod", "ms/MiB", iperf("--time 2")),
    Workload("iperf3, from the pod", "ms/MiB", iperf("--time 2 --reverse")),
)
