"""A zone that stays open, driven through the zone API as zone-cri drives it."""

import pytest

from support.zone_api import Refusal, pieces

SOURCES = "/var/lib/pod-zones-test"
MIB = 1 << 20


def mount(kind, source, destination, size_bytes=0, **fields):
    return {"volume": {"kind": kind, "source": f"{SOURCES}/{source}", "size_bytes": size_bytes},
            "destination": destination, **fields}


def shell(script, **fields):
    return {"args": [b"sh", b"-ec", script.encode()], **fields}


def refusal(action, *args, **fields):
    with pytest.raises(Refusal) as caught:
        action(*args, **fields)
    return caught.value.details()


class Pod:
    def __init__(self, api, **fields):
        self.api = api
        self.info = api.call("Create", memory_bytes=128 * MIB, **fields).zone
        self.id = self.info.id

    def outputs(self, name, script, **fields):
        run = {"zone": self.id, "name": name, "image": "busybox", "process": shell(script), **fields}
        return list(pieces(self.api.stream("Run", [{"run": run}])))

    def start(self, name, script="exec sleep infinity", **fields):
        self.outputs(name, script, detach=True, **fields)

    def run(self, name, script, **fields):
        return self.text_of(self.outputs(name, script, **fields))

    def exec(self, name, script):
        request = {"target": f"{self.id}/{name}", "process": shell(script)}
        return self.text_of(list(self.api.stream("Exec", [{"exec": request}])))

    def attach(self, name, **fields):
        return self.api.stream("Attach", [{"attach": {"target": f"{self.id}/{name}", **fields}}])

    def call(self, method, name, **fields):
        return self.api.call(method, target=f"{self.id}/{name}", **fields)

    def wait_until(self, name, condition):
        self.exec(name, f"until {condition}; do sleep 0.2; done")

    @staticmethod
    def text_of(outputs):
        assert outputs[-1].exit.reason == "Completed", outputs
        return b"".join(output.output for output in outputs).decode()
