"""A device that says when it is unwell, and goes on answering."""

import shutil
from contextlib import closing
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from mote_edge.runtime.stream.health import camera as watching
from mote_edge.runtime.stream.health import cameras, checkup
from mote_edge.runtime.stream.health.camera import CameraWatch
from mote_edge.runtime.stream.record.entries import Truth
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.events import event
from tests.camera_faults import FAULTS, lit, moved, noisy, problem_of
from tests.servers import eventually
from tests.streaming import running
from tests.taught import photos
from tests.teaching_client import teaching
from tests.till import Till

pytest_plugins = ["tests.stream_fixtures"]


@cache
def counter(second=0):
    """A shop's counter with some fixtures, across which a thing moves."""
    random, view = np.random.default_rng(0), np.full((200, 320, 3), 130, np.uint8)
    for _ in range(25):
        corner = random.integers((-20, -20), (300, 180))
        ends = corner.tolist(), (corner + random.integers(15, 70, 2)).tolist()
        cv2.rectangle(view, *ends, random.integers(60, 200, 3).tolist(), -1)
    return cv2.circle(view, (second * 37 % 320, 100), 40, (30, 30, 200), -1)


def problems_in(pictures, watch=None):
    watch, found = watch or CameraWatch(), []
    cv2.setRNGSeed(0)
    for picture in pictures:
        watch.see(picture)
        found.append(watch.problem)
    return found


@pytest.mark.parametrize("fault", FAULTS)
def test_a_camera_fault_is_found_in_ten_looks_and_clears_in_three(fault):
    pictures = (FAULTS[fault](counter(at)) if 5 <= at < 17 else noisy(counter(at)) for at in range(20))
    assert problems_in(pictures) == [None] * 14 + [problem_of(fault)] * 5 + [None]


@pytest.mark.parametrize(
    "scene",
    [
        lambda at: lit(counter(at), 0.25 ** (at / 60)),
        lambda at: lit(counter(at), 0.4 * 3.5 ** (at / 60)),
        lambda at: FAULTS["covered by paper"](counter(at)) if at % 20 > 12 else counter(at),
        lambda at: moved(counter(), right=0.07 * max(0, at - 5)),
        lambda at: noisy(
            np.pad(counter()[50:150, 60:260], ((50,) * 2, (60,) * 2, (0, 0)), constant_values=130)
            if at < 30
            else np.full_like(counter(), 130)
        ),
    ],
    ids=["dusk", "dawn", "a hand for seven seconds", "a camera that pans", "a thing leaves a bare belt"],
)
def test_what_is_no_fault(scene):
    assert set(problems_in(map(scene, range(60)))) == {None}


def test_a_moved_camera_settles_and_a_covered_one_does_not(monkeypatch):
    monkeypatch.setattr(watching, "_SETTLED", 15)
    for fault, last in (("moved 10% down", None), ("covered by paper", "covered")):
        found = problems_in(FAULTS[fault](counter()) if at > 4 else counter() for at in range(35))
        assert (found[15], found[-1]) == (problem_of(fault), last)


def test_a_stream_tells_of_a_cover_that_came_while_it_was_off(pipeline, camera, monkeypatch):
    monkeypatch.setattr(cameras, "EVERY_S", 0)
    camera.show = lambda _: counter()
    with running(pipeline, camera.url, state=Path("state")) as stream:
        eventually(lambda: len(stream.seen.frames) > 4)
        assert Till(stream)("healthz")["well"]
    cv2.setRNGSeed(0)
    covered = FAULTS["covered by paper"](counter())
    camera.show = lambda _: covered
    with running(pipeline, camera.url, state=Path("state")) as stream:
        till, line = Till(stream), f'mote_problem{{problem="covered",source="{camera.url}"}} '
        (found,) = eventually(lambda: stream.seen.of("problem_found"))
        health = till("healthz")
        assert (found["problem"], health["ok"], health["well"]) == ("covered", True, False)
        assert (found["cause"] in health["cause"], f"{line}1.0" in till("metrics").decode()) == (True, True)
        till("healthz/accept", b"")
        eventually(lambda: stream.seen.of("problem_cleared"))
        assert (till("healthz")["well"], f"{line}0.0" in till("metrics").decode()) == (True, True)


def test_a_wholly_black_camera_is_dark_and_not_frozen(camera):
    """A frozen one is lost, and the watchdog would restart the stream for as long as the night lasts."""
    camera.show = lambda _: np.zeros((48, 64, 3), np.uint8)
    with closing(Feeds([SourceSettings(camera.url, timeout=60, frozen_after=0.05)])) as feeds:
        frame = next(each for each in feeds.frames() if each.same_for > 0.2)
        assert not feeds.all[0].cause
    assert problems_in([frame.picture] * 10)[-1] == "dark"


def test_no_classes_and_a_lost_store_are_problems_and_no_503(blank, tmp_path):
    with teaching(folder := shutil.copytree(blank, tmp_path / "new")) as owner:
        till = Till(owner.stream)
        eventually(lambda: till.problems() == [("no_classes", None)])
        before = till("healthz")["device"]
        owner.teach("apple", photos("red"))
        eventually(lambda: till("healthz")["well"])
        assert till("healthz")["device"]["taught"] != before["taught"]
        backup = owner("/backup")
        shutil.rmtree(folder / ".taught")
        eventually(lambda: till.problems() == [("store_damaged", None)])
        owner("/restore", backup)
        eventually(lambda: len(owner.stream.seen.of("problem_cleared")) == 2)
        assert [each["problem"] for each in owner.stream.seen.of("problem_found")] == [
            "no_classes",
            "store_damaged",
        ]


def test_a_repaired_store_is_a_problem_until_its_copy_is_deleted(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(checkup, "IDLE_S", 0)
    with teaching(folder := shutil.copytree(blank, tmp_path / "new")) as owner:
        owner.teach("apple", photos("red"))
    file = folder / ".taught" / "examples.sqlite"
    file.write_bytes(file.read_bytes()[:-4096])
    with teaching(folder) as owner:
        till = Till(owner.stream)
        eventually(lambda: ("store_repaired", None) in till.problems())
        (folder / ".taught" / "damaged.copy").unlink()
        eventually(lambda: ("store_repaired", None) not in till.problems())


@pytest.mark.parametrize("problem", ["more_unknowns", "more_mistakes"])
def test_a_rise_is_judged_against_the_cameras_own_past(run, monkeypatch, problem):
    monkeypatch.setattr(checkup, "EVERY_S", 0)
    till = Till(stream := run())
    record = stream.shared.record

    def answer(camera, number, bad_of_ten):
        for bad in (at % 10 < bad_of_ten for at in range(number)):
            state = "unknown" if bad and problem == "more_unknowns" else "known"
            added = record.add(event("item", source=camera, state=state, confidence=0.2))
            if problem == "more_mistakes":
                record.set_truth(record.recent(added["id"]), Truth("apple", "till", 1 + bad))
        record.writer.flush(60)

    answer("always poor", 250, 6)
    answer("gone bad", 200, 1)
    answer("gone bad", 50, 6)
    eventually(lambda: till.problems() == [(problem, "gone bad")])
    answer("gone bad", 50, 1)
    eventually(lambda: not till.problems())
