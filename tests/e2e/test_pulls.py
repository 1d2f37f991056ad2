"""One pull on a node through all that a public registry may ask for. tests/images tries each in depth."""
import json

from support import oci
from support.mock_registry import MockRegistry

# Nothing listens there.
ORIGIN = "127.0.0.1:1"


def test_a_mirror_with_tokens_redirects_and_a_hiccup_serves_the_right_platform(node):
    ours, foreign = (oci.Image(oci.busybox_layer(), oci.tar(oci.file("platform", name)))
                     for name in (b"amd64", b"arm64"))
    hiccups = [503]

    def intercept(request):
        if request.name == "token":
            return request.reply(200, json.dumps({"token": "granted"}).encode())
        if request.headers["Authorization"] != "Bearer granted":
            return request.reply(401, headers={"WWW-Authenticate": f'Bearer realm="{mirror.url}/token"'})
        if request.kind == "blobs":
            return request.reply(307, headers={"Location": "/stored/" + request.name})
        return request.kind == "stored" and hiccups and request.reply(hiccups.pop())

    with MockRegistry(port=node.registry_port) as mirror, \
            node.configured(f"registries:\n  '{ORIGIN}':\n    mirrors: ['{mirror.url}']\n"):
        mirror.add(ours, "ours")
        mirror.add(oci.Index(("linux/arm64", foreign), ("linux/amd64", ours)))
        mirror.intercept = intercept
        assert node.zonectl("run", "--rm", f"{ORIGIN}/app", "cat", "/platform").stdout == b"amd64"
    assert not hiccups
    node.zonectl("image", "rm", f"{ORIGIN}/app")
