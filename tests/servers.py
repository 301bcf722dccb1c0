"""Cameras and brokers on loopback, which tests start and stop, and a stream in a process of its own."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import cv2
import pytest

PATIENCE_S = 60


def program(name):
    """Find a program, or skip the test."""
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not found:
        pytest.skip(f"{name} is not installed")
    return found


def eventually(probe, what="it"):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {what() if callable(what) else what}"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url, **headers):
    """Give the status and the body, by no proxy."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE_S)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read()


def post(url, body=b"", **headers):
    """Give the status and the JSON reply. A dict is sent as JSON."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=PATIENCE_S)) as connection:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("POST", f"{parts.path}?{parts.query}", body, headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def certificate(folder, subject="/CN=camera", *options):
    """Make a self-signed certificate. Give its file, beside which lies a .key, and a server's context."""
    folder.mkdir(exist_ok=True)
    file, key = folder / "own.crt", folder / "own.key"
    command = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", subject]
    subprocess.run([*command, "-out", file, "-keyout", key, *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key)
    return file, context


class Receiver:
    """An HTTP server. `answer(method, path, headers, body)` gives a status, a body and headers."""

    def __init__(self, answer, port=0, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply, headers = answer(self.command, self.path, self.headers, body)
                self.send_response(status)
                for name, value in {"Content-Length": len(reply), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class HttpCamera:
    """Motion JPEG, as cheap network cameras send it. `show` gives the nth picture, or None to fall silent."""

    def __init__(self, show, fps=30):
        self.show, self.plugged = show, True
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if not camera.plugged:
                    return self.send_error(503)
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with suppress(ConnectionError):
                    return camera.send(self.wfile, fps)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/video"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def send(self, connection, fps):
        number = 0
        while self.plugged:
            if (image := self.show(number)) is not None:
                data = cv2.imencode(".jpg", image)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                connection.write(head.encode() + data + b"\r\n")
            number += 1
            time.sleep(1 / fps)

    def close(self):
        self.plugged = False
        self._server.shutdown()
        self._server.server_close()


class Server:
    """A program that listens on `port`."""

    def __init__(self, command, port, folder):
        self.port, self._command, self._folder = port, command, folder
        self.process = None

    def start(self):
        log = self._folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=output, stderr=output)
        eventually(self._listens, log.read_text)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, (self._folder / "server.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RtspCamera(Server):
    """MediaMTX, fed H.264 by FFmpeg, with a key frame each second. Its password is p@ss."""

    def __init__(self, folder, secure=False):
        self._ffmpeg, self._feeder, port = program("ffmpeg"), None, free_port()
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "user", "pass": "p@ss", "permissions": [{"action": "read"}]},
        ]
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": users,
            "paths": {"till": {}},
        }
        if secure:
            self.certificate, secure_port = certificate(folder)[0], free_port()
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{secure_port}"}
            settings |= {"rtspServerCert": "own.crt", "rtspServerKey": "own.key"}
            self.secure_url = f"rtsps://user:p%40ss@127.0.0.1:{secure_port}/till"
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        super().__init__([program("mediamtx"), "mediamtx.yml"], port, folder)
        self.url = f"rtsp://user:p%40ss@127.0.0.1:{port}/till"

    def film(self, show):
        """Start, and repeat the first 25 pictures that `show` gives. A reader may get any of them first."""
        files = str(self._folder / "%d.png")
        for number in range(25):
            cv2.imwrite(files % number, show(number))
        self.publish("-re", "-loop", "1", "-framerate", "25", "-i", files, "-pix_fmt", "yuv420p")

    def publish(self, *source):
        """Start, with FFmpeg's arguments for an input. Gives its standard input."""
        self.start()
        self._feeder = subprocess.Popen(
            [
                *(self._ffmpeg, "-nostdin", "-loglevel", "error", *source),
                *("-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-g", "25"),
                *("-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/till"),
            ],
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        return self._feeder.stdin

    def stop(self):
        if self._feeder:
            self._feeder.kill()
            self._feeder.wait()
            self._feeder.stdin.close()
        super().stop()


class Running:
    """`mote-edge stream --json`, and what it has printed."""

    def __init__(self, *arguments, command="stream", **variables):
        command = [sys.executable, "-m", "mote_edge", command, "--json", "--backend", "onnxruntime"]
        self.process = subprocess.Popen(
            [*command, "--threads", "1", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **variables},
        )
        self.records, self.messages, self._seen = [], [], 0
        self._readers = [
            threading.Thread(target=self._read, args=(self.process.stdout, json.loads, self.records)),
            threading.Thread(target=self._read, args=(self.process.stderr, str, self.messages)),
        ]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _read(pipe, parse, found):
        with pipe:
            for line in pipe:
                found.append(parse(line))

    def next(self, **fields):
        """Wait for the next record with these fields. A frame's has `event=None`."""

        def search():
            while self._seen < len(self.records):
                record, self._seen = self.records[self._seen], self._seen + 1
                if all(record.get(name) == value for name, value in fields.items()):
                    return record
            assert self._readers[0].is_alive() or self._seen < len(self.records), self.messages
            return None

        return eventually(search, lambda: f"{fields} after {self.records[-3:]}: {self.messages}")

    @property
    def page(self):
        return eventually(lambda: [line.split()[-1] for line in self.messages if "live page" in line])[0]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE_S)
        for reader in self._readers:
            reader.join()
        assert "Traceback" not in "".join(self.messages), "".join(self.messages)
        return status
