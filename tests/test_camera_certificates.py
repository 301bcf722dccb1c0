"""Cameras behind TLS get their password only if their certificate is trusted."""

import base64
import ssl
import subprocess
from contextlib import ExitStack, closing

import cv2
import pytest

from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Frame
from tests.miniatures import COLOURS, picture, write_video
from tests.servers import Receiver, RtspCamera, certificate, eventually, program
from tests.streaming import showing

pytest_plugins = ["tests.stream_fixtures"]

LOGIN = f"Basic {base64.b64encode(b'me:s3cret').decode()}"


@pytest.fixture
def secure(tmp_path):
    """Start a camera with a server's TLS context. It notes the headers of each request."""
    video, jpeg = (
        write_video(tmp_path / "a.mkv", ["red"] * 3).read_bytes(),
        cv2.imencode(".jpg", picture("red"))[1],
    )

    def start(tls):
        def answer(_method, path, headers, _body):
            camera.heard.append(headers)
            if path == "/moved.jpg":
                return 302, b"", {"Location": f"{camera.url}/a.jpg"}
            if headers["Authorization"] != LOGIN:
                return 401, b"", {"WWW-Authenticate": 'Basic realm="cam"'}
            return 200, video if path == "/a.mkv" else jpeg.tobytes(), {}

        camera = stack.enter_context(closing(Receiver(answer, tls=tls)))
        camera.heard, camera.address = [], camera.url.replace("//", "//me:s3cret@")
        return camera

    with ExitStack() as stack:
        yield start


def first(address, ca=None):
    source = open_source(SourceSettings(address, timeout=30, ca=ca))
    with closing(source), closing(source.frames()) as frames:
        return next(frames)


@pytest.mark.parametrize("path", ["/a.jpg", "/snapshot.cgi", "/a.mkv", "/moved.jpg"])
def test_the_password_goes_only_to_a_trusted_certificate(secure, tmp_path, path):
    (own, tls), (other, _) = (certificate(tmp_path / name) for name in "ab")
    camera = secure(tls)
    for ca in (None, other):
        fault = first(camera.address + path, ca)
        assert (fault.reason, "--source-ca" in fault.cause, "s3cret" in fault.cause) == (
            "unreachable",
            True,
            False,
        )
    assert camera.heard == []
    other.write_text(other.read_text() + own.read_text())
    assert first(camera.address + path, other).picture.shape == (48, 64, 3)
    assert {each["Host"] for each in camera.heard} == {camera.url.removeprefix("https://")}


def test_the_errors_own_command_makes_the_camera_trusted(secure, start, tmp_path):
    address = f"{secure(certificate(tmp_path)[1]).address}/a.jpg"
    subprocess.run(
        first(address).cause.split("`")[1], shell=True, cwd=tmp_path, check=True, capture_output=True
    )
    start("--source", address, "--source-ca", tmp_path / "cameras.pem").next(
        event="label_changed", label="red"
    )


@pytest.mark.parametrize(("name", "trusted"), [("IP:127.0.0.1", True), ("DNS:another.example", False)])
def test_an_authority_of_the_system_vouches_only_for_the_right_name(
    secure, tmp_path, monkeypatch, name, trusted
):
    own, tls = certificate(tmp_path / "a", "/CN=camera", "-addext", f"subjectAltName={name}")
    monkeypatch.setenv("SSL_CERT_FILE", str(own))
    for ca in (None, certificate(tmp_path / "b")[0]):  # the second is another camera's
        assert isinstance(first(f"{secure(tls).address}/a.jpg", ca), Frame) == trusted


def test_a_pinned_certificate_may_have_expired_and_have_a_short_key(secure, tmp_path):
    for command in (
        "req -new -nodes -newkey rsa:1024 -subj /CN=old -keyout key -out request",
        "x509 -req -in request -signkey key -days 0 -out crt",
    ):
        subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.set_ciphers("DEFAULT:@SECLEVEL=1")
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    assert isinstance(first(f"{secure(tls).address}/a.jpg", tmp_path / "crt"), Frame)


@pytest.mark.parametrize("path", ["/a.jpg", "/a.mkv"])
def test_a_proxy_hears_nothing(secure, tmp_path, monkeypatch, path):
    own, tls = certificate(tmp_path)
    camera, proxy = secure(tls), secure(None)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "intranet")
    assert (isinstance(first(camera.address + path, own), Frame), proxy.heard) == (True, [])


def test_rtsps_is_checked_too(tmp_path, request):
    server = RtspCamera(tmp_path, secure=True)
    request.addfinalizer(server.stop)
    server.film(showing("red"))
    assert "--source-ca" in first(server.secure_url).cause
    frame = eventually(lambda: isinstance(got := first(server.secure_url, server.certificate), Frame) and got)
    assert frame.picture.mean((0, 1)) == pytest.approx(COLOURS["red"], abs=20)


def test_flags_that_are_wrong(cli, tmp_path, refusing_port):
    (notes := tmp_path / "notes.pem").write_text("no certificate")
    address = f"127.0.0.1:{refusing_port}"
    cli("stream", "--source", f"https://{address}", "--source-ca", notes).refused("a PEM certificate")
    cli("stream", "--source", f"http://{address}", "--source-ca", notes).refused("is for TLS")
    result = cli("stream", "--source", f"https://me:s3cret/x@{address}")
    result.refused("%2F")
    assert "s3cret" not in result.err
