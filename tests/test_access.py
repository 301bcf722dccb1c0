"""Who may see and change a device over HTTP: with no secret, with the key and with the secret."""

import errno
import shutil
import socket
import ssl
import stat
import zipfile
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import cv2
import pytest
import urllib3
import yaml
from aiohttp import web

from mote_edge import MoteError
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.web import guard, secret
from mote_edge.runtime.web.routes import Access, Route
from mote_edge.runtime.web.secret import KEY, SECRET, Secrets
from mote_edge.runtime.web.server import ServerSettings, WebServer
from tests.browsing import PHONE, enter, fits, loaded, open_page, reads, tap, texts
from tests.conftest import ROOT, must
from tests.discs import scene
from tests.miniatures import picture
from tests.servers import certificate, eventually, free_port, get, post
from tests.streaming import running
from tests.taught import opened, photos

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

DESCRIBED = yaml.load((ROOT / "runtime/web/openapi.yaml").read_text(), yaml.CSafeLoader)
OPERATIONS = {
    (method.upper(), path): {name for each in told.get("security", DESCRIBED["security"]) for name in each}
    for path, methods in DESCRIBED["paths"].items()
    for method, told in methods.items()
}
"""Which of "key" and "secret" open each operation, by the file. With neither, it is open to all."""
TEACHING = ("/teach", "/feedback")
EVERYWHERE = ("0.0.0.0", 0)
PNG = cv2.imencode(".png", picture("red"))[1].tobytes()
OWN_KEY, OWN_SECRET = "a key for the tills", "the owner's secret"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def kept(folder, name):
    return (folder / ".taught" / name).read_text().strip()


def ask(stream, method, path, headers=None, **sent):
    address = stream.page + path[1:].replace("{file}", "main.js").replace("{id}", "none")
    return urllib3.request(method, address, headers=headers, retries=False, timeout=60, **sent)


@pytest.fixture
def folder(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "device")


@pytest.fixture
def serve(folder):
    with ExitStack() as stack:
        pipeline = stack.enter_context(closing(Pipeline(folder, Setup("onnxruntime", 1))))
        yield lambda *sources, **settings: stack.enter_context(
            running(pipeline, *sources, **{"bundle": folder, "http": EVERYWHERE, **settings})
        )


def test_the_file_lists_the_servers_routes_and_opens_no_more_than_it_should(serve):
    routes = serve().server.application.router.routes()
    assert {(each.method, each.resource.canonical) for each in routes if each.method != "HEAD"} == set(
        OPERATIONS
    )
    assert {path for (_, path), keys in OPERATIONS.items() if not keys} == {
        "/",
        "/page/files/{file}",
        "/healthz",
    }
    keyed = {(method, path) for (method, path), keys in OPERATIONS.items() if "key" in keys}
    assert {path for method, path in keyed if method != "GET"} == {
        "/classify",
        "/feedback",
        "/trigger",
        "/v1/vision/detection",
    }
    assert not any(path.startswith("/teach") for _, path in keyed)


@pytest.mark.parametrize("teach", [True, False], ids=["teach", "no teach"])
def test_every_route_with_no_secret_with_the_key_and_with_the_secret(serve, folder, camera, teach):
    stream = serve(camera.url, teach=teach)
    key, owner = kept(folder, "key"), kept(folder, "secret")
    strangers = [{}, bearer(""), bearer("é"), bearer(key[:-1]), {"Authorization": f"Basic {owner}"}]
    for (method, path), keys in OPERATIONS.items():
        for how in ("GET", "HEAD") if method == "GET" else (method,):
            refusals = [ask(stream, how, path, headers) for headers in strangers]
            assert {each.status for each in refusals} == {401 if keys else 200}, path
            assert not keys or refusals[0].headers["WWW-Authenticate"] == "Bearer"
    assert (stream.seen.of("trigger_answered"), stream.seen.of("counts_reset")) == ([], [])
    for name, token in {"key": key, "secret": owner}.items():
        for (method, path), keys in OPERATIONS.items():
            refused = (keys and name not in keys) or (path.startswith(TEACHING) and not teach)
            status = ask(stream, method, path, bearer(token)).status
            assert status == 403 if refused else status not in (401, 403, 500), (name, path, status)
    assert len(eventually(lambda: stream.seen.of("counts_reset"))) == 1
    for method, path in (("GET", "/nothing"), ("DELETE", "/healthz"), ("POST", "/")):
        assert ask(stream, method, path).status == 401


@pytest.mark.parametrize("teach", [True, False], ids=["teach", "no teach"])
def test_every_route_on_loopback(serve, folder, camera, teach):
    stream = serve(camera.url, teach=teach, http=("127.0.0.1", 0))
    for (method, path), keys in OPERATIONS.items():
        status = ask(stream, method, path).status
        if teach and (keys == {"secret"} or path == "/feedback"):
            assert status == 401, path
        else:
            assert status == 403 if path.startswith(TEACHING) else status not in (401, 403, 500), path
    assert [(folder / ".taught" / name).exists() for name in ("secret", "key")] == [teach, teach]


def test_a_new_route_is_closed_however_it_is_added(tmp_path, monkeypatch):
    async def new(_):
        return web.json_response({})

    add_routes = web.Application.add_routes
    monkeypatch.setattr(
        web.Application, "add_routes", lambda self, routes: add_routes(self, [*routes, web.get("/bare", new)])
    )
    with closing(
        WebServer(ServerSettings(*EVERYWHERE, bundle=tmp_path), [Route("GET", "/new", new)])
    ) as server:
        callers = {}, bearer(kept(tmp_path, "key")), bearer(kept(tmp_path, "secret"))
        for path, statuses in {"new": [401, 403, 200], "bare": [401, 404, 404]}.items():
            assert [get(f"http://127.0.0.1:{server.port}/{path}", **each)[0] for each in callers] == statuses


def test_deepstack_takes_the_key_in_its_form_and_no_other_route_does(serve, folder, caplog):
    stream, key, image = serve(), kept(folder, "key"), ("image", ("image", PNG))
    for fields in ([("api_key", key), image], [image, ("api_key", kept(folder, "secret"))]):
        reply = ask(stream, "POST", "/v1/vision/detection", fields=fields).json()
        assert [each["label"] for each in reply["predictions"]] == ["red"]
    for fields in ([image], [("api_key", ""), image], [("api_key", "wrong"), image], [("a", "")] * 20):
        reply = ask(stream, "POST", "/v1/vision/detection", fields=fields)
        assert (reply.status, reply.json()["success"]) == (401, False)
    assert caplog.text.count("Give it the key as api_key") == 1
    assert ask(stream, "POST", "/v1/vision/detection", fields={"api_key": key}).status == 400
    assert ask(stream, "POST", "/classify", fields=[("api_key", key), image]).status == 401
    assert len(eventually(lambda: len(stream.seen.sent) >= 2 and stream.seen.sent)) == 2


def test_strangers_use_up_no_limit_of_those_with_the_key(serve, folder, monkeypatch):
    stream, key = serve(), bearer(kept(folder, "key"))
    monkeypatch.setattr(guard, "POSTS_A_SECOND", 2)
    with ExitStack() as stack:
        for _ in range(guard.MOST_WAITING):  # forms that never come
            stalled = stack.enter_context(closing(HTTPConnection("127.0.0.1", stream.server.port)))
            form = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": "100"}
            stalled.request("POST", "/v1/vision/detection", headers=form)
        assert {post(f"{stream.page}classify", PNG)[0] for _ in range(10)} == {401}
        assert post(f"{stream.page}classify", PNG, **key)[0] == 200


def test_health_tells_a_stranger_no_address_or_name(serve, folder, camera):
    stream = serve(camera.url)
    camera.plugged = False
    eventually(lambda: get(f"{stream.page}healthz")[0] == 503)
    assert ask(stream, "GET", "/healthz").json() == {
        "ok": False,
        "well": False,
        "cause": None,
        "sources": [],
        "problems": [],
        "device": None,
    }
    assert ask(stream, "GET", "/healthz?region=other").json() == {"error": "no such source or region"}
    (source,) = ask(stream, "GET", "/healthz", bearer(kept(folder, "key"))).json()["sources"]
    assert (source["source"], source["ok"]) == (camera.url, False)


def test_it_answers_only_to_its_own_names(serve, folder, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Till1.shop.example")
    stream, key = serve(http_host=["proxy.example"]), bearer(kept(folder, "key"))
    own = ["192.0.2.7:8080", "[2001:db8::7]", "localhost", "till1", "TILL1.local:80", "till1.shop.example"]
    hosts = dict.fromkeys([*own, "proxy.example"], 200)
    hosts |= dict.fromkeys(["other.example", "till2.local", "till1.other.example", "192.0.2.7.example"], 403)
    assert {host: get(f"{stream.page}classes", Host=host, **key)[0] for host in hosts} == hosts
    assert get(f"{serve().page}classes", Host="other.example", **key)[0] == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_both_may_come_from_the_environment_and_then_nothing_is_written(start, folder, host):
    stream = start(
        "--bundle", folder, "--http", f"{host}:0", command="serve", **{KEY: OWN_KEY, SECRET: OWN_SECRET}
    )
    reset = f"{stream.page.replace(host, '127.0.0.1')}counts/reset"
    assert [post(reset, **each)[0] for each in ({}, bearer(OWN_KEY), bearer(OWN_SECRET))] == [401, 403, 200]
    assert (stream.stop(), (folder / ".taught").exists()) == (0, False)
    assert not any(each in str(stream.messages) for each in (OWN_KEY, OWN_SECRET))


def test_they_last_are_private_and_may_be_ones_own(tmp_path, caplog):
    caplog.set_level("INFO")
    (other := tmp_path / "other").mkdir()
    made = []
    for folder in (tmp_path, tmp_path, other):
        Secrets(folder, loopback=False, teach=False)
        made += [kept(folder, "secret"), kept(folder, "key")]
    assert (made[:2] == made[2:4], len(set(made))) == (True, 4)
    file = tmp_path / ".taught" / "key"
    assert {stat.S_IMODE(each.stat().st_mode) for each in (file, file.with_name("secret"))} == {0o600}
    assert (str(file) in caplog.text, any(each in caplog.text for each in made)) == (True, False)
    file.write_bytes(b"\xef\xbb\xbfOur own long key\r\n")
    assert Secrets(tmp_path, loopback=False, teach=False).access("ourownlongkey") is Access.KEY_SHOWN
    for weak in ("", "short", "-" * 20, "é" * 20, made[0].upper()):
        file.write_text(weak, encoding="utf-8")
        with pytest.raises(MoteError, match=r"12 or more|the same as the secret"):
            Secrets(tmp_path, loopback=False, teach=False)


def test_a_read_only_bundle_needs_the_environment(tmp_path, monkeypatch):
    def read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(secret, "write_durably", read_only)
    with pytest.raises(MoteError, match=f"Read-only.* set {KEY} or {SECRET}"):
        Secrets(tmp_path, loopback=False, teach=False)
    monkeypatch.setenv(KEY, OWN_KEY)
    secrets = Secrets(tmp_path, loopback=False, teach=False)
    assert (secrets.access(OWN_KEY), secrets.access("")) == (Access.KEY_SHOWN, Access.ANYONE)
    with pytest.raises(MoteError, match=f"set {SECRET}"):
        Secrets(tmp_path, loopback=False, teach=True)
    monkeypatch.setenv(KEY, "short")
    with pytest.raises(MoteError, match=f"{KEY} must hold 12"):
        Secrets(tmp_path, loopback=False, teach=False)


def test_a_mistyped_bundle_leaves_no_folder(cli, tmp_path):
    result = cli("serve", "--bundle", tmp_path / "typo", "--http", "0.0.0.0:0")
    assert (result.status, (tmp_path / "typo").exists()) == (1, False)


@pytest.mark.parametrize("one_file", [True, False])
def test_it_speaks_tls_with_a_given_certificate(start, cli, folder, tmp_path, one_file):
    file, _ = certificate(tmp_path / "tls", "/CN=till", "-addext", "subjectAltName=IP:127.0.0.1")
    trusting, private = ssl.create_default_context(cafile=file), file.with_suffix(".key")
    cli("serve", "--http", 0, "--http-cert", file).refused(str(file), "--http-cert-key")
    if one_file:
        file.write_text(file.read_text() + private.read_text())
    flags = ("--http-cert", file, *(() if one_file else ("--http-cert-key", private)))
    stream = start("--bundle", folder, "--http", "0.0.0.0:0", *flags, command="serve")
    page, key = stream.page.replace("0.0.0.0", "127.0.0.1"), bearer(kept(folder, "key"))
    with pytest.raises(OSError):  # noqa: PT011, as it may be reset or closed
        get(f"{page.replace('https:', 'http:')}healthz")
    with urllib3.PoolManager(ssl_context=trusting) as pool:
        assert [pool.request("GET", f"{page}counts", headers=each).status for each in ({}, key)] == [401, 200]
    assert stream.stop() == 0


def test_the_page_shows_nothing_until_it_is_unlocked_and_the_key_only_looks(
    start, camera, browser, finding_bundle, tmp_path
):
    folder = shutil.copytree(finding_bundle, tmp_path / "device")
    camera.show = lambda number: scene([], number)
    flags = ("--source", camera.url, "--http", "0.0.0.0:0", "--state", tmp_path, "--teach", "--find")
    stream = start("--bundle", folder, *flags)
    open_page(browser, stream.page.replace("0.0.0.0", "127.0.0.1"), PHONE)
    reads(browser, "#login", "Unlock this device")
    assert texts(browser, "nav, .camera, img, #link, #lock, #no-camera") == []
    enter(browser, "#login input", "not-the-secret-at-all")
    reads(browser, "#login .error", "not this device's secret")

    enter(browser, "#login input", kept(folder, "key"))
    eventually(lambda: loaded(browser, ".camera img") and texts(browser, ".totals"))
    shown = texts(browser, "nav a, button, input, #looking")
    assert (shown, fits(browser)) == (["Live", "History", "View only", "Lock"], True)
    tap(browser, "#lock", "Lock")
    reads(browser, "#login", "Unlock this device")
    assert texts(browser, ".camera, img") == []

    enter(browser, "#login input", kept(folder, "secret"))
    tap(browser, ".reset")
    tap(browser, "dialog .yes")
    stream.next(event="counts_reset")
    assert texts(browser, "#looking") == []


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_lock_locks_every_tab(serve, folder, camera, browser, host):
    page = serve(camera.url, teach=True, http=(host, 0)).page
    browser.get(f"{page}#secret={kept(folder, 'secret')}")
    eventually(lambda: loaded(browser, "#recent img"))  # an event's picture needs the secret too
    tap(browser, "nav a", "Classes")
    reads(browser, ".class h3", "red")
    first = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(page)
    tap(browser, "#lock", "Lock")
    eventually(lambda: "Lock" not in texts(browser, "#lock"))
    browser.close()
    browser.switch_to.window(first)
    reads(browser, "#login", "Unlock")
    assert browser.find_elements("css selector", ".class, #recent img") == []


def test_a_wall_screen_opens_by_a_link_and_locks_when_the_key_changes(start, camera, browser, folder):
    flags = ("--bundle", folder, "--source", camera.url, "--http", f"0.0.0.0:{(port := free_port())}")
    stream = start(*flags, **{KEY: OWN_KEY})
    stream.next(event=None)
    browser.get(f"http://127.0.0.1:{port}/#key={OWN_KEY}")
    reads(browser, ".answer", "red")
    assert "tills" not in browser.current_url
    stream.stop()
    start(*flags, **{KEY: "another long key"})
    reads(browser, "#login", "Unlock this device")


def test_nothing_that_the_product_packs_holds_the_secret_or_the_key(
    blank, tmp_path, monkeypatch, engine_cache
):
    monkeypatch.chdir(tmp_path)
    with opened(folder := shutil.copytree(blank, tmp_path / "device")) as classifier:
        classifier.teach("apple", photos("red"))
    Secrets(folder, loopback=False, teach=True)
    (out := tmp_path / "out").mkdir()
    must("export", "update", "--to", folder, "--out", out / "whole.update")
    must("export", "taught", "--bundle", folder, "--out", out / "a.taught")
    must("backup", "--bundle", folder, "--out", out / "a.backup")
    must("install", folder, "--bundle", out / "from folder")
    must("install", out / "whole.update", "--bundle", out / "from update")
    opened(folder, watch=True).close()  # which keeps a copy in the cache
    files = [file for place in (out, engine_cache) for file in place.rglob("*") if file.is_file()]
    packed = [file.read_bytes() for file in files]
    for archive in map(zipfile.ZipFile, filter(zipfile.is_zipfile, files)):
        with archive:
            packed += map(archive.read, archive.namelist())
    assert not any(kept(folder, name).encode() in data for name in ("secret", "key") for data in packed)
