"""Snapshot addresses and logins, as cameras really serve them."""

import base64
import hashlib
import itertools
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import cv2
import numpy as np
import pytest

from mote_edge.runtime.stream.sources import web_camera
from mote_edge.runtime.stream.sources.opening import open_source
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.miniatures import picture

HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


def scene(number):
    """Larger than any one read, and different each time."""
    return cv2.resize(picture(("red", "blue")[number % 2], number), (1280, 960))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        camera, self.close_connection = self.server, True
        camera.asked.append(self.path)
        if camera.logins and not self.logged_in():
            self.send_response(401)
            for login in camera.logins:
                digest = f'Digest realm="cam", nonce="n0", qop="auth-int, auth", algorithm={login}'
                self.send_header("WWW-Authenticate", 'Basic realm="cam"' if login == "Basic" else digest)
            self.send_header("Content-Length", "0")
            return self.end_headers()
        self.send_response(200)
        self.send_header("Connection", "close")
        with suppress(ConnectionError):
            return self.send_parts() if camera.form == "parts" else self.send_picture(camera.form)

    def jpeg(self):
        return cv2.imencode(".jpg", scene(next(self.server.numbers)))[1].tobytes()

    def send_picture(self, form):
        data = self.jpeg()
        self.send_header("Content-Type", "image/jpeg")
        if form == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            chunks = [*(data[start : start + 5000] for start in range(0, len(data), 5000)), b""]
            data = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        elif form != "closed":
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if form == "cut" else data)

    def send_parts(self):
        self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=--cam")
        self.end_headers()
        while True:
            self.wfile.write(b"--cam\r\nContent-Type: image/jpeg\r\n\r\n" + self.jpeg() + b"\r\n")
            time.sleep(0.02)

    def logged_in(self):
        kind, _, rest = self.headers.get("Authorization", "").partition(" ")
        if kind != "Digest":
            return self.server.logins == ["Basic"] and rest == base64.b64encode(b"me:p@ss").decode()
        said = parse_keqv_list(parse_http_list(rest))
        algorithm = said.get("algorithm", "MD5")

        def digest(*parts):
            return hashlib.new(HASHES[algorithm], ":".join(parts).encode()).hexdigest()

        exchange = ("n0", said.get("nc", ""), said.get("cnonce", ""), "auth", digest("GET", self.path))
        return algorithm in self.server.logins and said["response"] == digest(
            digest("me:cam:p@ss"), *exchange
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.form, server.logins, server.asked, server.numbers = "length", [], [], itertools.count()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def read(camera, path, count=3, login=""):
    address = f"http://{login}127.0.0.1:{camera.server_port}{path}"
    with closing(open_source(SourceSettings(address, timeout=30)).frames()) as frames:
        return list(itertools.islice(frames, count))


def whole_and_new(frames, camera):
    sent = [scene(number) for number in range(next(camera.numbers))]
    errors = np.array([[cv2.absdiff(frame.picture, each).mean() for each in sent] for frame in frames])
    return errors.min(axis=1).max() < 3 and (np.diff(errors.argmin(axis=1)) > 0).all()


@pytest.mark.parametrize("form", ["length", "chunked", "closed", "parts"])
@pytest.mark.parametrize("path", ["/snapshot.jpg", "/cgi-bin/snap.cgi?channel=1"])
def test_a_picture_comes_whole_however_it_is_sent(camera, form, path):
    camera.form = form
    assert whole_and_new(read(camera, path), camera)


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        *(
            (path, path)
            for path in ("/front%20door.jpg", "/a%2Fb/%03d.JPEG", "/get?name=cam%20d.png", "/*.jpg")
        ),
        ("/front door/café.jpg", "/front%20door/caf%C3%A9.jpg"),
    ],
)
def test_an_address_is_no_pattern(camera, typed, asked):
    assert whole_and_new(read(camera, typed, 2), camera)
    assert camera.asked == [asked] * 2


@pytest.mark.parametrize(
    "logins",
    [["Basic"], ["MD5"], ["SHA-256"], ["SHA-512-256"], ["Basic", "WHIRLPOOL", "SHA-256"]],
    ids="+".join,
)
@pytest.mark.parametrize(
    ("form", "path"), [("closed", "/a.jpg"), ("length", "/picture?n=1"), ("parts", "/video")]
)
def test_each_kind_of_login(camera, logins, form, path):
    camera.form, camera.logins = form, logins
    assert whole_and_new(read(camera, path, 2, "me:p%40ss@"), camera)


@pytest.mark.parametrize("login", ["me:s3cret@", "me:s3cret[@", ""])
def test_a_wrong_login_is_tried_once_and_not_shown(camera, login):
    camera.logins = ["SHA-256"]
    (fault,) = read(camera, "/a.jpg", 1, login)
    assert (fault.reason, "s3cret" in fault.cause, len(camera.asked) <= 2) == ("unreachable", False, True)


def test_half_a_picture_or_a_huge_one_is_no_frame(camera, monkeypatch):
    camera.form = "cut"
    assert read(camera, "/a.jpg", 1)[0].reason == "unreachable"
    camera.form = "closed"
    monkeypatch.setattr(web_camera, "LARGEST_PICTURE", 10_000)
    assert read(camera, "/a.jpg", 1)[0].reason == "unreachable"
