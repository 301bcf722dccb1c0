"""Objects on the live page, in Chromium."""

import shutil

import pytest
from selenium.webdriver import ActionChains

from tests.browsing import (
    LAPTOP,
    PHONE,
    check_accessible,
    enter,
    fits,
    loaded,
    offline,
    open_page,
    reads,
    tap,
    texts,
)
from tests.discs import scene
from tests.servers import eventually, post

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

MARKUP = "<b>x</b>"


@pytest.fixture
def live(start, camera, browser, tmp_path):
    def begin(bundle, size, *flags):
        folder = shutil.copytree(bundle, tmp_path / "device")
        stream = start(
            "--bundle",
            folder,
            "--source",
            camera.url,
            "--state",
            tmp_path,
            "--http",
            0,
            "--teach",
            "--find",
            *flags,
        )
        page = stream.page
        stream.next(event=None)
        stream.secret = (folder / ".taught" / "secret").read_text().strip()
        open_page(browser, f"{page}#secret={stream.secret}", size)
        reads(browser, "#lock", "Lock")
        return stream

    return begin


def point(browser, selector, start, end=None):
    """Tap or drag on a picture, in the scene's pixels."""
    eventually(lambda: loaded(browser, f"{selector} img"))
    element, actions = browser.find_element("css selector", selector), ActionChains(browser, duration=0)
    for (x, y), then in ((start, actions.click_and_hold), (end or start, actions.release)):
        offset = (x / 200 - 0.5) * element.size["width"], (y / 150 - 0.5) * element.size["height"]
        actions.move_to_element_with_offset(element, *map(round, offset))
        then()
    actions.perform()


def boxes(browser, *wanted):
    eventually(
        lambda: sorted(texts(browser, ".camera .box span")) == sorted(wanted), lambda: texts(browser, "body")
    )


def test_a_thing_is_drawn_round_taught_from_nothing_and_counted(live, camera, browser, blank):
    camera.show = lambda number: scene([("red", 50, 70)], number)
    stream = live(blank, PHONE, "--line", "0.5,0,0.5,1")
    tap(browser, ".correct", "Mark a thing")
    enter(browser, "dialog input", MARKUP)
    reads(browser, "dialog .error", "draw a box first")
    point(browser, ".marker", (39, 59), (61, 81))
    assert fits(browser, ".marker")
    enter(browser, "dialog input", "é" * 128)
    reads(browser, "dialog .error", "too long")
    with offline(browser):
        enter(browser, "dialog input", MARKUP)
        reads(browser, "dialog .error", "does not answer")
    check_accessible(browser)
    enter(browser, "dialog input", MARKUP)
    reads(browser, "#notice", f"Learned “{MARKUP}” from 1 box")
    boxes(browser, MARKUP)

    def moving(number):
        """It waits for the stream, however slow that is."""
        seen = [each["objects"] for each in stream.records[-20:] if each.get("objects")]
        return scene([("red", min(150, seen[-1][0]["box"][0] + 17) if seen else 50, 70)], number)

    camera.show = moving
    reads(browser, ".totals h3", "1 counted")
    assert texts(browser, ".totals tbody :is(th, td), b") == [MARKUP, "1", "0", "1", "1"]
    check_accessible(browser)
    tap(browser, ".reset")
    tap(browser, "dialog .yes")
    reads(browser, ".totals h3", "0 counted")
    secret = {"Authorization": f"Bearer {stream.secret}"}
    body = {"label": "x", "picture": post(f"{stream.page}teach/frame", **secret)[1]["picture"]}
    for bad in ([], [[1, 2, 3]], [[300, 0, 400, 50]], "box", [[0, 0, 1e999, 9]], [[{}, 0, 9, 9]]):
        assert post(f"{stream.page}teach/boxes", {**body, "boxes": bad}, **secret)[0] == 400


def test_a_box_is_tapped_and_named_and_that_is_undone(live, camera, browser, finding_bundle):
    camera.show = lambda number: scene([("yellow", 50, 70), ("blue", 150, 60), ("red", 100, 120)], number)
    live(finding_bundle, LAPTOP)
    reads(browser, ".camera .box span", "blue")
    reads(browser, ".answer", "things in view")
    point(browser, ".camera .picture", (150, 60))
    eventually(lambda: len(texts(browser, ".marked")) == 1)
    point(browser, ".marker", (150, 60))
    assert not texts(browser, ".marked")
    point(browser, ".marker", (39, 59), (61, 81))
    enter(browser, "dialog input", "lemon")
    boxes(browser, "lemon", "blue", "red")
    tap(browser, "#notice button", "Undo")
    eventually(lambda: "lemon" not in texts(browser, ".camera .box span"))
    tap(browser, ".correct", "Mark a thing")
    point(browser, ".marker", (39, 59), (61, 81))
    tap(browser, "dialog .other", "None of mine")
    reads(browser, "#notice", "1 box marked as none of mine")
    reads(browser, ".answer", "3 things in view, 1 unknown")


def test_a_class_that_is_shown_gets_guessed_boxes(live, camera, browser, blank):
    camera.show = lambda number: scene([("red", 50 + 13 * (number // 6 % 8), 70)], number, radius=30)
    live(blank, LAPTOP)
    tap(browser, "nav a", "Teach")
    enter(browser, "#teach .picker input", "apple")
    tap(browser, ".record", "Start")
    eventually(lambda: loaded(browser, "#teach .thumbs img") >= 3)
    tap(browser, ".learn")
    reads(browser, "#notice", "Learned")
    reads(browser, "#teach-done", "the boxes that it guessed")
    eventually(lambda: loaded(browser, ".guesses img"))
    camera.show = lambda number: scene([("red", 100, 70)], number, radius=30)
    boxes(browser, "apple")
