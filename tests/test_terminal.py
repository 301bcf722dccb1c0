"""Names that hold terminal escapes stay text."""

import pytest

from tests.conftest import process
from tests.miniatures import picture, write_photo

NAME, SHOWN = "a\x1b]0;title\x07\x9b2J\r\u202eb", r"a\x1b]0;title\x07\x9b2J\r\u202eb"


@pytest.mark.parametrize("command", [("classify",), ("stream", "--source")], ids=lambda each: each[0])
def test_in_results_warnings_and_errors(cli, bundle, tmp_path, command):
    write_photo(tmp_path / "photos" / f"{NAME}.png", picture("red"))
    (tmp_path / "photos" / f"{NAME}.jpg").write_text("no photo")
    result = cli(*command, tmp_path / "photos", "--bundle", bundle)
    assert (f"{SHOWN}.png" in result.out, f"{SHOWN}.jpg" in result.err) == (True, True)
    cli(*command, tmp_path / NAME, "--bundle", bundle).refused(SHOWN)


def test_json_keeps_the_true_name(cli, bundle, tmp_path):
    photo = write_photo(tmp_path / f"{NAME}.png", picture("red"))
    assert cli("classify", photo, "--bundle", bundle, "--json").records[0]["file"] == str(photo)


def test_a_console_that_has_only_ascii(bundle, tmp_path):
    photo = write_photo(tmp_path / "café.png", picture("red"))
    result = process("-m", "mote_edge", "classify", photo, "--bundle", bundle, PYTHONIOENCODING="ascii")
    assert (result.status, r"caf\xe9.png" in result.out) == (0, True), result.err
