"""An inspecting line's page, in Chromium."""

from contextlib import closing

from selenium.webdriver import Keys

from tests.browsing import LAPTOP, PHONE, check_accessible, enter, fits, loaded, open_page, reads, tap, texts
from tests.parts import STAIN, plate, present
from tests.servers import HttpCamera, eventually, post
from tests.sites import serving

pytest_plugins = ["tests.browser_fixtures"]

NAME = "<b>lid"


def test_a_product_is_taught_and_its_verdicts_are_put_right(browser, blank, tmp_path):
    def check(picture):
        present(site.stream, camera, picture)
        return post(f"{site.stream.page}trigger")[1]["inspection"]

    with (
        closing(HttpCamera(lambda _: plate("red"), fps=10)) as camera,
        serving(tmp_path, blank, "--source", camera.url, "--trigger-only", "--frozen-after", 0) as site,
    ):
        open_page(browser, f"{site.stream.page}#secret={site.secret}", PHONE)
        tap(browser, "#first-steps .next", "Choose the job")
        tap(browser, ".job[value=inspect]")
        reads(browser, "nav", "Parts")
        tap(browser, "#first-steps li button", "Teach")
        enter(browser, "#teach .picker input", NAME)
        for number in range(1, 7):
            present(site.stream, camera, plate("red", number))
            tap(browser, "#teach .record", "Take this part")
            reads(browser, "#teach .count", f"{number} part")
        tap(browser, "#teach .learn")
        reads(browser, "#teach .result", "can promise no fewer than")

        tap(browser, "nav a", "Live")
        tap(browser, "#first-steps .next", "Done")
        assert check(plate("red", 100))["pass"]
        reads(browser, ".camera .answer", "Pass")
        assert not check(stained := plate("red", 100, STAIN))["pass"]
        reads(browser, ".camera .answer", "Reject")
        assert fits(browser, ".camera .answer")
        check_accessible(browser)

        tap(browser, "nav a", "Parts")
        reads(browser, "#parts .figures", "50.0%")
        reads(browser, "#parts .by-product", "1 rejected")
        eventually(lambda: loaded(browser, "#parts .example img") == 1)
        assert fits(browser)
        check_accessible(browser)
        tap(browser, "#parts .example")
        tap(browser, "dialog .good")
        reads(browser, "#parts .product", "7 good parts")
        assert check(stained)["pass"]

        open_page(browser, browser.current_url, LAPTOP)
        tap(browser, "#parts .swap")
        eventually(lambda: len(texts(browser, "#parts .example")) == 2)
        tap(browser, "#parts .example")
        tap(browser, "dialog .bad")
        reads(browser, "dialog", "1 defect")
        tap(browser, "dialog .cancel")
        reads(browser, "#parts .product", "1 defect")
        before = check(plate("red", 101))["threshold"]
        browser.find_element("css selector", "#parts .product input").send_keys(Keys.END)
        reads(browser, "#parts .effect", "It would reject")
        tap(browser, "#parts .save")
        reads(browser, "#notice", "is 100")
        assert abs(check(plate("red", 101))["threshold"] - before / 2) < 1e-3
        tap(browser, "#parts .product a", "Pictures")
        reads(browser, "#pictures", "Defect")
