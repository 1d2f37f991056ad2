"""seeds.py DIRECTORY: writes the inputs from which each fuzz target starts, and which `make test` replays.
A fault that fuzzing finds gets its input here."""

import json
import struct
import sys
import zlib
from pathlib import Path

from support import oci

SOUND, BAD = "sound", "bad"
SPDY_DICTIONARY_ID = 0xe3c6a7c2


def part(data):
    return struct.pack("<H", len(data)) + data


def ring():
    publish, grant_epoch, call, put_off, pump = b"\0", b"\3\1", b"\4\1\0\1", b"\5\1", b"\1"

    def frame(kind, stream=0, payload=b"", offset=0):
        return publish + part(struct.pack("<4IQ", kind, stream, len(payload), len(payload), offset) +
                              payload) + pump

    up = grant_epoch + frame(1, payload=struct.pack("<IIQQ", 1, 1, 7, 0))
    yield SOUND, up + frame(2, 1, b"one") + put_off + frame(2, 1, b"two", 67) + put_off + frame(6)
    yield SOUND, up + call + frame(4, 1 << 31, offset=65) + frame(2, 1 << 31, b"x") + frame(5, 1 << 31)
    yield BAD, up + frame(2, 1, b"one") + frame(2, 1, b"one")


def field(number, value):
    """Of a protobuf message, and under 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def messages():
    def steps(*pairs):
        return b"".join(bytes([step]) + part(data) for step, data in pairs)

    report, output, others_output, call, answer, console = range(6)
    done, out, ended = field(1, b""), field(4, b"text"), field(6, field(1, 9))
    yield SOUND, steps((report, field(7, field(1, 9) + field(3, field(1, 1)) + field(4, field(1, 5)))),
                       (report, field(8, field(1, 5) + field(2, 1) + field(3, b"sh -c"))),
                       (output, out), (output, ended), (console, b"\x10\0"))
    yield SOUND, steps((call, b"\0"), (answer, field(3, b"")), (answer, out), (answer, ended),
                       (call, b"\1"), (answer, field(9, b"")), (answer, field(10, b"")), (answer, done))
    yield SOUND, steps((call, b"\2"), (answer, out), (answer, field(2, field(2, b"no\x1b"))),
                       (call, b"\3"), (answer, field(15, field(1, 5))), (call, b"\4"),
                       (answer, field(11, b"")))
    yield BAD, steps((others_output, out))


def xenstore():
    def reply(kind, text):
        return struct.pack("<4I", kind, 0, 0, len(text)) + text

    yield SOUND, reply(15, b"data/idm\0idm\0") + reply(2, b"2 8 9")
    yield BAD, reply(2, b"2 8 99999999999")
    yield BAD, reply(16, b"EACCES\0")


def file_server():
    def request(opcode, arguments, node=1):
        return part(struct.pack("<IIQQ4I", 40 + len(arguments), opcode, 2, node, 0, 0, 0, 0) + arguments)

    yield SOUND, (request(35, struct.pack("<4I", 0o102, 0o100644, 0, 0) + b"file\0") +
                  request(9, struct.pack("<II", 0o755, 0) + b"directory\0") + request(6, b"link\0..\0") +
                  request(1, b"link\0") + request(12, struct.pack("<Q", 1) + b"link\0other\0") +
                  request(27, bytes(8)) + request(10, b"other\0"))
    for number in 0, 1:
        yield SOUND, b"".join(request(opcode, struct.pack("<QQI", number, 0, 64) + bytes(108),
                                      node=number + 1)
                              for opcode in (3, 4, 15, 16, 17, 20, 23, 25, 31, 32, 43, 44, 46))
    yield BAD, request(1, b"endless")


def logs():
    def record(kind, position, body):
        return struct.pack("<BBHIQQ", 1, kind, 0, len(body), 5, position) + body

    yield SOUND, part(record(1, 70, b"out\n") + record(2, 140, b"torn")[:-1]) + record(3, 210, bytes(8))
    yield BAD, part(record(9, 70, b""))


def spdy_session():
    def control(kind, payload):
        return struct.pack(">HHI", 0x8003, kind, len(payload)) + payload

    words = (b"streamtype", b"stdin", b"port", b"80", b"requestid", b"0")
    plain = struct.pack(">I", 3) + b"".join(struct.pack(">I", len(word)) + word for word in words)
    stored = zlib.compressobj(0, wbits=-15)
    block = struct.pack(">HI", 0x78bb, SPDY_DICTIONARY_ID) + stored.compress(plain)
    return (control(1, struct.pack(">IIH", 1, 0, 0) + block + stored.flush(zlib.Z_SYNC_FLUSH)) +
            control(6, struct.pack(">I", 1)) + struct.pack(">II", 1, 1 << 24 | 4) + b"data" +
            control(3, struct.pack(">II", 1, 5)))


def spdy():
    yield SOUND, b"\x20" + spdy_session()
    yield BAD, b"\0" + spdy_session().replace(b"\x80\3", b"\x80\2", 1)


def websocket():
    def frame(first, payload):
        return struct.pack(">BB", first, 0x80 | len(payload)) + bytes(4) + payload

    yield SOUND, b"\0\5" + frame(0x02, b"\0in") + frame(0x89, b"ping") + frame(0x80, b"put")
    yield SOUND, b"\1\5" + frame(0x82, b"\0input") + frame(0x82, b"\xff\0")
    yield SOUND, b"\2\5" + frame(0x81, b"0aW5wdXQ=")
    yield SOUND, b"\4\5" + frame(0x82, spdy_session()[:60]) + frame(0x82, spdy_session()[60:])
    yield BAD, b"\2\5" + frame(0x81, b"0!!!!")


def stream_options():
    yield SOUND, b"v9.channel.k8s.io, v4.channel.k8s.io"
    yield SOUND, b'{"Width":80,"Height":24}\n{"Width":1,"Height":2}'
    yield BAD, b"[1]"


QUESTION = b"\3www\4good\7example\0\0\1\0\1"
QUERY = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + QUESTION
ANSWER = (struct.pack(">6H", 7, 0x8180, 1, 2, 0, 0) + QUESTION +
          struct.pack(">3HIH", 0xc00c, 5, 1, 60, 6) + b"\3cdn\xc0\x10" +
          struct.pack(">3HIH4B", 0xc000 + len(QUERY) + 12, 1, 1, 300, 4, 192, 0, 2, 7))


def dns():
    yield SOUND, ANSWER
    yield BAD, ANSWER.replace(b"\3cdn\xc0\x10", b"\3cdn\xc0\x2e")


def name_filter():
    def ipv4(is_sent, protocol, transport):
        header = struct.pack(">HBBH4xBB10x", 0x800, 0x45, 0, 20 + len(transport), 64, protocol)
        return bytes([is_sent]) + part(bytes(12) + header + transport)

    def ipv6(is_sent, protocol, transport):
        header = struct.pack(">HIHBB32x", 0x86dd, 6 << 28, len(transport), protocol, 64)
        return bytes([is_sent]) + part(bytes(12) + header + transport)

    def udp(message):
        return struct.pack(">4H", 53, 53, 8 + len(message), 0) + message

    def tcp(flags, sequence, acknowledged, message=b""):
        framed = message and struct.pack(">H", len(message)) + message
        return struct.pack(">HHIIH6x", 53, 53, sequence, acknowledged, 0x5000 | flags) + framed

    yield SOUND, ipv4(True, 17, udp(QUERY)) + ipv4(False, 17, udp(ANSWER))
    yield SOUND, (ipv6(True, 6, tcp(2, 0, 0)) + ipv6(False, 6, tcp(18, 0, 1)) +
                  ipv6(True, 6, tcp(16, 1, 1, QUERY)) + ipv6(False, 6, tcp(16, 1, 3 + len(QUERY), ANSWER)))
    yield BAD, ipv4(True, 17, udp(QUERY.replace(b"good", b"evil"))) + ipv4(False, 17, udp(ANSWER))


def probes():
    def segment(flags, payload=b"", words=5, from_zone=False):
        ends = (2, 1, 80, 4000) if from_zone else (1, 2, 4000, 80)
        tcp = struct.pack(">HHIIBBHHH", *ends[2:], not flags & 2, 0, 0x50, flags, 9000, 0, 0) + payload
        ip = struct.pack(">BBHIBBHII", 0x40 | words, 0, 20 + len(tcp), 0, 64, 6, 0, *ends[:2])[:4 * words]
        return bytes([from_zone]) + part(bytes(12) + b"\x08\0" + ip + tcp)

    def exchange(request, answer):
        return (segment(2) + segment(18, from_zone=True) + segment(16, request) +
                segment(16, answer, from_zone=True) + segment(17))

    settings, last_data = b"\0\0\0\4\0\0\0\0\0", b"\0\0\7\0\1\0\0\0\1\0\0\0\0\2\x08\1"
    yield SOUND, exchange(b"GET / HTTP/1.1\r\nUser-Agent: kube-probe/1\r\n\r\n", b"HTTP/1.1 200 OK\r\n")
    yield SOUND, exchange(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + last_data, settings + last_data)
    yield BAD, exchange(b"\x16\3\1\0\4\1\0\0\0", b"\x15\3\3")
    yield BAD, segment(2) + segment(16, b"GET /hook HTTP/1.1\r\n\r\n")
    yield BAD, segment(2, words=3)


def manifest():
    image = oci.Image(oci.tar(), run_config={
        "Env": ["A=1"], "Cmd": ["sh"], "Entrypoint": ["env"], "User": "1", "WorkingDir": "/",
        "StopSignal": "SIGINT", "Volumes": {"/v": {}}})
    index = oci.Index(("linux/arm/v7", image), ("linux/amd64", image))
    for document in image.manifest, image.config, index.manifest:
        yield SOUND, document
    yield BAD, image.manifest.replace(b"sha256:", b"sha256:../")


def layers():
    def trimmed(*entries):
        """Without the padding, which would take most of the changes."""
        archive = oci.tar(*entries).rstrip(b"\0")
        return archive + bytes(-len(archive) % 512 + 1024)

    first = trimmed(oci.directory("a"), oci.file("a/file", b"text", xattrs={"user.note": b"x"}),
                    oci.symlink("kernel", "a/../a"))
    yield SOUND, part(first) + trimmed(oci.hardlink("kernel/image", "a/file"), oci.file("a/.wh.file"),
                                       oci.file("b/.wh..wh..opq"))
    yield BAD, part(first) + trimmed(oci.file("../outside"))


def kernel():
    note, names = struct.pack("<3I4sQ", 4, 8, 1, b"Xen", 0), b"\0start\0\0"
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 0xffffffff81000000, 16)
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHIQQQI6H", 2, 62, 1, 0, 64, 232, 0, 64, 56, 2, 64, 2, 0)
    segments = (struct.pack("<II6Q", kind, 0, 176, 0, 0, len(note), len(note), 4) for kind in (1, 4))
    sections = (struct.pack("<II4QIIQQ", 0, 2, 0, 0, 200, len(symbol), 1, 0, 8, len(symbol)),
                struct.pack("<II4QIIQQ", 0, 3, 0, 0, 224, len(names), 0, 0, 1, 0))
    elf = b"".join([header, *segments, note, symbol, names, *sections])
    yield SOUND, elf
    yield SOUND, bytes(0x1f1) + b"\1" + struct.pack("<16x4sH64xII", b"HdrS", 0x20f, 0, 16).ljust(600, b"\0")
    yield SOUND, b"\xef\xbb\xbfKERNEL_VERSION='6.1'\r\n"
    yield SOUND, b"fs/ext4.ko: fs/jbd2.ko\nblock/xen-blkfront.ko.xz:\n"
    yield BAD, elf.replace(b"Xen", b"GNU")


def reference():
    yield SOUND, b"busybox"
    yield SOUND, b"library/" + oci.digest(b"").encode()
    yield SOUND, b"[::1]:5000/a/b__c:1.0@" + oci.digest(b"").encode()
    yield SOUND, b'Bearer realm="https://auth.example/\\"",scope=a:pull'
    yield BAD, b"registry.example/../b"
    yield BAD, b"Owner/image"


def annotations():
    yield SOUND, (b"hedge/memory=1.5Gi\0Hedge/Egress=*.example:443, deny 10.0.0.0/8\0hedge/packet-rate=100\0"
                  b"kubernetes.io/ingress-bandwidth=1M\0dev.edera/kernel=hedge/kernel:default")
    yield BAD, b"hedge/memroy=64"


def seccomp():
    rule = {"names": ["read", "clone"], "action": "SCMP_ACT_ALLOW",
            "args": [{"index": 0, "value": 1, "valueTwo": 1, "op": "SCMP_CMP_MASKED_EQ"}]}
    yield SOUND, json.dumps({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "syscalls": [rule],
                             "architectures": ["SCMP_ARCH_X86"],
                             "flags": ["SECCOMP_FILTER_FLAG_LOG"]}).encode()
    yield BAD, b'{"defaultAction": 1}'


def checkpoint():
    def inside(slot):
        zone = b"\xd0\x01\x01" + b"\x8a\x02\x02" + field(3, 1)  # possible_cpus, and sleep with memory_bytes
        mounts = field(15, field(1, field(1, 2) + field(2, b"/a")) + field(3, b"/b"))
        running = field(1, field(1, b"main") + field(2, 1) + field(5, b"") + mounts)
        manifest = (field(1, zone) +
                    field(2, running + field(2, 1) + field(3, slot) + field(4, b"") + field(5, b"")) +
                    field(3, field(1, field(1, 3)) + field(2, 1) + field(4, b"")) + field(4, field(1, 3)) +
                    field(5, b"") + field(6, 1) + field(7, 1))
        rest = struct.pack("<QQcQQ", 3, 1, b"x", 9, 0)
        return b"\1" + struct.pack("<QQ", 0, len(manifest)) + manifest + rest

    yield SOUND, inside(2)
    yield BAD, inside(1)
    yield BAD, b"\0HEDGECKP\1\0\0\0\x28\xb5\x2f\xfd\x24\0\1\0\0\x99\xe9\xd8\x51"


def migration():
    def piece(offset, rest):
        return part(field(9, field(1, field(1, 1) + field(2, 2)) + field(2, 100) + field(3, offset) + rest))

    def offer(address):
        kept = field(1, b"lan") + field(3, b"02:00:00:00:00:01") + field(4, address) + field(4, b"fd00::2/64")
        return part(field(2, field(4, kept)))

    yield SOUND, offer(b"10.0.0.2/24") + piece(3, field(4, b"data")) + piece(0, field(5, 9))
    yield SOUND, piece(0, b"") + piece(0, field(6, 1))
    yield BAD, offer(b"10.0.0.2/33")
    yield BAD, piece(99, field(4, b"data"))


def offers():
    yield SOUND, b"card 52:54:00:12:34:56\n"
    yield SOUND, b"disk eui-1 4096 512\ndisk t10-ATA-2 8192 4096\n"
    yield BAD, b"card 52:54:00:12:34:56\n" * 2
    yield BAD, b"disk a 512 512\n" * 17
    yield BAD, b"disk " + b"a" * 300
    for fields in (b"../a 512 512", b".. 512 512", b"a 0 512", b"a 513 512", b"a 1536 768", b"a 512",
                   b"a\0 512 512"):
        yield BAD, b"disk " + fields + b"\n"


def policy():
    yield SOUND, b"allow 10.0.0.0/8:80-90/tcp, deny [2001:db8::/32]:53/udp\r\n*.Example.:443,*/icmp"
    yield SOUND, b"db:5432=unix:/run/db.sock"
    yield SOUND, b"1.5Gi"
    yield BAD, b"10.0.0.0/33"


def configuration():
    text = ("zones: {memory: 1.5GiB, start_timeout: 2m}\r\nNetwork:\r\n  egress: &rules ['*:443']\r\n"
            "  ingress: *rules\r\nmetrics: {listen: '[::1]:9'}\r\n"
            "registries:\r\n  a.example: {mirrors: 'https://b.example', plain_http: yes}\r\n")
    yield SOUND, text.encode("utf-8-sig")
    yield SOUND, text.encode("utf-16")
    yield BAD, b"zones: &a [*a]"
    yield SOUND, b"drivers: {Uplink: {kind: Network, device: 01:00.0}, b: {kind: storage, device: 02:00.0}}"
    yield BAD, b"drivers: {a: {kind: network, device: '01:00.0'}, b: {kind: storage, device: '0000:01:00.0'}}"
    yield BAD, b"drivers: {a: {kind: network}}"
    yield BAD, b"drivers: {a: }"
    yield BAD, b"drivers: {a: {kind: gpu, device: '01:00.0'}}"
    yield BAD, b"drivers: {../a: {kind: network, device: '01:00.0'}}"
    yield SOUND, b"gpus: {'0A:00.0': {wiper: None, files: [/dev/dri/*, /dev/kfd]}, '0b:00.0': {wiper: own}}"
    yield BAD, b"gpus: {'01:00.0': }"
    yield BAD, b"gpus: {card: {wiper: none}}"
    yield BAD, b"gpus: {'01:00.0': {wiper: none, files: /dev/../etc/*}}"
    yield BAD, b"gpus: {'01:00.0': {wiper: none}, '0000:01:00.0': {wiper: none}}"
    both = b"gpus: {'01:00.0': {wiper: none}}\n", b"drivers: {a: {kind: network, device: '01:00.0'}}\n"
    yield BAD, b"".join(both)
    yield BAD, b"".join(reversed(both))


for target in (ring, messages, xenstore, file_server, logs, spdy, websocket, stream_options, dns, name_filter,
               probes, manifest, layers, kernel, reference, annotations, seccomp, checkpoint, migration,
               offers, policy, configuration):
    directory = Path(sys.argv[1], target.__name__.replace("_", "-"))
    directory.mkdir(parents=True)
    for number, (kind, content) in enumerate(target()):
        (directory / f"{kind}-{number}").write_bytes(content)
