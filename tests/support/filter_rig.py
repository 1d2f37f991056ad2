"""The real zone-net, CNI plugins and filter, in namespaces of the tests' own. A veth pair stands where Xen's
network card would, and the namespace at its far end plays a zone whose root does as it likes."""

import contextlib
import ctypes
import itertools
import json
import os
import socket
import struct
import subprocess
import uuid

from google.protobuf import descriptor_pb2, message_factory

from support.node import BUILD, DEADLINE, wait_for
from support.packets import family_of

GATEWAY, GATEWAY6 = "10.1.0.1", "fd00:1::1"
NODE, NODE6 = "192.0.2.1", "2001:db8::1"
FAR, FAR_TOO, RESOLVER, OTHER_RESOLVER = (f"192.0.2.{number}" for number in (2, 3, 53, 54))
FAR6, FAR6_TOO, RESOLVER6 = (f"2001:db8::{number}" for number in (2, 3, 53))
LINK_LOCAL = "169.254.7.7"
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

SURROUNDINGS = f"""
mount --make-rprivate /; mount -t tmpfs run /run; mount -t tmpfs lib /var/lib; mount -t sysfs sys /sys
echo 0 | tee /proc/sys/net/ipv6/conf/default/accept_dad /proc/sys/net/ipv4/conf/all/rp_filter
ip link set lo up; ip netns add outside
ip netns exec outside sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
ip link add name outward up type veth peer name inward netns outside
ip address add {NODE}/24 dev outward; ip address add {NODE6}/64 dev outward
ip route add {LINK_LOCAL} dev outward
ip -n outside link set inward up
for host in {FAR}/24 {FAR_TOO} {RESOLVER} {OTHER_RESOLVER} {LINK_LOCAL} {FAR6}/64 {FAR6_TOO} {RESOLVER6}; do
    ip -n outside address add $host dev inward
done
ip -n outside route add default via {NODE}; ip -n outside route add default via {NODE6}
"""
NETWORK = {"cniVersion": "1.0.0", "name": "test", "plugins": [
    {"type": "bridge", "isDefaultGateway": True,
     "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.1.0.0/16"}], [{"subnet": "fd00:1::/64"}]]}},
    {"type": "portmap", "capabilities": {"portMappings": True}}]}


def sh(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def within(namespace):
    """None is the node's."""
    with open("/proc/thread-self/ns/net") as own, open(
            f"/run/netns/{namespace}" if namespace else "/proc/thread-self/ns/net") as other:
        assert LIBC.setns(other.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert LIBC.setns(own.fileno(), CLONE_NEWNET) == 0


class Refusal(Exception):
    pass


class Rig:
    def __init__(self, directory):
        assert LIBC.unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        sh(SURROUNDINGS)
        self.directory = directory
        (directory / "test.conflist").write_text(json.dumps(NETWORK))
        self.messages = message_factory.MessageFactory()
        schema = descriptor_pb2.FileDescriptorSet.FromString((BUILD / "tests/network.schema").read_bytes())
        for file in schema.file:
            self.messages.pool.Add(file)
        self.numbers = itertools.count(1)
        self.cleanup = contextlib.ExitStack()
        self.daemon = None
        self.start()

    def start(self, network=None, **sections):
        """Or starts it again, with these settings."""
        self.kill()
        self.is_configured = bool(network or sections)
        path = self.directory / "hedge.yaml"
        path.write_text(json.dumps(
            {"network": {"cni_config_directory": str(self.directory), **(network or {})}, **sections}))
        self.daemon = subprocess.Popen([BUILD / "stage/usr/sbin/zone-net", "--config", path])

        def answers():
            assert self.daemon.poll() is None
            with contextlib.suppress(OSError):
                return self.ask(status={})
        wait_for(answers, "zone-net to start")
        children = f"/proc/{self.daemon.pid}/task/{self.daemon.pid}/children"
        wait_for(lambda: not sh(f"cat {children}"), "zone-net to look after the running zones")

    def kill(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
        self.daemon = None

    def stream(self, **request):
        """Sends the request at once, and returns an iterator over the answers."""
        asked, answered = (self.messages.GetPrototype(self.messages.pool.FindMessageTypeByName(name))
                           for name in ("hedge.net.Request", "hedge.net.Answer"))
        connection = self.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(DEADLINE)
        connection.connect("/run/hedge/zone-net.sock")
        message = asked(**request).SerializeToString()
        connection.sendall(struct.pack("<I", len(message)) + message)

        def answers():
            with connection, connection.makefile("rb") as incoming:
                while True:
                    answer = answered.FromString(incoming.read(struct.unpack("<I", incoming.read(4))[0]))
                    if answer.HasField("failure"):
                        raise Refusal(answer.failure.text)
                    yield answer
                    if answer.HasField("done"):
                        return
        return answers()

    def ask(self, **request):
        return next(self.stream(**request))

    def open(self, namespace, address, kind):
        with within(namespace):
            made = self.cleanup.enter_context(socket.socket(family_of(address), kind))
        made.settimeout(DEADLINE)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return made

    def listen(self, namespace, address, port, kind=socket.SOCK_STREAM):
        made = self.open(namespace, address, kind)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(256)
        return made

    def tap(self, namespace, interface):
        with within(namespace):
            made = self.cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
            made.bind((interface, 3))
        made.settimeout(DEADLINE)
        return made


class Zone:
    def __init__(self, rig, ports=(), resolvers=(RESOLVER, RESOLVER6), **policy):
        self.rig, self.id, number = rig, str(uuid.uuid4()), next(rig.numbers)
        self.name, self.outer = f"zone{number}", f"hedge-{self.id}"
        rig.cleanup.callback(self.remove)
        pod = [{"name": "K8S_POD_NAMESPACE", "value": "default"}, {"name": "K8S_POD_NAME", "value": "web"}]
        added = rig.ask(zone=self.id, name=self.name, resolvers=resolvers,
                        add={"policy": policy, "ports": ports, "cni_args": pod}).added
        self.address, self.address6 = added.addresses
        mac = json.loads(sh(f"ip -j -n {self.outer} link show eth0"))[0]["address"]
        self.mac = bytes.fromhex(mac.replace(":", ""))
        sh(f"""ip netns add {self.name}
            ip netns exec {self.name} sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
            ip link add name vif{number}.0 type veth peer name eth0 address {mac} netns {self.name}""")
        self.ip("link set eth0 up", f"address add {self.address}/16 dev eth0",
                f"address add {self.address6}/64 dev eth0", f"route add default via {GATEWAY}",
                f"route add default via {GATEWAY6}")
        rig.ask(zone=self.id, join=f"vif{number}.0")
        wait_for(lambda: "state UP" in sh(f"ip -n {self.name} link show eth0"), "the far end to come up")

    def ip(self, *commands):
        sh(f"ip -n {self.name} -batch - <<END\n" + "\n".join(commands) + "\nEND")

    def remove(self):
        if not self.rig.daemon:
            self.rig.start()
        sh(f"[ ! -e /run/netns/{self.name} ] || "
           f"{{ ip -n {self.name} link del eth0; ip netns del {self.name}; }}")
        self.rig.ask(zone=self.id, remove={})

    def change(self, quarantined=False, **policy):
        self.rig.ask(zone=self.id, rules={"policy": policy, "quarantined": quarantined})

    def own(self, peer):
        return self.address6 if ":" in peer else self.address

    def flows(self):
        return [flow for answer in self.rig.stream(flows={"zone": self.id}) for flow in answer.flows.flows]

    def verdict(self, matches):
        """Of the flow that matches and was seen last: a word and its rule."""
        def find():
            return sorted(filter(matches, self.flows()), key=lambda flow: (flow.last_seen_at, flow.verdict))
        flow = wait_for(find, "a flow")[-1]
        return "denied" if flow.verdict else "allowed", flow.rule

    def reach(self, address, port, kind=socket.SOCK_STREAM):
        """Sends a first packet from a new port, and returns the verdict."""
        made = self.rig.open(self.name, address, kind)
        made.setblocking(False)
        made.connect_ex((address, port))
        if kind == socket.SOCK_DGRAM:
            made.send(b"hello")
        own = made.getsockname()[1]
        return self.verdict(
            lambda flow: (flow.zone_port, flow.peer_address, flow.peer_port) == (own, address, port))

    def be_reached(self, namespace, source, port):
        made = self.rig.open(namespace, source, socket.SOCK_STREAM)
        made.bind((source, 0))
        made.setblocking(False)
        made.connect_ex((self.own(source), port))
        theirs = made.getsockname()[1]
        return self.verdict(lambda flow: (flow.zone_port, flow.peer_port) == (port, theirs))

    def connect(self, listener, address=None, port=None):
        """Returns both ends of a connection, which has carried a byte each way."""
        near = self.rig.open(self.name, address or listener.getsockname()[0], socket.SOCK_STREAM)
        near.connect((address, port) if address else listener.getsockname())
        far = self.rig.cleanup.enter_context(listener.accept()[0])
        far.settimeout(DEADLINE)
        exchange(near, far)
        return near, far


def exchange(near, far):
    for sender, receiver in (near, far), (far, near):
        sender.send(b"x")
        assert receiver.recv(1) == b"x"


def has_waiting(receiver):
    receiver.setblocking(False)
    try:
        receiver.recv(1, socket.MSG_PEEK)
        return True
    except BlockingIOError:
        return False
    finally:
        receiver.settimeout(DEADLINE)
