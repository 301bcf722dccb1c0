"""Looking after what a device was taught, on the live page in Chromium."""

import shutil
import threading

import pytest
from selenium.webdriver import ActionChains

from mote_edge.runtime.device import editing, teacher
from mote_edge.runtime.heads.label import head
from tests.browsing import LAPTOP, PHONE, check_accessible, enter, fits, loaded, open_page, reads, tap, texts
from tests.conftest import must
from tests.miniatures import write_photo
from tests.servers import eventually, free_port
from tests.shelves import product
from tests.taught import opened, photos
from tests.teaching_client import teaching

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

MARKUP = "<b>&x#</b>"


@pytest.fixture
def shop(blank, tmp_path):
    with opened(folder := shutil.copytree(blank, tmp_path / "shop")) as classifier:
        classifier.teach(MARKUP, photos("red"))
        classifier.teach("milk", photos("blue"))
    return folder


def unlock(browser, device, tab, size=PHONE):
    open_page(browser, f"{device.stream.page}#secret={device.secret}", size)
    reads(browser, "#lock", "Lock")
    tap(browser, "nav a", tab)


def give(browser, selector, *files):
    browser.find_element("css selector", selector).send_keys("\n".join(map(str, files)))


def counts(device):
    return {each["label"]: each["taught_photos"] for each in device("/classes")["classes"]}


def learn(browser):
    """Whether or not the miniature's classes lie too close."""
    tap(browser, ".learn")
    if eventually(lambda: texts(browser, "dialog .yes, #teach-done h2")) == ["Keep it anyway"]:
        tap(browser, "dialog .yes")
    reads(browser, "#teach-done", "Learned")


def test_a_slip_is_pointed_out_and_any_picture_moved_or_removed(browser, shop, tmp_path):
    pictures = [*photos("green", 12), product("red", 70)]
    files = [write_photo(tmp_path / f"{index}.png", each) for index, each in enumerate(pictures)]
    with teaching(shop) as device:
        unlock(browser, device, "Teach")
        enter(browser, "#teach .picker input", "lime")
        give(browser, "#teach [type=file]", *files)
        reads(browser, ".count", "13 views")
        learn(browser)
        tap(browser, ".slips")
        tap(browser, ".odd .example", f"Looks like {MARKUP}, not lime")
        assert fits(browser, ".selection")
        check_accessible(browser)
        tap(browser, ".move")
        assert texts(browser, "dialog .chips button, b")[0] == MARKUP
        tap(browser, "dialog .chips button")
        reads(browser, "#notice", f"Moved 1 picture to “{MARKUP}”")
        eventually(lambda: len(texts(browser, ".example")) == 12)
        for _ in range(2):
            tap(browser, ".example[aria-pressed=false]")
        tap(browser, ".remove")
        reads(browser, "#pictures .facts", "10 pictures taught here")
        assert counts(device) == {MARKUP: 7, "lime": 10, "milk": 6}

        tap(browser, ".back")
        check_accessible(browser)
        tap(browser, ".history")
        check_accessible(browser)
        tap(browser, ".changes li:nth-child(2) button")
        reads(browser, "#notice", "Undone")
        assert counts(device) == {MARKUP: 6, "lime": 11, "milk": 6}
        tap(browser, ".class h3", MARKUP)
        eventually(lambda: loaded(browser, ".example img") == 6)


def test_a_large_class_is_loaded_as_it_is_scrolled(browser, shop):
    with opened(shop) as classifier:
        classifier.teach("milk", photos("blue", 130, seed=6))
    with teaching(shop) as device:
        unlock(browser, device, "Classes")
        tap(browser, ".class h3", "milk")
        eventually(lambda: loaded(browser, ".example img"))
        assert loaded(browser, ".example img") < len(texts(browser, ".example")) == 60

        def at_the_end():
            browser.execute_script("scrollTo(0, document.body.scrollHeight)")
            return len(texts(browser, ".example")) == 136 and loaded(
                browser, ".usual .example:last-child img"
            )

        eventually(at_the_end)


def test_a_name_that_is_nearly_anothers_or_was_anothers_is_asked_about(browser, shop, tmp_path):
    files = [write_photo(tmp_path / f"{each}.png", product(each, 1)) for each in ("green", "yellow")]
    with teaching(shop) as device:
        device("/rename", {"label": "milk", "to": "cream"})
        unlock(browser, device, "Classes", LAPTOP)
        reads(browser, ".class h3", "cream")
        tap(browser, ".class .rename")
        enter(browser, "dialog input", "Cream")
        reads(browser, "dialog", "There is a class “cream” already")
        tap(browser, "dialog .cancel")
        tap(browser, "dialog .cancel")

        tap(browser, "nav a", "Teach")
        enter(browser, "#teach .picker input", "milk")
        reads(browser, "dialog", "“milk” was renamed to “cream”")
        check_accessible(browser)
        tap(browser, "dialog .same")
        reads(browser, "#teach h2", "Show it “cream”")
        tap(browser, "#teach .cancel")
        enter(browser, "#teach .picker input", "milk")
        tap(browser, "dialog .new")
        reads(browser, "#teach h2", "Show it “milk”")
        give(browser, "#teach [type=file]", files[0])
        learn(browser)

        tap(browser, ".next")
        enter(browser, "#teach .picker input", "cream.")  # which only the device takes for a slip
        give(browser, "#teach [type=file]", files[1])
        tap(browser, ".learn")
        tap(browser, "dialog .new")
        eventually(
            lambda: "cream." in counts(device) or (texts(browser, ".yes") and not tap(browser, ".yes"))
        )
        assert counts(device) == {MARKUP: 6, "cream": 6, "cream.": 1, "milk": 1}


def test_views_outlive_a_reload_and_a_restart(browser, shop, tmp_path):
    files = [write_photo(tmp_path / f"{index}.png", each) for index, each in enumerate(photos("green"))]
    with teaching(shop, port=(port := free_port())) as device:
        unlock(browser, device, "Teach")
        enter(browser, "#teach .picker input", "lime")
        give(browser, "#teach [type=file]", *files)
        reads(browser, ".count", "6 views")
        tap(browser, "#teach .thumbs button")
        tap(browser, "#teach .cancel")
        tap(browser, "#notice button", "Undo")
    with teaching(shop, port=port) as device:
        browser.refresh()
        eventually(lambda: loaded(browser, "#teach .thumbs img") == 6)
        assert texts(browser, "#teach h2, .count") == ["Show it “lime”", "5 views"]
        check_accessible(browser)
        learn(browser)
        assert counts(device)["lime"] == 5
        browser.refresh()
        reads(browser, "#teach .chips", "lime")


def test_the_empty_scene_is_asked_about_and_other_things_are_taught_like_a_class(browser, shop, tmp_path):
    files = [write_photo(tmp_path / f"{index}.png", each) for index, each in enumerate(photos("yellow"))]
    with teaching(shop) as device:
        unlock(browser, device, "Teach")
        tap(browser, "#teach .chips button", "milk")
        give(browser, "#teach [type=file]", *files)
        reads(browser, ".count", "6 views")
        tap(browser, "#teach .rename")
        tap(browser, "#teach .check")
        enter(browser, "#teach .picker input", "milk")
        reads(browser, "dialog", "“milk” is a class already, with 6 pictures")
        browser.back()
        eventually(lambda: not texts(browser, "dialog"))
        assert texts(browser, "#teach h2") == ["What do its 6 views show?"]
        check_accessible(browser)
        tap(browser, "#teach .other")
        learn(browser)
        listed = device("/classes")
        assert (listed["others"]["photos"], [each["background"] for each in listed["classes"]]) == (
            6,
            [False] * 2,
        )
        tap(browser, "#notice button", "Undo")
        eventually(
            lambda: texts(browser, "#teach h2, .count") == ["Show it things to keep unknown", "6 views"]
        )
        browser.back()  # the dialog has left nothing in the history
        reads(browser, "#no-camera", "no camera")


@pytest.mark.parametrize(
    ("module", "step"), [(head, "further_views"), (teacher, "make_report")], ids=["early", "late"]
)
def test_cancel_while_it_learns_keeps_nothing(browser, blank, tmp_path, monkeypatch, module, step):
    reached, resume, work = threading.Event(), threading.Event(), getattr(module, step)
    with teaching(shutil.copytree(blank, tmp_path / "shop")) as device:
        monkeypatch.setattr(module, step, lambda *given: (reached.set(), resume.wait(60), work(*given))[-1])
        unlock(browser, device, "Teach")
        enter(browser, "#teach .picker input", "lime")
        give(browser, "#teach [type=file]", write_photo(tmp_path / "a.png", product("green", 0)))
        tap(browser, ".learn")
        assert reached.wait(60)
        tap(browser, "#teach .cancel")
        changer = next(each for each in device.stream.outputs if each.name == "teaching")
        eventually(lambda: changer._cancelled)
        resume.set()
        reads(browser, "#notice", "Cancelled")
        assert (counts(device), texts(browser, ".count")) == ({}, ["1 view"])
        assert step == "make_report" or device("/classes")["version"] == ""


def test_review_stays_put_under_a_double_tap_and_anothers_change(browser, blank, tmp_path):
    def places():
        return [each.rect for each in browser.find_elements("css selector", ".group .skip")]

    with teaching(shutil.copytree(blank, tmp_path / "shop")) as device:
        device.send([*photos("red", 26), *photos("green", 3, seed=40), *photos("blue", 2, seed=50)])
        reds, greens, blues = device.groups()
        unlock(browser, device, "Review")
        tap(browser, ".group .all", "Show all 26")
        assert len(texts(browser, ".group:first-child img")) == 26
        skip, before = browser.find_element("css selector", ".skip"), places()
        browser.execute_script("arguments[0].scrollIntoView({ block: 'center' })", skip)
        ActionChains(browser).click(skip).perform()
        reads(browser, ".group h3", "Skipped")
        ActionChains(browser).click().perform()
        device("", {"label": "lime", "pictures": greens})
        eventually(lambda: texts(browser, ".group h3") == ["Skipped", "No longer in doubt", "2 pictures"])
        assert (places(), device.groups()) == (before, [blues])
        check_accessible(browser)
        tap(browser, ".group .undo")
        reads(browser, ".group h3", "26 pictures")
        assert device.groups() == [reds, blues]


def test_recent_events_name_their_camera(browser, shop, camera):
    with teaching(shop, camera.url, f"{camera.url}?second") as device:
        unlock(browser, device, "Live")
        eventually(lambda: set(texts(browser, "#recent .place")) == {"camera", "camera-2"})
        check_accessible(browser)


def test_files_are_downloaded_and_a_lost_store_is_restored(browser, shop, tmp_path):
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    with teaching(shop) as device:
        unlock(browser, device, "Classes")
        tap(browser, ".files")
        check_accessible(browser)
        tap(browser, ".back-up")
        (backup,) = eventually(lambda: list(tmp_path.glob("mote-edge-20*.backup")))
        tap(browser, ".class h3", "milk")
        tap(browser, ".export")
        eventually((tmp_path / "milk.taught").exists)
        device("/forget", {"label": "milk"})
        reads(browser, "#pictures .empty", "does not have this class")
        tap(browser, ".back")
        tap(browser, ".files")
        give(browser, ".install", tmp_path / "milk.taught")
        reads(browser, "#notice", "Installed “milk”")

        shutil.rmtree(shop / ".taught")
        reads(browser, "#store", "has been deleted")
        check_accessible(browser)
        tap(browser, "#store button")
        give(browser, ".restore", backup)
        tap(browser, "dialog .yes")
        reads(browser, "#notice", "Restored: it knows 2 classes")
        eventually(lambda: not texts(browser, "#store") and loaded(browser, ".class img") == 12)


def test_photos_to_teach_again_are_shown(browser, releases, tmp_path):
    with opened(folder := shutil.copytree(releases / "first", tmp_path / "shop")) as classifier:
        editing.keep_pictures(classifier._pipeline, False)
        classifier.teach("milk", photos("blue"))
    must("install", releases / "other-size", "--bundle", folder)
    with teaching(folder) as device:
        unlock(browser, device, "Classes")
        reads(browser, ".again", "1 class needs teaching again")
        tap(browser, ".class .hint", "6 pictures to teach again")
        eventually(lambda: len(texts(browser, ".missing")) == 6)
