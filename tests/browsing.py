"""Chromium, and an operator's eyes and fingers."""

import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.common import exceptions
from selenium_axe_python import Axe

from tests.servers import eventually, program

PHONE, LAPTOP = (390, 664), (1366, 650)
"""What a browser's own bars leave of the screen."""
_SHOWN = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    plain = ("headless", "disable-gpu", "no-first-run", "disable-dev-shm-usage", "no-proxy-server")
    quiet = ("disable-background-networking", "disable-component-update", "disable-sync", "disable-quic")
    for flag in (*plain, *quiet):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # no internet
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser


def open_page(browser, url, size):
    screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size == PHONE}
    screen |= {"screenWidth": size[0], "screenHeight": size[1]}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(url)


@contextmanager
def offline(browser):
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    try:
        yield
    finally:
        browser.delete_network_conditions()


def texts(browser, selector):
    return browser.execute_script(f"return {_SHOWN}.map(each => each.innerText)", selector)


def loaded(browser, selector):
    """Count the pictures that have arrived."""
    return browser.execute_script(f"return {_SHOWN}.filter(each => each.naturalWidth).length", selector)


def fits(browser, selector="h1"):
    """Say whether some elements are all on the screen, and nothing makes the page wider than it."""
    inside = f"{_SHOWN}.every(each => each.getBoundingClientRect().bottom <= innerHeight)"
    return browser.execute_script(f"return {inside} && document.body.scrollWidth <= screen.width", selector)


def tap(browser, selector, text=None):
    """Wait for something that can be tapped, and tap it."""

    def attempt():
        usable = "each => !each.disabled && [null, each.innerText].includes(arguments[1])"
        if element := browser.execute_script(f"return {_SHOWN}.find({usable})", selector, text):
            try:
                browser.execute_script("arguments[0].scrollIntoView({ block: 'center' })", element)
                element.click()
            except (exceptions.StaleElementReferenceException, exceptions.ElementClickInterceptedException):
                return None
        return element

    return eventually(attempt, lambda: f"{selector} {text} in {texts(browser, 'body')}")


def enter(browser, selector, text):
    field = tap(browser, selector)
    field.clear()
    field.send_keys(f"{text}\n")


def reads(browser, selector, words):
    eventually(
        lambda: any(words in text for text in texts(browser, selector)),
        lambda: f"{words} in {texts(browser, 'body')}",
    )


def check_accessible(browser):
    """Run axe-core on what is shown now, in the light colours and in the dark ones."""
    axe = Axe(browser)
    if not browser.execute_script("return window.axe !== undefined"):
        axe.inject()
    for scheme, rules in (("dark", {"runOnly": ["color-contrast"]}), ("light", {})):
        colours = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": colours})
        found = axe.run(options={**rules, "resultTypes": ["violations"]})["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert not serious, axe.report(serious)


def script_errors(browser):
    return [each for each in browser.get_log("browser") if each["source"] in ("javascript", "security")]
