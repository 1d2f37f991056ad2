"""python3 -m tools.cluster up|down: what `make cluster` and `make cluster-down` run."""

import os
import signal
import sys

from tools.cluster.cluster import LocalCluster
from tools.cluster.common import BUILD, HERE, Failure, run

KUBECTL = BUILD / "cluster/kubectl"


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr)


def up(cluster: LocalCluster) -> None:
    say(f"Starting Kubernetes on node {cluster.name}")
    cluster.up()
    KUBECTL.unlink(missing_ok=True)
    KUBECTL.symlink_to(cluster.kubectl)
    say("Running tools/cluster/example-pod.yaml in a zone")
    cluster.apply(HERE / "example-pod.yaml")
    try:
        cluster.wait("pod/example", "condition=Ready")
    except Failure:
        described = run(KUBECTL, "describe", "pod/example").decode(errors="replace")
        raise Failure(f"the example pod is not ready:\n{described}") from None
    kubectl = os.path.relpath(KUBECTL)
    print(f"\n{run(KUBECTL, 'get', 'pods', '--output=wide').decode()}\n"
          "The cluster is running. Try:\n\n"
          f"  {kubectl} logs example\n"
          f"  {kubectl} exec -it example -- sh\n\n"
          "and stop it with:\n\n"
          "  make cluster-down")


def down(cluster: LocalCluster) -> None:
    if KUBECTL.is_symlink() and KUBECTL.readlink() == cluster.kubectl:
        KUBECTL.unlink()
    if cluster.down():
        print(f"The cluster is gone. Node {cluster.name} is still up.")
    else:
        print(f"The control plane is gone. Node {cluster.name} is not up, so its disk was not cleaned.")


def main() -> None:
    verbs = {"up": up, "down": down}
    if len(sys.argv) != 2 or sys.argv[1] not in verbs:
        sys.exit("usage: python3 -m tools.cluster up|down")
    try:
        verbs[sys.argv[1]](LocalCluster())
    except (Failure, OSError) as failure:
        hint = '\n"make cluster-down" ends what was started.' if sys.argv[1] == "up" else ""
        sys.exit(f"cluster: {failure}{hint}")
    except KeyboardInterrupt:
        print('cluster: interrupted; "make cluster-down" ends what is left', file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


main()
