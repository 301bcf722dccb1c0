"""A plugin, for the tests of the live page."""

import pytest

from tests.browsing import LAPTOP, chromium, open_page, script_errors


@pytest.fixture(scope="module")
def _chromium():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(_chromium):
    open_page(_chromium, "about:blank", LAPTOP)
    yield _chromium
    _chromium.get("about:blank")
    assert script_errors(_chromium) == []
