"""Setting up a site with no shell after the start, in Chromium."""

import itertools
import json
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import tomli
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.select import Select

from mote_edge import pack_update
from tests.browsing import LAPTOP, PHONE, check_accessible, enter, fits, loaded, open_page, reads, tap, texts
from tests.discs import scene
from tests.servers import HttpCamera, Receiver, RtspCamera, Running, eventually, free_port, get
from tests.sites import serving
from tests.streaming import showing

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

FPS = 8


@pytest.fixture
def film(tmp_path):
    """Start an RTSP camera, which shows what its `show` gives."""

    def feed(camera, pipe):
        with suppress(OSError, ValueError):
            for number in itertools.count():
                pipe.write(camera.show(number).tobytes())
                time.sleep(1 / FPS)

    def start(name):
        (tmp_path / name).mkdir()
        camera = RtspCamera(tmp_path / name)
        camera.show = lambda number: scene([], number)
        raw = f"-f rawvideo -pix_fmt bgr24 -s 200x150 -r {FPS} -probesize 32 -i - -pix_fmt yuv420p"
        pipe = camera.publish(*raw.split(), "-force_key_frames", "expr:gte(t,n_forced/2)")
        stack.callback(camera.stop)
        threading.Thread(target=feed, args=(camera, pipe), daemon=True).start()
        return camera

    with ExitStack() as stack:
        yield start


def drag(browser, start, end, kind="mouse"):
    """On the picture that is being framed, in shares of it."""
    picture = browser.find_element("css selector", ".framing")
    actions = ActionChains(browser, duration=0, devices=[PointerInput(kind, kind)])
    for (x, y), then in ((start, actions.click_and_hold), (end, actions.release)):
        offset = (x - 0.5) * picture.size["width"], (y - 0.5) * picture.size["height"]
        actions.move_to_element_with_offset(picture, *map(round, offset))
        then()
    actions.perform()


def fill(browser, **fields):
    for name, text in fields.items():
        field = tap(browser, f"[name={name}]")
        field.clear()
        field.send_keys(text)


def add_camera(browser, camera, name):
    fill(browser, address=camera.url.replace("user:p%40ss@", ""), user="user", password="p@ss", title=name)
    tap(browser, "dialog .yes")
    eventually(lambda: not texts(browser, "dialog"), lambda: texts(browser, "dialog"))


def set_value(browser, selector, value):
    script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
    browser.execute_script(script, tap(browser, selector), value)


def test_a_belt_is_set_up_taught_and_counted_and_is_the_same_after_a_kill(film, browser, backbone, request):
    def start():
        flags = (
            "--teach",
            "--http",
            port,
            "--backbone",
            backbone,
            "--no-events-only",
            "--source-timeout",
            30,
        )
        running = Running(*flags, command="serve")
        request.addfinalizer(lambda: running.stop(signal.SIGKILL))
        return running

    def saved():
        return tomli.loads(Path("mote-state/settings.toml").read_text())

    def moving(number):
        """It waits for the stream, however slow that is."""
        seen = [each["objects"] for each in device.records[-20:] if each.get("objects")]
        return scene([("red", min(150, seen[-1][0]["box"][0] + 19) if seen else 50, 70)], number)

    port, belt, shelf = free_port(), film("belt"), film("shelf")
    device = start()
    page, secret = device.page, Path("mote-bundle/.taught/secret").read_text().strip()
    open_page(browser, f"{page}#secret={secret}", PHONE)
    tap(browser, "#first-steps .next", "Add a camera")
    enter(browser, "[name=address]", "/etc/hostname")
    reads(browser, "dialog .error", "not a camera")
    check_accessible(browser)
    add_camera(browser, belt, "belt")
    tap(browser, "#first-steps .next", "Choose the job")
    tap(browser, ".job[value=count]")
    eventually(lambda: loaded(browser, ".camera img"))
    check_accessible(browser)

    tap(browser, "#first-steps .next", "Frame it")
    drag(browser, (0.4, 0.02), (0.4, 0.98), "touch")
    Select(tap(browser, "select.way")).select_by_visible_text("What crosses going right →")
    for end in browser.find_elements("css selector", ".end"):
        end.send_keys(Keys.SHIFT, Keys.RIGHT)
    assert fits(browser, ".framing, dialog .yes")
    tap(browser, "dialog .yes")
    reads(browser, "#first-steps .next", "Start teaching")
    view, x0, _, x1, _, way = saved()["line"][0].replace("=", ",").split(",")
    assert (view, float(x0), float(x1), way) == ("belt", *[pytest.approx(0.5, abs=0.01)] * 2, "right")

    belt.show = lambda number: scene([("red", 50 + 13 * (number // 2 % 8), 70)], number, radius=11)
    tap(browser, "#first-steps .next")
    enter(browser, "#teach .picker input", "apple")
    tap(browser, ".record", "Start")
    eventually(lambda: loaded(browser, "#teach .thumbs img") >= 5)
    belt.show = lambda number: scene([("red", 50, 70)], number)
    tap(browser, ".learn")
    tap(browser, "#teach-done a", "Try it")
    reads(browser, ".camera .box span", "apple")
    belt.show = moving
    reads(browser, ".totals h3", "1 counted")
    belt.show = lambda number: scene([], number)
    tap(browser, "#first-steps .next", "Done")

    open_page(browser, f"{page}#setup", LAPTOP)
    tap(browser, "#setup .add")
    add_camera(browser, shelf, "shelf")
    eventually(lambda: loaded(browser, ".source img") == 2)
    check_accessible(browser)
    tap(browser, ".source:nth-child(2) .frame-it")
    tap(browser, ".switch button", "Regions")
    drag(browser, (0.1, 0.1), (0.4, 0.8))
    drag(browser, (0.25, 0.5), (0.25, 0.6))
    tap(browser, "dialog .add")
    browser.switch_to.active_element.send_keys(Keys.SHIFT, Keys.RIGHT, Keys.RIGHT)
    fill(browser, region="top")
    check_accessible(browser)
    tap(browser, "dialog .yes")
    reads(browser, ".source", "2 regions")
    (first, drawn), second = (each.split("=") for each in saved()["roi"][1].split(";"))
    assert (first, second) == ("top", ["shelf 2", "0.45,0.25,0.5,0.5"])
    assert list(map(float, drawn.split(","))) == pytest.approx([0.1, 0.2, 0.3, 0.7], abs=0.01)

    tap(browser, ".topics [href$=answers]")
    set_value(browser, "[type=range]", 1)
    eventually(lambda: loaded(browser, ".threshold img"))
    check_accessible(browser)
    set_value(browser, "[type=range]", 0.2)
    tap(browser, ".threshold .primary")
    reads(browser, ".topics", "Threshold 20%")
    tap(browser, ".topics [href$=links]")
    tap(browser, ".modbus .edit")
    enter(browser, "dialog [name=address]", free_port())
    tap(browser, ".modbus .test")
    reads(browser, ".modbus .result", "The test worked")
    check_accessible(browser)
    for topic, words in {"device": "frames a second", "more": "--source-timeout"}.items():
        tap(browser, f".topics [href$={topic}]")
        reads(browser, ".panel", words)
        check_accessible(browser)
    tap(browser, ".topics [href$=shifts]")
    for seconds in (3, 30):  # the first passes before it is saved, on a slow machine
        set_value(
            browser, "[name=time]", time.strftime("%H:%M:%S", time.localtime(end := time.time() + seconds))
        )
        tap(browser, ".panel .primary")
        reads(browser, ".panel li", time.strftime("%H:%M:%S", time.localtime(end)))
        if time.time() < end - 1:
            break
    check_accessible(browser)
    assert device.next(event="counts_reset", source="belt")["counts"] == {"apple": 1}
    assert [each for each in device.records if each.get("event") == "source_lost"] == []

    def state():
        settings = json.loads(get(f"{page}teach/settings", Authorization=f"Bearer {secret}")[1])
        shifts = json.loads(get(f"{page}history/summary")[1])["shifts"]
        return [settings[key] for key in ("settings", "classes", "views")], shifts, get(f"{page}counts")

    before = state()
    device.stop(signal.SIGKILL)
    assert "p%40ss" not in str([device.messages, device.records, before, browser.page_source])
    device = start()
    for source in ("belt", "shelf"):
        device.next(event=None, source=source)
    assert state() == before
    tap(browser, "nav a", "Live")
    eventually(lambda: loaded(browser, ".camera img") == 3)


def test_a_site_is_looked_after_on_a_phone_and_copied_to_an_empty_device(
    browser, tmp_path, releases, blank, broker, monkeypatch
):
    def unlock(site, topic):
        open_page(browser, f"{site.stream.page}#secret={site.secret}", PHONE)
        reads(browser, "#lock", "Lock")
        browser.get(f"{site.stream.page}#{topic}")

    def give(selector, file):
        def attempt():
            with suppress(StaleElementReferenceException):  # a change of settings draws the screen again
                browser.find_element("css selector", selector).send_keys(str(file))
                return True

        reads(browser, ".panel", "Backups")
        eventually(attempt)

    usb = {"name": "Webcam", "address": "/dev/v4l/by-id/usb-unplugged-video-index0"}
    monkeypatch.setattr("mote_edge.runtime.web.settings.usb_cameras", lambda: [usb])
    pack_update(releases / "first", releases / "second", update := tmp_path / "a.update")
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    till, hook = HttpCamera(showing("red"), fps=4), Receiver(lambda *_: (204, b"", {}))
    with closing(till), closing(hook):
        with serving(tmp_path / "a", releases / "first") as site:
            site.change(source=[till.url.replace("//", "//admin:hunter2@")], source_name=["till"])
            unlock(site, "setup")
            check_accessible(browser)
            tap(browser, ".topics [href$=cameras]")
            tap(browser, "#setup .add")
            tap(browser, "dialog .yes")
            reads(browser, ".source .state", "plugged in")
            assert site.saved["source"][1] == usb["address"]
            tap(browser, ".source:nth-child(2) .remove")
            tap(browser, "dialog .yes")
            eventually(lambda: len(texts(browser, ".source")) == 1)
            picture = tap(browser, ".frame-it") and tap(browser, ".framing")
            before = picture.rect
            drag(browser, (0.2, 0.2), (0.8, 0.8), "touch")
            assert picture.rect == before  # or it would have moved under the finger
            tap(browser, "dialog .yes")
            eventually(lambda: texts(browser, ".source .region"))

            browser.get(f"{site.stream.page}#setup?links")
            for kind, address in {
                "mqtt": f"127.0.0.1:{broker().port}/till",
                "webhook": f"{hook.url}/a",
            }.items():
                tap(browser, f".{kind} .edit")
                check_accessible(browser)
                enter(browser, "dialog [name=address]", address)
                tap(browser, f".{kind} .test")
                reads(browser, f".{kind} .result", "The test worked")
            browser.get(f"{site.stream.page}#setup?answers")
            left_out = tap(browser, ".offered input").get_attribute("value")
            tap(browser, ".classes .primary")
            eventually(lambda: site.saved.get("except") == [left_out])

            browser.get(f"{site.stream.page}#setup?device")
            give(".update", update)
            reads(browser, "#notice", "Updated: it knows 4 classes")
            tap(browser, ".roll-back")
            tap(browser, "dialog .yes")
            reads(browser, "#notice", "Rolled back")
            tap(browser, ".back-up")
            (backup,) = eventually(lambda: list(tmp_path.glob("mote-edge-20*.backup")))
            settings = site("/settings")["settings"]

        with serving(tmp_path / "b", blank) as site:
            unlock(site, "live")
            tap(browser, ".from-backup")
            give(".restore", backup)
            tap(browser, "dialog .yes")
            reads(browser, "dialog li", "Give the password again")
            tap(browser, "dialog .cancel")
            tap(browser, ".panel .back")
            tap(browser, ".topics [href$=cameras]")
            tap(browser, ".source .edit", "Give the password…")
            enter(browser, "dialog [name=password]", "hunter2")
            eventually(lambda: loaded(browser, ".source img"))
            assert site("/settings")["settings"] == settings
