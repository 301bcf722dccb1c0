"""Pictures sent over HTTP, the limits on them, and the server against its OpenAPI file."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace

import cv2
import urllib3
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.stream.output import SentPicture
from mote_edge.runtime.web import asking, bodies, guard, uploads
from tests.miniatures import picture, write_photo
from tests.scenes import scene
from tests.servers import eventually, get, post
from tests.streaming import answer

pytest_plugins = ["tests.stream_fixtures"]


def png(colour):
    return cv2.imencode(".png", picture(colour))[1].tobytes()


def form(url, **fields):
    body, kind = urllib3.encode_multipart_formdata(fields)
    return post(url, body, **{"Content-Type": kind})


def test_serve_answers_as_classify_does(start, cli, bundle, tmp_path):
    photo = write_photo(tmp_path / "Äpfel.jpg", picture("blue"))
    (record,) = cli(
        "classify", photo, "--bundle", bundle, "--json", "--backend", "onnxruntime", "--threads", 1
    ).records
    server = start("--http", 0, command="serve")
    page = server.page
    eventually(lambda: get(f"{page}healthz")[0] == 200)
    for name, (status, reply) in {
        None: post(f"{page}classify", photo.read_bytes()),
        photo.name: form(f"{page}classify", photo=(photo.name, photo.read_bytes())),
    }.items():
        assert (status, reply) == (
            200,
            {**record, "id": reply["id"], "file": name, "bundle": reply["bundle"]},
        )
    status, reply = post(f"{page}trigger")
    assert (status, reply["sources"], "no camera here" in reply["error"]) == (404, [], True)
    with socket.create_connection(("127.0.0.1", urllib3.util.parse_url(page).port)) as garbled:
        garbled.sendall(b"\x16\x03\x01 someone typed https\r\n\r\n")
        assert b"400" in garbled.recv(100)
    assert server.stop() == 0


def test_uploads_and_frames_take_turns_at_the_runner(run, camera, pipeline, monkeypatch):
    inside, overlaps, engine = threading.Lock(), [], pipeline.runner.run

    def alone(pixels):
        overlaps.append(inside.locked())
        with inside:
            threading.Event().wait(0.04)  # slower than the camera, so that a frame always waits
            return engine(pixels)

    monkeypatch.setattr(pipeline.runner, "run", alone)
    stream, colours = run(camera.url), ["green", "blue", "cyan", "pink"] * 3
    with ThreadPoolExecutor(6) as callers:
        labels = callers.map(lambda colour: post(f"{stream.page}classify", png(colour))[1]["label"], colours)
        assert list(labels) == colours
    assert not any(overlaps)
    assert {each.prediction.label for each in stream.seen.frames} == {"red"}
    eventually(lambda: sorted(each.prediction.label for each in stream.seen.sent) == sorted(colours))


def test_an_unknown_upload_is_saved(run, pipeline, tmp_path):
    pipeline.decider.threshold = 2
    stream = run(save_unknown=tmp_path / "unsure")
    post(f"{stream.page}classify", cv2.imencode(".png", scene(0))[1].tobytes())
    eventually(lambda: list((tmp_path / "unsure").glob("unknown-*.jpg")))


def test_deepstacks_route(run):
    url = f"{run().page}v1/vision/detection"
    status, reply = form(url, api_key="", image=("image", png("red")))  # as Frigate sends it
    box = {"x_min": 0, "y_min": 0, "x_max": 64, "y_max": 48}
    found = {"label": "red", "confidence": reply["predictions"][0]["confidence"], **box}
    assert (status, reply) == (200, {"success": True, "predictions": [found]})
    assert form(url, image=("a", png("red")), min_confidence="1.1")[1]["predictions"] == []
    for wrong in ({"api_key": ""}, {"image": ("a", png("red")), "min_confidence": "high"}):
        status, reply = form(url, **wrong)
        assert (status, reply["success"]) == (400, False)


def test_deepstack_gives_the_surest_twenty(run, monkeypatch):
    things = [Found((x, 0, x + 1, 1), "red", "known", 0, 0.5 + x * 7 % 30 / 100) for x in range(30)]
    sent = SentPicture("deepstack", 0, picture("red"), "", answer("red"), things)
    monkeypatch.setattr(asking.Asking, "_infer", lambda *_: (sent, "id"))
    reply = form(f"{run().page}v1/vision/detection", image=("image", png("red")))[1]
    surest = [0.5 + step / 100 for step in range(29, 9, -1)]
    assert [each["confidence"] for each in reply["predictions"]] == surest


def test_uploads_that_are_wrong(run, monkeypatch):
    stream = run()
    url, multipart = f"{stream.page}classify", {"Content-Type": "multipart/form-data; boundary=b"}
    for (status, reply), phrase in (
        (post(url), "empty"),
        (post(url, b"hello"), "not a picture"),
        (post(url, png("red")[:200]), "cut short"),
        (post(url, b"--b\r\nContent-Dis", **multipart), "cut short"),
        (post(url, b"--b\r\nContent-Disposition: form-data; name=image\r\n\r\nabc", **multipart), ""),
        (post(url, b"x", **{"Content-Type": "multipart/form-data"}), "Content-Type"),
        (form(url, a=("a", png("red")), b=("b", png("red"))), "2 pictures"),
        (form(url, **{f"a{number}": "" for number in range(20)}), "fields"),
    ):
        assert (status, phrase in reply["error"]) == (400, True), reply
    assert (get(url)[0], post(f"{stream.page}current")[0]) == (405, 405)
    assert post(url, png("red"), Origin="http://example.org")[0] == post(url, b"", Origin="null")[0] == 403
    assert post(url, png("red"), Origin=stream.page.rstrip("/"))[0] == 200
    monkeypatch.setattr(uploads, "MOST_PIXELS", 1000)
    assert post(url, png("red"))[0] == 413


def begin(stream, length):
    """Send a request's head and no body."""
    connection = HTTPConnection("127.0.0.1", stream.server.port, timeout=60)
    connection.putrequest("POST", "/classify")
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return connection


def test_limits_of_size_and_rate(run, monkeypatch):
    stream = run()
    url = f"{stream.page}classify"
    assert begin(stream, bodies.LARGEST_BODY + 1).getresponse().status == 413
    assert post(url, iter([bytes(1 << 20)] * 33))[0] == 413  # with no stated length
    stalled = [begin(stream, 100) for _ in range(asking.MOST_UPLOADS)]
    eventually(lambda: post(url, png("red"))[0] == 429)
    for connection in stalled:
        connection.close()
    eventually(lambda: post(url, png("red"))[0] == 200)
    monkeypatch.setattr(bodies, "BODY_WITHIN_S", 0.05)
    assert begin(stream, 100).getresponse().status == 408
    monkeypatch.setattr(guard, "POSTS_A_SECOND", 3)
    monkeypatch.setattr(guard, "time", SimpleNamespace(monotonic=lambda: 1e12))
    assert [post(url)[0] for _ in range(4)] == [400, 400, 400, 429]
    refused = begin(stream, 100).getresponse()
    assert (refused.status, refused.headers["Retry-After"], get(f"{stream.page}healthz")[0]) == (
        429,
        "1",
        200,
    )


def test_the_server_keeps_to_its_openapi_file(run, camera):
    stream = run(camera.url)
    described = yaml.safe_load(get(f"{stream.page}openapi.yaml")[1])
    validate(described)
    operations = {(method, path) for path, methods in described["paths"].items() for method in methods}

    def check(method, path, status, address=None, **request):
        url = stream.page + (address or path)[1:]
        reply = urllib3.request(method.upper(), url, retries=False, timeout=60, **request)
        assert reply.status == status, reply.data
        response = described["paths"][path][method]["responses"][str(status)]
        if "$ref" in response:
            response = described["components"]["responses"][response["$ref"].rpartition("/")[2]]
        if schema := response["content"][reply.headers["Content-Type"].partition(";")[0]].get("schema"):
            Draft202012Validator({**schema, "components": described["components"]}).validate(
                json.loads(reply.data)
            )

    name = eventually(lambda: stream.seen.of("label_changed"))[0]["id"]
    check("get", "/page/files/{file}", 200, "/page/files/main.js")
    for method, path in operations:
        if path.startswith(("/teach", "/feedback", "/page/files")):  # the clients of other tests check those
            continue
        upload = method == "post" and path not in ("/trigger", "/counts/reset", "/healthz/accept")
        sent = {"fields": {"image": ("a.png", png("red"))}} if upload else {}
        check(method, path, 200, path.replace("{id}", name), **sent)
        if "{id}" in path:
            check(method, path, 404, path.replace("{id}", "other"))
        elif method == "post" and path != "/healthz/accept":
            check(method, path, 400, body=b"x")
        elif "404" in described["paths"][path][method]["responses"]:
            check(method, path, 404, f"{path}?region=other")
    check("get", "/events", 400, "/events?after=x")
    check("post", "/trigger", 504, json={"timeout": 0})
    camera.plugged = False
    eventually(lambda: stream.seen.of("source_lost"))
    check("get", "/healthz", 503)
    check("get", "/current", 200)
    check("get", "/events", 200)
    check("post", "/trigger", 503, json={"timeout": 0})
