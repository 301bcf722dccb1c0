"""The live page, in Chromium, and the addresses that programs ask."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mote_edge.runtime.stream.loop import StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feed
from mote_edge.runtime.stream.sources.region import Regions, Roi
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.web import page as pages
from mote_edge.runtime.web.metrics import Metrics
from mote_edge.runtime.web.server import MOST_CONNECTIONS, ServerSettings, WebServer
from mote_edge.runtime.web.status import status_routes
from tests.browsing import LAPTOP, PHONE, check_accessible, fits, open_page, reads, texts
from tests.miniatures import picture, write_photo, write_video
from tests.servers import eventually, get, post
from tests.streaming import answer, labelled, showing

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

MARKUP = '<b>x</b> a"b\\'


def ask(url):
    status, body = get(url)
    return status, json.loads(body)


def metric(page, name, **labels):
    families = text_string_to_metric_families(get(f"{page}metrics")[1].decode())
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def outline(browser):
    """In the pixels of a frame that is 64 wide."""
    return browser.execute_script("""
        const [box, image] = [".box.seen", ".picture"]
            .map(each => document.querySelector(each)?.getBoundingClientRect());
        return box && [box.left - image.x, box.top - image.y, box.right - image.x, box.bottom - image.y]
            .map(edge => edge * 64 / image.width)""")


@pytest.fixture
def server(pipeline):
    """A server with no stream behind it."""
    feed = Feed("camera", None, SourceSettings("camera", timeout=600))
    shared = Shared([feed])
    shared.model.serving = Unchanging(pipeline)
    (board,) = shared.boards.values()
    metrics = Metrics(shared)
    routes = [*status_routes(shared, metrics), *pages.Page(shared).routes()]
    with closing(WebServer(ServerSettings("127.0.0.1", 0, ["Till1.local"]), routes)) as server:
        yield SimpleNamespace(
            totals=shared.totals,
            page=f"http://127.0.0.1:{server.port}/",
            port=server.port,
            feed=feed,
            write=lambda labelled: (board.write(labelled), metrics.write(labelled)),
            announce=metrics.announce,
        )


def test_a_till_and_a_monitor_follow_a_camera_through_its_loss(start, camera, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["green"] * 5)
    stream = start("--source", camera.url, "--source", video, "--http", 0, "--source-timeout", 60)
    page = stream.page
    assert page.startswith("http://127.0.0.1:")
    event = stream.next(event="label_changed", label="red")
    _, first = eventually(lambda: (reply := ask(f"{page}current"))[1]["label"] and reply)
    same = ("source", "label", "state", "class_id", "task", "bundle")
    assert [first[name] for name in same] == [event[name] for name in same]
    eventually(lambda: (now := ask(f"{page}current")[1])["age"] > first["age"] + 0.3 > now["frame_age"] > 0)
    eventually(lambda: ask(f"{page}current?source={quote(str(video))}")[1]["label"] == "green")
    assert (get(f"{page}healthz")[0], metric(page, "mote_source_up", source=camera.url)) == (200, 1)
    assert metric(page, "mote_frames_total", source=str(video), state="known") == 5
    assert metric(page, "mote_label_changes_total", label="red") == 1
    assert metric(page, "mote_bundle_info", id=event["bundle"]) == 1

    camera.plugged = False
    eventually(lambda: get(f"{page}healthz")[0] == 503)
    assert [each["ok"] for each in ask(f"{page}healthz")[1]["sources"]] == [False, True]
    lost = ask(f"{page}current")[1]
    assert (lost["state"], lost["label"], lost["age"], get(f"{page}page/frame")[0]) == (
        "lost",
        None,
        None,
        404,
    )
    assert metric(page, "mote_source_up", source=camera.url) == 0
    camera.plugged = True
    eventually(lambda: get(f"{page}healthz")[0] == 200)
    assert metric(page, "mote_events_total", event="source_lost") == 1
    with socket.create_connection(("127.0.0.1", urlsplit(page).port)) as idle:
        idle.send(b"GET /met")
        assert stream.stop() == 0


def test_health_fails_before_the_first_frame_and_when_the_engine_hangs(server):
    assert (get(f"{server.page}healthz")[0], ask(f"{server.page}current")[1]["state"]) == (503, "waiting")
    server.write(replace(labelled(), steady=answer("red")))
    assert (get(f"{server.page}healthz")[0], ask(f"{server.page}current")[1]["label"]) == (200, "red")
    server.feed.settings = replace(server.feed.settings, timeout=0)
    assert (get(f"{server.page}healthz")[0], ask(f"{server.page}current")[1]["label"]) == (503, None)


def test_metrics_count_drops_and_keep_names_as_text(server):
    for server.feed.dropped in (3, 5):
        server.write(labelled())
    server.announce({"event": "label_changed", "source": "camera", "state": "known", "label": MARKUP})
    server.announce({"event": "output_failed", "output": "a\udcff.csv"})
    assert metric(server.page, "mote_dropped_frames_total") == 5
    assert metric(server.page, "mote_label_changes_total", label=MARKUP) == 1
    assert metric(server.page, "mote_output_failing") == 1
    assert metric(server.page, "mote_events_total", event="source_lost") == 0


def test_requests_that_are_wrong(server, cli, tmp_path):
    assert ask(f"{server.page}current?source=other") == (
        404,
        {"error": "no such source", "sources": ["camera"]},
    )
    assert get(f"{server.page}nothing")[0] == 404
    hosts = {"localhost:80": 200, "[::1]": 200, "TILL1.local.:80": 200, "till2.local": 403, "[": 403, "": 403}
    assert {host: get(server.page, Host=host)[0] for host in hosts} == hosts
    video = write_video(tmp_path / "a.mp4", ["red"])
    cli("stream", "--source", video, "--http", server.port).refused("another port")
    cli("stream", "--source", video, "--http", "localhost").refused("whole number")


def test_the_page_shows_a_camera_its_loss_and_the_streams_end(start, camera, browser):
    stream = start("--source", camera.url, "--roi", "8,8,40,30", "--http", 0)
    browser.get(stream.page)
    eventually(lambda: texts(browser, ".answer") == ["red"])
    eventually(lambda: browser.execute_script("return document.querySelector('img')?.naturalWidth") == 64)
    frame = stream.next(event=None)
    eventually(lambda: texts(browser, ".experts") == [", ".join(frame["experts"]) or "none"])
    top = texts(browser, "li :first-child")
    assert (len(top), top[0]) == (5, "red")
    assert float(texts(browser, ".speed")[0].split(" fps")[0]) > 0
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
    assert outline(browser) == pytest.approx([8, 8, 48, 38], abs=0.5)

    camera.show = showing("blue")
    eventually(lambda: texts(browser, ".answer") == ["blue"])
    camera.plugged = False
    eventually(lambda: (texts(browser, ".answer"), texts(browser, "img, li")) == (["lost"], []))
    stream.stop()
    eventually(lambda: "does not answer" in str(texts(browser, "#link")) and not texts(browser, ".answer"))


def test_the_page_keeps_names_as_text(server, browser):
    prediction = replace(answer(MARKUP), experts=(MARKUP, "dairy"))
    server.write(replace(labelled(), prediction=prediction, steady=prediction))
    browser.get(server.page)
    expected = [MARKUP, MARKUP, f"{MARKUP}, dairy"]
    eventually(lambda: texts(browser, ".answer, li :first-child, .experts") == expected)
    assert texts(browser, "b") == []


def test_the_page_shows_each_region_and_a_camera_that_waits_for_a_trigger(run, camera, browser):
    regions = Regions((Roi(0, 0, 0.5, 1, "left"), Roi(0.5, 0, 0.5, 1, "right")))
    stream = run(camera.url, roi=regions, stream=StreamSettings(trigger_only=True))
    browser.get(stream.page)
    eventually(lambda: len(texts(browser, "img")) == 2 and texts(browser, ".answer") == ["waiting"] * 2)
    post(f"{stream.page}trigger?region=right")
    eventually(lambda: texts(browser, ".answer") == ["waiting", "red"])
    assert texts(browser, "h2") == ["left", "right"]


def test_totals_with_a_line_have_headings_and_the_net_count(server, browser):
    server.totals.begin("camera", finds=True)
    for label, way, times in (
        ("nut", "left", 12),
        ("nut", "right", 1),
        ("bolt", "left", 2),
        (None, "left", 1),
    ):
        for _ in range(times):
            server.totals.add("camera", label, way)
    open_page(browser, server.page, PHONE)
    reads(browser, ".totals .heading", "15 counted\n\nand 1 unknown")
    assert [row.split("\t") for row in texts(browser, ".totals tr")] == [
        ["Class", "Right →", "Left ←", "Net ←", "Total"],
        ["nut", "1", "12", "11", "13"],
        ["bolt", "0", "2", "2", "2"],
        ["All", "1", "14", "13", "15"],
    ]


def test_a_caption_at_any_edge_stays_in_the_picture(server, browser):
    server.write(labelled())
    open_page(browser, server.page, PHONE)
    eventually(lambda: outline(browser))
    corners = [[x, y, x + 6, y + 6] for x in (0, 58) for y in (0, 42)]
    script = """
        const { overlay } = (await import("/page/files/cameras.js")).cameras.get("camera");
        overlay.draw("thing", arguments[0].map(box => ({ box, caption: "Golden-Delicious" })));
        const shown = document.querySelectorAll(".picture, .thing span");
        return [...shown].map(each => each.getBoundingClientRect())"""
    frame, *captions = browser.execute_script(script, corners)
    assert len(captions) == 4
    for each in captions:
        assert min(each["left"] - frame["left"], each["top"] - frame["top"]) > -0.5
        assert (
            min(frame["right"] - each["right"], frame["bottom"] - each["bottom"], each["width"] - 90) > -0.5
        )


def test_the_outline_is_the_square_that_the_model_sees(server, browser, pipeline):
    server.write(labelled())
    browser.get(server.page)
    left, top, right, bottom = map(round, eventually(lambda: outline(browser)))
    image, masked = picture("red"), picture("blue")
    masked[top:bottom, left:right] = image[top:bottom, left:right]
    assert (pipeline.resize([masked]) == pipeline.resize([image])).all()
    assert right - left == bottom - top == round(48 * pipeline.bundle.preprocessing.crop_fraction)


def test_two_named_cameras_fit_on_a_screen_and_a_file_ends(start, camera, browser, tmp_path):
    for index, colour in enumerate(("blue", "yellow", "green")):  # too few for a steady answer
        write_photo(tmp_path / "photos" / f"{index}.png", picture(colour))
    names = ("--source-name", "Till 1", "--source-name", " door")
    stream = start(
        "--source", camera.url, "--source", tmp_path / "photos", *names, "--http", 0, "--source-timeout", 2
    )
    stream.next(event=None, source="door", label="green")
    page = stream.page
    eventually(lambda: ask(f"{page}current?region=door")[1]["state"] == "lost")  # past the time-out
    for size in (PHONE, LAPTOP):
        open_page(browser, page, size)
        eventually(lambda: texts(browser, ".answer") == ["red", "green"] and len(texts(browser, "img")) == 2)
        assert (texts(browser, "h2"), texts(browser, ".note")[1]) == (
            ["Till 1", "door"],
            "The file has ended.",
        )
        assert fits(browser, ".camera")
    check_accessible(browser)


@pytest.mark.parametrize("names", [["a"], ["a", "a"], ["a", "b/c"]])
def test_names_that_do_not_fit_the_sources(cli, names):
    flags = [word for name in names for word in ("--source-name", name)]
    cli("stream", "--source", "a.mp4", "--source", "b.mp4", *flags).refused("name")


@pytest.mark.parametrize("hang", [lambda _: None, lambda _: picture("red")], ids=["silent", "repeating"])
def test_a_hung_camera_shows_before_its_time_out(start, camera, browser, hang):
    stream = start("--source", camera.url, "--http", 0, "--source-timeout", 60, "--frozen-after", 60)
    browser.get(stream.page)
    eventually(lambda: texts(browser, ".answer") == ["red"] and not texts(browser, ".warning"))
    camera.show = hang
    eventually(lambda: "No new picture" in str(texts(browser, ".warning")))
    assert get(f"{stream.page}healthz")[0] == 200
    camera.show = showing("blue")
    eventually(lambda: texts(browser, ".answer") == ["blue"] and not texts(browser, ".warning"))


def test_the_cause_of_a_loss_is_the_latest(run, camera):
    stream = run(camera.url)
    eventually(lambda: len(stream.seen.frames) > 2)  # one alone would be a snapshot
    camera.plugged = False
    (lost,) = eventually(lambda: stream.seen.of("source_lost"))
    assert lost["reason"] == "stopped"
    eventually(lambda: "cannot be opened" in ask(f"{stream.page}page/state")[1]["views"][0]["cause"])
    cause = ask(f"{stream.page}healthz")[1]["sources"][0]["cause"]
    assert ("It was working" in cause, "password" in cause) == (True, False)
    assert stream.seen.of("source_lost") == [lost]


def test_a_slow_link_is_not_a_dead_stream(server, browser, request):
    server.write(replace(labelled(), steady=answer("red")))
    browser.get(server.page)
    eventually(lambda: texts(browser, ".answer") == ["red"])
    request.addfinalizer(browser.delete_network_conditions)
    browser.set_network_conditions(latency=3500, throughput=10**6)
    eventually(lambda: "slow" in str(texts(browser, "#link")))
    server.write(replace(labelled(), steady=answer("blue")))
    eventually(lambda: texts(browser, ".answer") == ["blue"])
    assert "slow" in texts(browser, "#link")[0]


def test_idle_connections_give_way_to_new_ones(server):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 3 * MOST_CONNECTIONS:
        pytest.skip("this process may open too few files")
    server.write(labelled())
    with ExitStack() as stack:
        idle = []
        for _ in range(MOST_CONNECTIONS + 50):
            idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)))
        assert get(f"{server.page}healthz")[0] == 200
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in idle[-1].recv(100)


def test_a_crowd_of_pages_is_told_to_rest(server):
    def rest(_):
        return json.loads(get(f"{server.page}page/state")[1])["rest"]

    assert rest(0) == 0
    with ThreadPoolExecutor(50) as pages:
        assert 2 < max(pages.map(rest, range(50))) <= 8


def test_pages_share_a_picture(server, monkeypatch):
    drawn = []
    monkeypatch.setattr(pages, "_draw", lambda frame, _parts: drawn.append(frame) or (b"picture", 60))
    for index in range(5):
        server.write(labelled(index=index))
        assert get(f"{server.page}page/frame") == (200, b"picture")
    assert len(drawn) == 1
