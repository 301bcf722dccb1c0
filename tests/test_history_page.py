"""The History tab, and the notices of a device that is unwell, in Chromium."""

import shutil
from pathlib import Path

import pytest

from mote_edge.runtime.stream.health import cameras
from mote_edge.runtime.stream.loop import StreamSettings
from tests.browsing import LAPTOP, PHONE, check_accessible, fits, loaded, open_page, reads, tap, texts
from tests.miniatures import picture
from tests.servers import eventually
from tests.taught import opened, photos
from tests.teaching_client import teaching
from tests.till import Till

pytest_plugins = ["tests.stream_fixtures", "tests.browser_fixtures"]

FORMULA, MARKUP = "=1+1", "<b>&x#</b>"


def figure(browser, name):
    tap(browser, "#history .figure > span", name)


@pytest.fixture(autouse=True)
def _same_day(browser, midday):
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": midday})


def test_from_a_figure_to_its_pictures_their_reasons_and_their_correction(browser, blank, tmp_path):
    with opened(folder := shutil.copytree(blank, tmp_path / "shop")) as classifier:
        classifier.teach(FORMULA, photos("red"))
        classifier.teach(MARKUP, photos("blue"))
    with teaching(folder, state=Path("state")) as owner:
        till = Till(owner.stream, owner.secret)
        for photo, key in zip(photos("red", 3, 100), (FORMULA, MARKUP, FORMULA), strict=True):
            till.sell(photo, key, till="till 2")
            till.settle()
        for photo in photos("blue", 5, 100):
            till.show(photo)
        open_page(browser, f"{owner.stream.page}#secret={owner.secret}", PHONE)
        reads(browser, "#lock", "Lock")
        tap(browser, "nav a", "Review")
        reads(browser, "#review .group", f"Sold as “{MARKUP}”, but it saw “{FORMULA}”")
        tap(browser, "nav a", "History")
        reads(browser, ".figures", "Right at first\n67%\n21% to 100%")
        assert texts(browser, ".labels .row") == [f"{MARKUP}\n5", f"{FORMULA}\n3"]
        assert fits(browser)
        check_accessible(browser)

        tap(browser, ".pairs .row")
        reads(browser, "#entries .example", f"till 2 said “{MARKUP}”")
        tap(browser, ".why")
        eventually(lambda: loaded(browser, "dialog .nearest img") == 6)
        assert [text.split()[0] for text in texts(browser, "dialog figcaption")] == [FORMULA] * 3 + [
            MARKUP
        ] * 3
        browser.back()
        tap(browser, "#entries .back")

        browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        tap(browser, "#history .csv")
        (file,) = eventually(lambda: list(tmp_path.glob("history-*.csv")))
        assert (",'=1+1," in file.read_text(), ",=1+1" in file.read_text()) == (True, False)

        browser.find_element("css selector", f"[name=class] [value='{MARKUP}']").click()
        reads(browser, ".figures", "Answers\n6")
        tap(browser, ".labels .row")
        eventually(lambda: loaded(browser, "#entries img") == 5)
        tap(browser, "#entries .all")
        tap(browser, "#entries .pick")
        reads(browser, "#entries .selection", "4 chosen")
        assert fits(browser, "#entries .selection")
        tap(browser, "#entries .move")
        tap(browser, "dialog input").send_keys("milk\n")
        if eventually(lambda: texts(browser, "dialog .yes, #entries .doubt")) == ["Keep it anyway"]:
            tap(browser, "dialog .yes")
        eventually(lambda: texts(browser, "#entries .doubt") == ["Corrected to “milk”"] * 4)
        assert {each["label"]: each["taught_photos"] for each in owner("/classes")["classes"]}["milk"] == 4

        tap(browser, "nav a", "History")
        tap(browser, ".withdraw")
        tap(browser, "dialog button", "till 2, at any time")
        reads(browser, "#notice", "Took back the feedback on 3 answers, and 2 examples")
        reads(browser, ".notes", "With no feedback")


def test_a_camera_that_is_not_taught_has_hours_shifts_and_notices(browser, run, camera, monkeypatch):
    monkeypatch.setattr(cameras, "EVERY_S", 0)
    camera.show = lambda _: picture("red")
    till = Till(stream := run(camera.url, stream=StreamSettings(trigger_only=True)))
    for path in ("trigger", "trigger", "counts/reset", "trigger"):
        till(path, {})
    camera.show = lambda _: picture("red") // 5
    eventually(till.problems)
    open_page(browser, f"{stream.page}#history", LAPTOP)
    reads(browser, "#problems", "The camera is in the dark")
    eventually(lambda: [row.split()[-1] for row in texts(browser, ".shifts .row")] == ["1", "2"])
    assert (texts(browser, "nav a"), fits(browser)) == (["Live", "History"], True)
    tap(browser, ".shifts .row:last-child")
    eventually(lambda: texts(browser, "#entries .example strong") == ["red"] * 2)
    tap(browser, "#entries .pick")
    reads(browser, "dialog", "Why “red”?")
    tap(browser, "dialog .cancel")
    tap(browser, "#entries .back")
    tap(browser, ".columns a")
    reads(browser, "#entries h2", ":00")
    reads(browser, "#entries .example strong", "red")
    tap(browser, "#entries .back")
    figure(browser, "Other events")
    reads(browser, "#entries .event", "Problem found")
    tap(browser, "#problems button", "This is normal")
    tap(browser, "dialog .yes")
    eventually(lambda: not texts(browser, "#problems h2"))
