"""An operator's jobs on the live page, in Chromium."""

import shutil
import stat

import pytest

from mote_edge.outputs import OutputSettings, open_outputs
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feeds
from tests.browsing import LAPTOP, PHONE, check_accessible, enter, fits, loaded, open_page, reads, tap, texts
from tests.miniatures import write_photo
from tests.servers import Running, eventually, post
from tests.shelves import product
from tests.taught import opened, photos

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

MARKUP = "<b>x</b>"


def turning(colour):
    return lambda number: product(colour, number % 50)


def secret_of(folder):
    return (folder / ".taught" / "secret").read_text().strip()


def files_of(folder, colour, number):
    pictures = enumerate(photos(colour, number, seed=100))
    return [write_photo(folder / f"{colour}-{index}.png", each) for index, each in pictures]


def keep(browser, words):
    """Go on until the notice has these words, whether or not the miniature's classes lie too close."""
    eventually(lambda: words in str(texts(browser, "#notice")) or texts(browser, "dialog .yes"))
    if texts(browser, "dialog .yes"):
        tap(browser, "dialog .yes")
    reads(browser, "#notice", words)


@pytest.fixture
def shop(blank, tmp_path):
    with opened(folder := shutil.copytree(blank, tmp_path / "shop")) as classifier:
        for name, colour in {MARKUP: "red", "lime": "green", "milk": "blue"}.items():
            classifier.teach(name, photos(colour))
    return folder


def test_a_device_is_taught_from_nothing_on_a_phone(start, camera, browser, backbone, tmp_path):
    folder, camera.show = tmp_path / "new", turning("red")
    stream = start("--bundle", folder, "--backbone", backbone, "--source", camera.url, "--http", 0, "--teach")
    open_page(browser, stream.page, PHONE)
    tap(browser, ".correct", "Name it")
    enter(browser, "#login input", "not-the-secret-at-all")
    reads(browser, "#login .error", "not this device's secret")
    check_accessible(browser)
    enter(browser, "#login input", secret_of(folder).upper().replace("-", " \u2013"))
    tap(browser, "#first-steps li button", "Teach")

    enter(browser, "#teach .picker input", MARKUP)
    tap(browser, ".record", "Start")
    eventually(lambda: loaded(browser, "#teach .thumbs img") >= 6)
    camera.show = lambda _: product("red", 0)
    reads(browser, "#teach .advice", "It has this view")
    assert fits(browser, ".camera, .count, .learn")
    tap(browser, ".record", "Pause")
    views = len(texts(browser, "#teach .thumbs img")) - 1
    tap(browser, "#teach .thumbs button")
    assert texts(browser, ".count") == [f"{views} views"]
    tap(browser, ".learn")
    reads(browser, "#teach-done", "It recognises it now")
    assert texts(browser, ".answer, #teach h2, b") == [MARKUP, f"Learned “{MARKUP}”"]

    check_accessible(browser)
    tap(browser, ".next")
    tap(browser, "#teach .check")
    tap(browser, "#teach .picker button", "Add new")
    (notes := tmp_path / "notes.png").write_text("no picture")
    files = [notes, *files_of(tmp_path, "blue", 5)]
    browser.find_element("css selector", "#teach [type=file]").send_keys("\n".join(map(str, files)))
    reads(browser, ".count", "5 views")
    reads(browser, "#notice", "notes.png: Cannot read")
    tap(browser, ".learn")
    keep(browser, "Learned “nothing”")
    camera.show = turning("blue")
    reads(browser, ".answer", "empty")

    tap(browser, "nav a", "Classes")
    assert texts(browser, ".class .hint") == [
        f"{views} pictures taught here",
        "Empty scene · 5 pictures taught here",
    ]
    tap(browser, "#lock", "Lock")
    browser.refresh()
    reads(browser, "#login", "Unlock teaching")
    assert stream.stop() == 0
    assert stat.S_IMODE((folder / ".taught" / "secret").stat().st_mode) == 0o600
    said = str([stream.messages, stream.records])
    assert str(folder / ".taught" / "secret") in said
    assert secret_of(folder) not in said


@pytest.mark.parametrize("size", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_labels_are_corrected_and_classes_edited(start, camera, browser, shop, size):
    camera.show = lambda _: product("red", 0)
    stream = start("--bundle", shop, "--source", camera.url, "--frozen-after", 0, "--http", 0, "--teach")
    page = stream.page
    open_page(browser, f"{page}#secret={secret_of(shop)}", size)
    reads(browser, "#lock", "Lock")
    assert secret_of(shop) not in browser.current_url

    tap(browser, ".answer", MARKUP)
    for choice in (".cancel", ".yes"):  # it is one of the class's own photos
        tap(browser, "dialog .chips button", "lime")
        reads(browser, "dialog li", f"“{MARKUP}” would lose")
        assert texts(browser, ".answer, b") == [MARKUP]
        tap(browser, f"dialog {choice}")
    reads(browser, ".answer", "lime")
    tap(browser, "#notice button", "Undo")
    reads(browser, ".answer", MARKUP)

    camera.show = lambda _: product("blue", 77)
    tap(browser, "#recent span", "milk")
    camera.show = lambda _: product("green", 0)
    reads(browser, ".answer", "lime")
    assert (eventually(lambda: loaded(browser, "dialog img")), fits(browser, "dialog")) == (1, True)
    check_accessible(browser)
    tap(browser, "dialog .other")
    keep(browser, "none of mine")
    camera.show = lambda _: product("blue", 77)
    reads(browser, ".answer", "unknown")

    tap(browser, "nav a", "Live")
    assert browser.execute_script("return scrollY") == 0
    tap(browser, "nav a", "Classes")
    eventually(lambda: loaded(browser, ".class:first-child img") == 6)
    assert texts(browser, ".class h3, b") == [MARKUP, "lime", "milk", "None of mine"]
    tap(browser, ".class .rename")
    enter(browser, "dialog input", "milk")
    reads(browser, "dialog .error", 'a class "milk" already')
    enter(browser, "dialog input", long := "a" * 255)
    reads(browser, ".class h3", long)
    assert fits(browser, "#notice")
    tap(browser, ".class .forget")
    tap(browser, "dialog .yes")
    reads(browser, "#classes h2", "2 classes")
    for last in (f"Forget {long}", f"Rename {MARKUP} to {long}"):
        tap(browser, "#classes .history")
        assert (texts(browser, ".changes p")[0], fits(browser, "dialog")) == (last, True)
        tap(browser, ".changes button")
        eventually(lambda: not texts(browser, "dialog"))
    eventually(lambda: texts(browser, ".class h3, b") == [MARKUP, "lime", "milk", "None of mine"])


def test_uploads_are_named_in_review_with_no_camera(browser, blank, tmp_path, request):
    folder = shutil.copytree(blank, tmp_path / "cats")
    stream = Running("--bundle", folder, "--http", 0, "--teach", command="serve")
    request.addfinalizer(stream.stop)
    files = files_of(tmp_path, "red", 7) + files_of(tmp_path, "green", 2)
    for file in files:
        eventually(lambda file=file: post(f"{stream.page}classify", file.read_bytes())[0] == 200)
    open_page(browser, f"{stream.page}#secret={secret_of(folder)}", PHONE)
    reads(browser, "#first-steps", "Add a camera")
    tap(browser, "nav a", "Review")
    eventually(
        lambda: texts(browser, ".group h3") == ["7 pictures", "2 pictures"] or not tap(browser, ".refresh")
    )
    eventually(lambda: loaded(browser, ".group:first-child img") == 7)
    tap(browser, ".group .thumbs button")
    tap(browser, ".group .name")
    enter(browser, "dialog input", MARKUP)
    reads(browser, "#notice", f"Learned “{MARKUP}” from 6 pictures")
    assert post(f"{stream.page}classify", files[0].read_bytes())[1]["label"] == MARKUP
    eventually(lambda: texts(browser, ".group h3") == [f"Learned “{MARKUP}”", "2 pictures"])
    eventually(
        lambda: texts(browser, ".guess, b") == [MARKUP] and texts(browser, ".settled")
    )  # the seventh too
    assert fits(browser)
    tap(browser, ".group .undo")
    eventually(lambda: texts(browser, ".group h3") == ["6 pictures", "2 pictures"])
    tap(browser, ".group:last-child .skip")
    reads(browser, ".group h3", "Skipped")
    tap(browser, ".group .thumbs button")
    tap(browser, ".group .name")
    tap(browser, "dialog .background")
    reads(browser, "#review .empty", "Nothing to review")
    assert post(f"{stream.page}classify", files[0].read_bytes())[1]["state"] == "empty"


def test_a_link_unlocks_the_page_while_the_model_loads(browser, tmp_path):
    wanted, feeds = OutputSettings(http=("127.0.0.1", 0), teach=True, bundle=tmp_path), Feeds([])
    with open_outputs(wanted, feeds, Shared([])) as outputs:
        port = next(each.port for each in outputs if each.name == "http")
        browser.get(f"http://127.0.0.1:{port}/#secret={secret_of(tmp_path)}")
        reads(browser, "#lock", "Lock")


def test_without_the_flag_the_page_offers_no_change(run, camera, browser):
    browser.get(f"{run(camera.url).page}#classes")
    tap(browser, ".answer", "red")
    assert texts(browser, "nav a, button, input, dialog") == ["Live", "History"]
