"""Teaching a stream over HTTP. Every reply is checked against openapi.yaml."""

import errno
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
import urllib3

from mote_edge.runtime.classes.database import Database
from mote_edge.runtime.device import editing
from mote_edge.runtime.device.feedback import Learner
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.heads.label import head as learning
from mote_edge.runtime.stream.model import SharedModel, Unchanging
from mote_edge.runtime.stream.teaching import review
from mote_edge.runtime.stream.teaching.grouping import cluster
from tests.miniatures import contents
from tests.servers import eventually
from tests.shelves import product
from tests.streaming import answer, labelled, running
from tests.taught import photos, pictures_in, stored
from tests.teaching_client import SETUP, Device

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def device(blank, tmp_path):
    with ExitStack() as stack:

        def start(*sources):
            folder = shutil.copytree(blank, tmp_path / "device")
            pipeline = stack.enter_context(closing(Pipeline(folder, SETUP)))
            stream = stack.enter_context(running(pipeline, *sources, teach=True, bundle=folder))
            return Device(stream, folder)

        yield start


def test_every_route_needs_the_flag_the_secret_and_its_own_site(device, run):
    device, plain = device(), run()
    device.teach("apple", photos("red"))
    (kept, *_), before = device("/classes")["classes"][0]["pictures"], contents(device.folder)
    routes = [
        (method.upper(), path[1:].replace("{id}", kept))
        for path, methods in device.described["paths"].items()
        for method in methods
        if path.startswith("/teach")
    ]
    assert len(routes) == 30
    right = {"Authorization": f"Bearer {device.secret}"}
    wrong = ("", "Bearer", "Bearer é", f"Bearer {device.secret[:-1]}", f"Basic {device.secret}")
    for method, path in routes:

        def status(stream, headers, method=method, path=path):
            return urllib3.request(method, stream.page + path, headers=headers, retries=False).status

        assert {status(device.stream, {"Authorization": each}) for each in wrong} == {401}
        assert (status(device.stream, {}), status(plain, right)) == (401, 403)
        if method == "POST":
            assert status(device.stream, {**right, "Origin": "https://example.com"}) == 403
    assert contents(device.folder) == before
    assert device(f"/pictures/{kept}") in pictures_in(device.folder)
    for name in ("secret", "manifest.json", "examples.sqlite", "999"):
        device(f"/pictures/{name}", status=404)


def test_flags_that_would_do_nothing(cli):
    cli("stream", "--source", "0.mp4", "--teach").refused("--teach does nothing without --http")
    cli("serve", "--preset", "fast").refused("--preset does nothing without --teach")


def test_a_correction_is_refused_until_it_is_forced_and_can_be_undone(device, camera):
    camera.show = lambda _: product("red", 0)
    device = device(camera.url)
    device.teach("apple", photos("red"))
    learned = device.teach("lime", photos("green"))
    assert (learned["photos"], learned["accuracy"], learned["undo"]) == (6, 1, "teach lime")
    assert device.teach("lime", photos("green"))["photos"] == 0
    frame = device("/frame?region=camera", {})["picture"]
    assert device("/frame", {"unlike": [frame]}) == {"picture": None, "reason": "repeated"}
    before, body = stored(device.folder), {"label": " lime ", "pictures": [frame]}
    assert [(each["label"], each["of"]) for each in device("", body, 409)["losses"]] == [("apple", 6)]
    assert stored(device.folder) == before

    corrected = device("", {**body, "force": True})
    assert device.pipeline.classify(product("red", 0)).label == "lime"
    device("/undo", {"version": learned["version"]}, 409)
    assert device("/undo", {"version": corrected["version"]})["undone"] == "teach lime"
    assert device.pipeline.classify(product("red", 0)).label == "apple"
    assert device("/rename", {"label": "lime", "to": "a/b"})["undo"] == "rename lime to a/b"
    assert device("/forget", {"label": "apple"})["stays"] is False
    assert [each["label"] for each in device("/classes")["classes"]] == ["a/b"]

    camera.plugged = False
    eventually(lambda: device.stream.seen.of("source_lost"))
    device("/frame", {}, 503)
    assert device("/frame", {"event": device.stream.seen.of("label_changed")[0]["id"]})["picture"]


def test_requests_that_are_wrong_change_nothing(device):
    device = device()
    held, before = device.hold(photos("red", 1)), contents(device.folder)
    names = ("", " ", "a" * 256, "a\nb", "\0other", "\ud800", 7, None)
    bodies = [
        *({"label": name, "pictures": held} for name in names),
        *({"label": "a", "pictures": pictures} for pictures in ([], held[0], [held], held * 201, None)),
        *(
            {"label": "a", "pictures": held, name: value}
            for name, value in (("force", "no"), ("other", True))
        ),
        {"name": "a", "pictures": held},
    ]
    for body in bodies:
        device("", json.dumps(body).encode(), 400)
    device("/cancel", {"request": "early"})
    assert device("", {"label": "a", "pictures": held, "request": "early"}, 409)["cancelled"]
    for path in ("", "/cancel", "/frame", "/pictures", "/dismiss", "/rename", "/forget", "/undo"):
        device(path, b"[" * 5000, 400)
    assert device("", {"label": "a", "pictures": [*held, "gone"]}, 404)["pictures"] == ["gone"]
    device("/frame", {}, 404)
    device("/frame", {"event": "gone"}, 404)
    device("/forget", {"label": "a"}, 400)
    device("/undo", {}, 400)
    assert contents(device.folder) == before


def test_a_full_disk_is_named_and_the_pictures_can_be_taught_again(device, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    device = device()
    body = {"label": "apple", "pictures": device.hold(photos("red"))}
    with monkeypatch.context() as patch:
        patch.setattr(Database, "_write", lambda *_, **__: full())
        assert "No space left" in device("", body, 507)["error"]
    assert device("", body)["photos"] == 6


@pytest.mark.parametrize("closed", [True, False], ids=["new engine", "same engine"])
def test_frames_go_on_during_teaching_and_an_update_asks_to_try_again(device, camera, monkeypatch, closed):
    device, reached, resume = device(camera.url), threading.Event(), threading.Event()
    body, views = {"label": "apple", "pictures": device.hold(photos("red"))}, learning.further_views
    monkeypatch.setattr(
        learning, "further_views", lambda *given: (reached.set(), resume.wait(60), views(*given))[-1]
    )
    with ThreadPoolExecutor(1) as thread, closing(Pipeline(device.folder, SETUP)) as successor:
        refused = thread.submit(device, "", body, 503)
        assert reached.wait(60)
        frames = len(device.stream.seen.frames)
        eventually(lambda: len(device.stream.seen.frames) > frames + 3)
        with device.stream.shared.model.turn():
            retired, device.stream.shared.model.serving = device.pipeline, Unchanging(successor)
            if closed:
                retired.close()
        resume.set()
        assert "Try again" in refused.result()["error"]
        assert device("", body)["photos"] == 6
        camera.plugged = False
        eventually(lambda: device.stream.seen.of("source_lost"))


def test_review_groups_snapshots_and_drops_what_is_learned_or_dismissed(device):
    device = device()
    editing.keep_pictures(device.pipeline, False)
    reds, greens, blues = photos("red", 6), photos("green", 3, seed=10), photos("blue", 2, seed=20)
    device.send([*reds, *greens, *blues, reds[0], reds[1] + 1])
    ours, others, blurs = device.groups()
    assert (len(ours), len(others), len(blurs)) == (6, 3, 2)
    assert device("/dismiss", {"pictures": [*blurs, "gone"]}) == {"dismissed": 2}
    device.send(blues)
    assert device("/dismiss/undo", {"pictures": [*blurs, *ours]}) == {"recalled": 2}
    assert device.groups() == [ours, others, blurs]
    device("/dismiss", {"pictures": blurs})
    device("", {"label": "our cat", "pictures": ours[:5]})
    assert device.groups() == [others]
    device("", {"other": True, "pictures": others[:1]})
    assert (device.groups(), device("/classes")["others"]) == ([], {"photos": 1, "pictures": []})
    device("/forget", {"other": True})
    assert device.groups() == [others]
    assert (pictures_in(device.folder), stored(device.folder)["waiting"]) == ([], [])


def test_review_and_views_that_are_not_yet_learned_outlive_a_restart(blank, tmp_path):
    folder = shutil.copytree(blank, tmp_path / "device")
    for first in (True, False):
        with Pipeline(folder, SETUP) as pipeline, running(pipeline, teach=True, bundle=folder) as stream:
            device = Device(stream, folder)
            if first:
                device.send([*photos("red", 3), *photos("blue", 2, seed=20)])
                (reds, blues), held = device.groups(), device.hold(photos("green"))
                device("/dismiss", {"pictures": blues})
            else:
                device.send(photos("blue", 2, seed=20))
                assert device.groups() == [reds]
                assert device("", {"label": "lime", "pictures": held})["photos"] == 6


def test_an_example_is_listed_moved_and_removed_and_any_change_undone(device):
    device = device()
    device("", {"label": "apple", "pictures": device.hold(photos("red"))})
    held = device.hold([*photos("green", 30), product("red", 70)])
    taught = device("", {"label": "lime", "pictures": held, "force": True})
    slip, other, *rest = device("/examples?label=lime")["examples"]
    assert (slip["doubt"], len(rest), taught["doubts"] > 0) == ("looks like apple, not lime", 29, True)
    assert slip["like"] == "apple"
    assert device("/examples/move", {"examples": [slip["id"]], "label": "Apple"}, 409)["existing"] == "apple"
    moved = device("/examples/move", {"examples": [slip["id"]], "label": "apple"})
    assert device("/examples/remove", {"examples": [other["id"]]})["removed"] == "1 photo of lime"
    device("/examples/remove", {"examples": [other["id"]]}, 400)
    assert [each["taught_photos"] for each in device("/classes")["classes"]] == [7, 29]
    assert device("/undo", {"change": moved["change"]})["undone"] == "move 1 picture to apple"
    assert [each["taught_photos"] for each in device("/classes")["classes"]] == [6, 30]


def test_a_busy_source_pushes_out_only_its_own_and_not_what_is_on_the_screen(device, monkeypatch):
    monkeypatch.setattr(review, "MOST_PICTURES", 4)
    device = device()
    device.send(photos("green", 1), "quiet")
    device.send(photos("red", 3), "busy")
    shown, quiet = device.groups()
    device.send(photos("red", 4, seed=10), "busy")
    assert device("", {"label": "apple", "pictures": shown})["photos"] == 3
    device("/undo", {})
    newer, left = device.groups()
    assert (len(newer), set(newer) & set(shown), left) == (3, set(), quiet)


def test_review_takes_a_cameras_doubtful_sharp_frames(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_PAUSE_S", 0)
    smeared = cv2.GaussianBlur(cv2.resize(product("red", 3), None, fx=4, fy=4), (0, 0), 8)
    beside, model = product("red", 1), SharedModel()
    beside[:, :6] = 255  # outside the square that is labelled
    folder = shutil.copytree(blank, tmp_path / "device")  # which keeps what Review takes
    with Pipeline(folder, SETUP) as pipeline, closing(review.Review(model, Learner(model.store))) as queue:
        model.serving = Unchanging(pipeline)
        queue.write(replace(labelled(image=product("red", 0)), prediction=answer("red", pink=0.1)))
        queue.write(labelled("unknown", product("red", 1)))
        queue.write(replace(labelled(image=product("red", 2)), prediction=answer("red", pink=0.45)))
        queue.write(labelled("unknown", smeared))
        queue.write(labelled("unknown", beside))
    assert len(queue._waiting.all()) == 2


def test_a_chain_of_neighbours_is_not_one_group():
    angles = np.radians([0, 90, 10, 35, 5, 60])
    assert cluster(np.stack([np.cos(angles), np.sin(angles)], 1), 0.9) == [[0, 2, 4], [3, 5], [1]]
