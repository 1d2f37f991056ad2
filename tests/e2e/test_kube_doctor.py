"""zonectl doctor beside a real kubelet and containerd."""

import json


def test_the_doctor_approves_of_the_cluster(node, cluster):
    findings = {found["subject"]: found for found in json.loads(node.sh("zonectl doctor -o json").stdout)}
    assert findings["kubelet"]["text"] == "it runs, and is set up for Hedge"
    assert findings["containerd"]["text"].endswith(" serves the CRI")
    assert findings["CNI"]["grade"] == "ok"
