"""zone-cri, called directly: what kubelet relies on, but would not show to be wrong."""

import json
from concurrent.futures import ThreadPoolExecutor

from support.node import wait_for
from support.runtime import LOGS, PODS, refusal

ODD_TEXT = "'; DROP TABLE pods; -- %s \u00e9\n"
RESTART = "systemctl kill --signal=KILL zone-cri; systemctl restart zone-cri"


def zones(node):
    return {zone["id"]: zone for zone in json.loads(node.zonectl("ps", "-a", "-o", "json").stdout)}


def test_both_kinds_of_pod_are_listed_filtered_and_kept_across_restarts(node, cri):
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(cri.run_pod, "plain", handler="", labels={"app": "a", "kind": "runc"})
        pod = cri.run_pod("zoned", labels={"app": "a", "odd": ODD_TEXT}, annotations={"note": ODD_TEXT})
        plain = starting.result()
    assert set(zones(node)) == {pod}
    assert "ALREADY_EXISTS" in refusal(cri.run_pod, "zoned")
    in_runc = cri.start(plain, "other", labels={"role": "x"})
    running = cri.start(pod, "running", labels={"role": "x"}, annotations={"note": ODD_TEXT})
    exited = cri.start(pod, "exited", "printf abc; exit 3")
    created = cri.create(pod, "created", "echo $SECRET", envs=[{"key": "SECRET", "value": "hunter2"}])
    assert "ALREADY_EXISTS" in refusal(cri.create, pod, "running")
    assert (cri.wait_exited(exited)["exit_code"], cri.status(exited)["reason"]) == (3, "Error")
    assert node.sh(f"cut -d' ' -f2- {LOGS}/exited.log").stdout == b"stdout P abc\n"
    assert node.sh("cat /var/lib/hedge/cri.db* | grep -c hunter2", check=False).stdout == b"0\n"

    def everything():
        assert cri.pods() == cri.pods(label_selector={"app": "a"}) == cri.pods(state={}) == {pod, plain}
        assert cri.pods(label_selector={"app": "a", "odd": ODD_TEXT}) == cri.pods(id=pod[:13]) == {pod}
        assert cri.pods(id=plain) == cri.pods(label_selector={"kind": "runc"}) == {plain}
        assert cri.pods(id=pod, state={"state": "SANDBOX_NOTREADY"}) == set()
        assert cri.containers() == {running, exited, created, in_runc}
        assert cri.containers(pod_sandbox_id=pod) == {running, exited, created}
        assert cri.containers(label_selector={"role": "x"}) == {running, in_runc}
        assert cri.containers(state={}) == cri.containers(id=created, pod_sandbox_id=pod) == {created}
        assert cri.containers(id=running, pod_sandbox_id=plain) == set()
        return cri.pod_status(pod), *map(cri.status, (running, exited, created))

    before = everything()
    assert before[0]["annotations"] == before[1]["annotations"] == {"note": ODD_TEXT}
    assert before[0]["network"]["ip"].startswith("10.244.")
    assert before[0]["network"]["additional_ips"][0]["ip"].startswith("fd00:10:244:")
    node.sh(RESTART)
    cri.wait_ready()
    assert everything() == before
    cri.call("StartContainer", {"container_id": created})
    assert cri.wait_exited(created)["reason"] == "Completed"
    assert node.sh(f"cut -d' ' -f2- {LOGS}/created.log").stdout == b"stdout F hunter2\n"
    written = node.sh("cat /var/lib/hedge/*.db*; journalctl --output=cat --since=-10min").stdout
    assert pod.encode() in written and b"hunter2" not in written and b"echo $SECRET" not in written

    # A pod that is left out of a list has gone, as far as kubelet knows.
    assert cri.call("RuntimeConfig") == {}
    node.sh("systemctl stop containerd")
    assert cri.call("RuntimeConfig") == {}
    assert (cri.pods(), cri.containers(label_selector={"role": "x"})) == ({pod, plain}, {running, in_runc})
    assert cri.conditions() == {"RuntimeReady": True, "NetworkReady": True, "ZonesReady": True,
                                "ContainerdReady": False}
    assert cri.sh(running, "hostname") == (0, "zoned\n")
    node.sh("systemctl start containerd")
    cri.wait_ready()

    # The node lets go of a pod whose zone an operator has removed, and of a zone whose pod is on no record.
    node.zonectl("rm", "-f", pod)
    assert cri.wait_exited(running)["exit_code"] in (137, 255)
    wait_for(lambda: cri.pod_status(pod)["state"] == "SANDBOX_NOTREADY", "the pod to be not ready")
    cri.run_pod("forgotten")
    node.sh("systemctl stop zone-cri; rm /var/lib/hedge/cri.db*; systemctl start zone-cri")
    wait_for(lambda: not zones(node), "the zone to be removed")


def test_a_life_with_every_call_made_twice_and_its_events(node, cri):
    events = cri.call("GetContainerEvents", timeout=900)
    cri.wait_ready()
    pod = cri.run_pod("life")
    main = cri.start(pod, "main", "trap 'echo bye; exit 7' TERM; echo hello; sleep infinity & wait")
    assert "started before" in refusal(cri.call, "StartContainer", {"container_id": main})

    assert cri.sh(main, "echo out; exit 42") == (42, "out\n")
    assert "DEADLINE_EXCEEDED" in refusal(cri.sh, main, "exec sleep 4242", timeout=1)
    assert cri.sh(main, "ps | grep -c 'slee[p] 4242'") == (1, "0\n")
    node.sh(f"mv {LOGS}/main.log {LOGS}/main.log.1")
    cri.call("ReopenContainerLog", {"container_id": main})

    limits = {"memory_limit_in_bytes": 32 << 20, "cpu_quota": 50000, "cpu_period": 100000}
    cri.call("UpdateContainerResources", {"container_id": main, "linux": limits})
    assert cri.sh(main, "cd /sys/fs/cgroup; cat memory.max cpu.max") == (0, "33554432\n50000 100000\n")
    assert cri.status(main)["resources"]["linux"]["cpu_quota"] == "50000"
    assert "cannot grow" in refusal(cri.call, "UpdateContainerResources",
                                    {"container_id": main, "linux": {"memory_limit_in_bytes": 1 << 30}})
    assert "has no location" in refusal(cri.call, "CheckpointContainer", {"container_id": main})

    wait_for(lambda: "memory" in cri.call("ContainerStats", {"container_id": main})["stats"], "statistics")
    used, = cri.call("ListPodSandboxStats", {"filter": {"id": pod}})["stats"]
    own, = used["linux"]["containers"]
    assert 0 < int(own["memory"]["working_set_bytes"]["value"]) \
        <= int(used["linux"]["memory"]["working_set_bytes"]["value"]) <= 96 << 20
    described = {one["name"]: one["label_keys"] for one in cri.call("ListMetricDescriptors")["descriptors"]}
    metrics, = cri.call("ListPodSandboxMetrics")["pod_metrics"]
    for metric in metrics["metrics"] + metrics["container_metrics"][0]["metrics"]:
        assert len(metric["label_values"]) == len(described[metric["name"]])

    for _ in range(2):
        cri.call("StopContainer", {"container_id": main, "timeout": 100})
        assert cri.status(main)["exit_code"] == 7
    assert node.sh(f"cut -d' ' -f4- {LOGS}/main.log.1 {LOGS}/main.log").stdout == b"hello\nbye\n"
    assert "not running" in refusal(cri.call, "ReopenContainerLog", {"container_id": main})
    for method in "RemoveContainer StopContainer StopPodSandbox RemovePodSandbox StopPodSandbox".split():
        key, known = ("container_id", main) if method.endswith("Container") else ("pod_sandbox_id", pod)
        for target in (known, known, "f" * 64):
            cri.call(method, {key: target})
    assert "NOT_FOUND" in refusal(cri.status, main) and "NOT_FOUND" in refusal(cri.pod_status, pod)

    heard = [(event["container_id"], event["container_event_type"].split("_")[1])
             for _, event in zip(range(8), events)]
    events.cancel()
    assert heard == [(pod, "CREATED"), (pod, "STARTED"), (main, "CREATED"), (main, "STARTED"),
                     (main, "STOPPED"), (main, "DELETED"), (pod, "STOPPED"), (pod, "DELETED")]


def test_policy_chooses_by_namespace_and_a_zone_never_falls_back(node, cri):
    with node.configured("kubernetes:\n  force_namespaces: tenant-*\n  exempt_namespaces: [tenant-cni]\n"
                         "  kernels: localhost:1/*\n"):
        cri.wait_ready()
        assert "hostNetwork" in refusal(cri.run_pod, "forced", "", "tenant-a", linux={
            "security_context": {"namespace_options": {"network": "NODE"}}})
        assert "pull the kernel localhost:1/absent" in refusal(
            cri.run_pod, "no-kernel", annotations={"hedge/kernel": "localhost:1/absent"})
        forced = cri.run_pod("forced", "", "tenant-a")
        assert set(zones(node)) == {forced}
        node.sh("systemctl stop zoned")
        assert "zoned is not running" in refusal(cri.run_pod, "second", "", "tenant-a")
        assert "zoned is not running" in refusal(cri.run_pod, "third", "hedge", "tenant-cni")
        exempt = cri.run_pod("exempt", "", "tenant-cni")
        assert cri.pods(state={}) == {forced, exempt}


def test_failed_starts_leave_nothing_and_a_frozen_zone_holds_nobody_up(node, cri, repeat):
    volume = f"{PODS}/frail/volumes/kubernetes.io~secret/keys"
    node.sh(f"mkdir -p {volume}; echo secret >{volume}/key")
    pod = cri.run_pod("frail")
    watcher = cri.start(pod, "watcher")

    def held():
        return node.sh("cat /proc/mounts /sys/block/loop*/loop/backing_file; ls /run/hedge/cri").stdout

    before = held()
    for attempt in range(repeat(quick=3, soak=20)):
        broken = cri.create(pod, f"broken{attempt}", command=["/absent"],
                            mounts=[{"host_path": volume, "container_path": "/keys"}])
        assert "/absent" in refusal(cri.call, "StartContainer", {"container_id": broken})
        assert (cri.status(broken)["exit_code"], cri.status(broken)["reason"]) == (128, "StartError")
        cri.call("RemoveContainer", {"container_id": broken})
    # Its error is cut short inside a character.
    broken = cri.create(pod, "cut", working_dir="x" + "\u00e9" * 100)
    refusal(cri.call, "StartContainer", {"container_id": broken})
    assert "\u00e9?" in cri.status(broken)["message"]
    wait_for(lambda: held() == before, "the failed containers' disks to be free")

    node.sh(f"rm -r {PODS}/frail; xl pause {zones(node)[pod]['domain']}")
    assert cri.containers(state={"state": "CONTAINER_RUNNING"}) == {watcher}
    assert len(cri.call("ListContainerStats")["stats"]) == 1
    cri.call("StopPodSandbox", {"pod_sandbox_id": pod})
    assert (cri.status(watcher)["exit_code"], cri.pod_status(pod)["state"]) == (137, "SANDBOX_NOTREADY")


def test_seccomp_profiles_hold_for_programs_and_execs_as_under_runc(node, cri):
    profile = {"defaultAction": "SCMP_ACT_ALLOW",
               "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 33}]}
    node.sh(f"cat >{LOGS}/profile.json", input=json.dumps(profile).encode())
    probe = ("grep -E '^(Seccomp|Cap...|NoNewPrivs):' /proc/1/status /proc/self/status; "
             "unshare -U true 2>&1; mkdir /dev/shm/made 2>&1")
    settings = {"default": {"seccomp": {}, "no_new_privs": True, "run_as_user": {"value": 7}},
                "file": {"seccomp": {"profile_type": "Localhost", "localhost_ref": f"{LOGS}/profile.json"}}}

    def observe(handler):
        pod = cri.run_pod(f"filtered-{handler}", handler)
        return [cri.sh(cri.start(pod, name, linux={"security_context": {
            "namespace_options": {"pid": "CONTAINER"}, **context}}), probe)[1]
            for name, context in settings.items()]

    with ThreadPoolExecutor() as pool:
        in_zone, in_runc = pool.map(observe, ["hedge", ""])
    assert in_zone == in_runc
    assert in_zone[0].count("Seccomp:\t2") == 2 and "Operation not permitted" in in_zone[0]
    assert "out of domain" in in_zone[1]


def test_a_start_that_zone_cri_does_not_live_to_finish_is_taken_back(node, cri):
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(cri.run_pod, "cut")
        node.sh(f"until [ -n \"$(ls /var/lib/hedge/zones)\" ]; do :; done; {RESTART}")
        failed = starting.exception()
    cri.wait_ready()
    wait_for(lambda: set(zones(node)) == cri.pods(), "the zones to be those of the pods")
    assert failed or cri.pods() == {starting.result()}


def test_a_command_without_a_timeout_is_never_taken_for_a_probe(node, cri):
    counter = cri.start(cri.run_pod("sleeper"), "main")
    zone, = zones(node)
    for count in range(1, 4):
        if count == 3:
            node.zonectl("sleep", zone)
        assert cri.sh(counter, "echo >>/runs; wc -l </runs") == (0, f"{count}\n")
