"""Pulls from Debian's docker-registry, and from mocks for what that cannot be made to do."""
import contextlib
import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from support import oci
from support.node import free_port
from support.oci import Image, Index, file, tar
from support.registry import PASSWORD, USER, basic, docker_config, make_certificate

BASE = tar(file("base", os.urandom(300_000)))
APP = Image(BASE, tar(file("app")))
LAYER = APP.layers[0]


@pytest.fixture
def trusting(store, registry):
    store.start(registries={registry.host: {"ca_file": str(registry.certificate)}})
    return store


def pull(store, reference, **options):
    store.image("pull", reference, **options)
    return store.ask("find " + reference)["id"]


def is_layer(request):
    return request.name == oci.digest(LAYER)


@pytest.mark.parametrize("docker", [False, True], ids=["OCI", "Docker"])
def test_index(trusting, registry, docker):
    arm, fancy, plain, proof = (Image(tar(file(name)), docker=docker) for name in "abcd")
    index = Index(("unknown/unknown", proof), ("linux/arm64", arm), ("linux/amd64/v3", fancy),
                  ("linux/amd64", plain), docker=docker)
    assert pull(trusting, registry.push(index, "team/multi"), env=registry.login()) == plain.id
    assert pull(trusting, f"{registry.host}/team/multi@{oci.digest(index.manifest)}",
                env=registry.login()) == plain.id
    foreign = registry.push(Index(("linux/arm64", arm), ("unknown/unknown", proof), docker=docker), "arm")
    assert "is for linux/arm64, not linux/amd64" in trusting.fails("pull", foreign, env=registry.login())


def test_refusals(trusting, registry):
    reference = registry.push(APP, "app")
    assert "needs credentials" in trusting.fails("pull", reference)
    complaint = trusting.fails("pull", reference, env=registry.login("hunter2"))
    assert "wrong user name, password" in complaint and "hunter2" not in complaint + trusting.log()
    assert "manifest nope: not found" in trusting.fails("pull", registry.host + "/app:nope",
                                                        env=registry.login())
    trusting.start()
    assert "is not trusted" in trusting.fails("pull", reference, env=registry.login())


@pytest.mark.parametrize("place", ["hedge/certs.d/{}", "containerd/certs.d/{}", "docker/certs.d/{}",
                                   "ssl/certs"])
def test_host_name_and_trusted_roots(store, registry, place):
    registry.push(APP, "app")
    host, etc = f"registry.test:{registry.port}", store.directory / "etc"
    roots = etc / place.format(host)
    roots.mkdir(parents=True)
    shutil.copy(registry.certificate, roots)
    oci.run("openssl", "rehash", roots)
    (etc / "hosts").write_text("127.0.0.1 registry.test\n")
    (etc / "nsswitch.conf").write_text("hosts: files\n")
    store.start(etc=etc)
    login = docker_config(store.directory, host, auth=basic(USER, PASSWORD))
    assert pull(store, host + "/app", env=login) == APP.id


def test_large_image_needs_little_memory(trusting, registry):
    client = trusting.spawn("pull", "-q", registry.push_large("large", 1024), env=registry.login())
    peaks = {}
    while client.poll() is None:
        for pid in trusting.helpers():
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{pid}/status").read_text()
                if "1900000000" in status:
                    peaks[pid] = int(status.split("VmHWM:")[1].split()[0])
                    assert b"s3cret" not in b"".join(Path(f"/proc/{pid}/{name}").read_bytes()
                                                     for name in ("cmdline", "environ"))
        time.sleep(0.01)
    assert client.returncode == 0, client.communicate()
    assert len(peaks) == 2 and max(peaks.values()) < 30 * 1024


def test_nothing_is_fetched_twice(store, mock):
    server = mock()
    clients = [store.spawn("pull", server.add(APP)) for _ in range(5)]
    assert [client.wait(timeout=60) for client in clients] == [0] * 5
    sibling = Image(BASE, tar(file("sibling")), BASE)
    assert pull(store, server.add(sibling, "2")) == sibling.id
    assert len(server.requests_for(LAYER)) == len(server.requests_for(APP.config)) == 1


def test_progress(store, mock):
    _, progress = store.spawn("pull", mock().add(APP)).communicate(timeout=60)
    assert all(word in progress.decode() for word in (oci.digest(LAYER)[7:19], "Downloading", "Unpacking"))


def demand_tokens(server, issuer, is_welcome, uses):
    """Each token is good for that many requests."""
    tokens = {}

    def issue(request):
        assert request.fields["service"] == "a, b" and request.fields["scope"] == "repository:app:pull"
        if not is_welcome(request):
            return request.reply(401)
        token = os.urandom(8).hex()
        tokens["Bearer " + token] = uses
        return request.reply(200, json.dumps({"access_token" if request.command == "POST" else "token":
                                              token}).encode())

    def check(request):
        token = request.headers["Authorization"]
        if tokens.get(token):
            tokens[token] -= 1
            return False
        return request.reply(401, headers={"WWW-Authenticate": f'Bearer realm="{issuer.url}/token",'
                                                               'service="a, b"'})

    server.intercept, issuer.intercept = check, issue
    return tokens


@pytest.mark.parametrize("login, is_welcome", [
    ({}, lambda request: "Authorization" not in request.headers),
    ({"auth": basic("u", "p")},
     lambda request: request.headers["Authorization"] == "Basic " + basic("u", "p")),
    ({"identitytoken": "a&b"}, lambda request: request.fields.get("refresh_token") == "a&b"),
], ids=["anonymous", "password", "identity token"])
def test_tokens_that_expire(store, mock, login, is_welcome):
    server = mock()
    tokens = demand_tokens(server, mock(), is_welcome, uses=2)
    wrong = docker_config(store.directory / "wrong", server.host, auth=basic("u", "wrong"))
    assert "wrong user name, password or token" in store.fails("pull", server.add(APP), env=wrong)
    assert pull(store, server.add(APP), env=docker_config(store.directory, server.host, **login)) == APP.id
    assert len(tokens) == 2


def test_redirect_keeps_credentials_at_home(store, mock):
    server, storage = mock(), mock()
    storage.add(APP)

    def redirect(request):
        if not request.headers["Authorization"]:
            return request.reply(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        place = {"blobs": "/moved/", "moved": storage.url + "/stored/"}.get(request.kind)
        return place and request.reply(307, b"moved", {"Location": place + request.name + "?key=signed"})

    server.intercept = redirect
    login = docker_config(store.directory, server.host, auth=basic("u", "p"))
    for challenge in (f'Bearer realm="{storage.url}/token"', 'Basic realm="x"'):
        storage.intercept = lambda request: request.reply(401, headers={"WWW-Authenticate": challenge})
        complaint = store.fails("pull", server.add(APP), env=login)
        assert "access denied" in complaint and "signed" not in complaint
    storage.intercept = lambda request: False
    assert pull(store, server.add(APP), env=login) == APP.id
    assert {headers["Authorization"] for _, _, headers in storage.seen} == {None}


def redirect_blobs(server, target):
    """After whatever the server does already."""
    check = server.intercept
    server.intercept = lambda request: check(request) or request.kind == "blobs" and request.reply(
        307, headers={"Location": target.url + request.path})


@pytest.mark.parametrize("login", [{"auth": basic("u", "p")}, {"identitytoken": "mine"}],
                         ids=["password", "identity token"])
@pytest.mark.parametrize("uses", [100, 2], ids=["lasting", "expiring"])
def test_redirect_to_hosts_that_want_tokens(store, mock, login, uses):
    def is_anonymous(request):
        return not request.headers["Authorization"] and "refresh_token" not in request.fields

    hosts = server, first, second, storage = [mock() for _ in range(4)]
    issued = [demand_tokens(server, mock(), lambda request: not is_anonymous(request), uses),
              demand_tokens(first, mock(), is_anonymous, uses),
              demand_tokens(second, mock(), is_anonymous, uses), {}]
    for host, target in itertools.pairwise(hosts):
        redirect_blobs(host, target)
    storage.add(APP)
    assert pull(store, server.add(APP), env=docker_config(store.directory, server.host, **login)) == APP.id
    for host, tokens in zip(hosts, issued):
        assert {headers["Authorization"] for _, _, headers in host.seen} == {None, *tokens}
    assert [len(tokens) > 1 for tokens in issued[:3]] == [uses == 2] * 3


def test_redirect_to_a_host_that_refuses_its_own_token(store, mock):
    server, storage = mock(), mock()
    tokens = demand_tokens(storage, mock(), lambda request: True, uses=0)
    redirect_blobs(server, storage)
    assert "access denied: a redirect from" in store.fails("pull", server.add(APP))
    assert len(tokens) == 1


def test_mirrors(store, mock):
    origin, empty, corrupt, good = (mock(tls=tls) for tls in [None] * 3 + [make_certificate(store.directory)])
    for server in (origin, corrupt, good):
        server.add(APP)
    corrupt.content[oci.digest(LAYER)] = LAYER[::-1]
    empty.intercept = lambda request: request.reply(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
    mirrors = [f"http://127.0.0.1:{free_port()}", empty.url, corrupt.url, good.url + "/"]
    store.start(registries={origin.host: {"mirrors": mirrors, "plain_http": True},
                            good.host: {"ca_file": str(store.directory / "ca.crt")}})
    login = docker_config(store.directory, origin.host, auth=basic("u", "p"))
    assert pull(store, origin.host + "/app", env=login) == APP.id
    assert not origin.seen and len(good.requests_for(LAYER)) == 1
    assert pull(store, origin.add(Image(tar(file("new"))), "new"), env=login)
    assert not any(headers["Authorization"] for _, _, headers in empty.seen + good.seen)


def test_proxy(store, mock):
    proxy = mock()
    proxy.add(APP)
    store.start(env={"HTTP_PROXY": proxy.url}, registries={"registry.invalid": {"plain_http": True}})
    assert pull(store, "registry.invalid/app") == APP.id
    assert {headers["Host"] for _, _, headers in proxy.seen} == {"registry.invalid"}


@pytest.mark.parametrize("ranges", [True, False], ids=["resumed", "restarted"])
def test_broken_connections(store, mock, ranges):
    server, cuts = mock(), iter([40_000] * (7 if ranges else 2))
    server.intercept = lambda request: is_layer(request) and request.serve(next(cuts, None), ranges)
    assert pull(store, server.add(APP)) == APP.id
    assert server.requests_for(LAYER)[-1]["Range"] == ("bytes=280000-" if ranges else "bytes=40000-")


def test_busy_registry(store, mock):
    server, statuses = mock(), itertools.chain([429, 503], itertools.repeat(None))
    server.intercept = lambda request: (status := next(statuses)) and request.reply(
        status, headers={"Retry-After": 1})
    start = time.monotonic()
    assert pull(store, server.add(APP)) == APP.id
    assert time.monotonic() - start >= 2
    server.intercept = lambda request: request.reply(429)
    assert "too many requests" in store.fails("pull", server.add(APP))


def stall_once(server):
    def stall(request):
        if is_layer(request) and len(server.requests_for(LAYER)) == 1:
            return request.serve(send=1000) and server.closing.wait()
    server.intercept = stall


def test_stalled_download(store, mock):
    server = mock()
    stall_once(server)
    assert pull(store, server.add(APP)) == APP.id


def test_cancelled_pull(store, mock):
    server = mock()
    stall_once(server)
    client = store.spawn("pull", server.add(APP))
    store.wait_until(lambda: server.requests_for(LAYER))
    client.kill()
    client.communicate()
    store.wait_until(lambda: store.snapshot() == ([], [], []))


BAD_ANSWERS = {
    "corrupt layer": (lambda request: is_layer(request) and request.reply(200, LAYER[::-1]), "wrong digest"),
    "long layer": (lambda request: is_layer(request) and request.reply(200, LAYER + b"x"), "wrong size"),
    "short layer": (lambda request: is_layer(request) and request.reply(200, LAYER[:-1]), "wrong size"),
    "missing layer": (lambda request: is_layer(request) and request.reply(404), "not found"),
    "corrupt manifest": (lambda request: request.reply(200, APP.manifest, {"Docker-Content-Digest": APP.id}),
                         "wrong digest"),
    "huge manifest": (lambda request: request.reply(200, bytes(5 << 20)), "larger than the limit"),
    "web page": (lambda request: request.reply(200, b"<html>"), "not valid JSON"),
    "schema 1": (lambda request: request.reply(200, b'{"schemaVersion":1}'), "schema 1"),
    "chart": (lambda request: request.reply(200, b'{"config":{"mediaType":"helm"}}'),
              "not a container image"),
    "bad digest": (lambda request: request.reply(200, b'{"config":{"digest":"sha256:../x"}}'),
                   "not a SHA-256"),
    "redirect loop": (lambda request: request.reply(302, headers={"Location": request.path}), "redirects"),
}


@pytest.mark.parametrize("fault", BAD_ANSWERS)
def test_bad_answer(store, mock, fault):
    server = mock()
    server.intercept, cause = BAD_ANSWERS[fault]
    assert cause in store.fails("pull", server.add(APP))


def test_digest_that_was_asked_for_is_checked(store, mock):
    server = mock()
    server.add(APP, APP.id)
    assert "wrong digest" in store.fails("pull", f"{server.host}/app@{APP.id}")


def test_another_architecture_costs_no_layer(store, mock):
    server = mock()
    assert "linux/s390x" in store.fails("pull", server.add(Image(BASE, architecture="s390x")))
    assert not server.requests_for(LAYER)
