"""`eval`, and the flags that change one device's answers."""

import base64
import re
import shutil
from argparse import ArgumentParser
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from mote_edge.cli.options import add_runtime, setup_from
from mote_edge.evaluation.measuring import calibration_error
from tests.browsing import check_accessible, open_page, texts
from tests.conftest import ROOT, must
from tests.miniatures import COLOURS, picture, write_classes, write_photo

pytest_plugins = ["tests.browser_fixtures"]

ODD = '<b>x&$a$ "乳'


@pytest.fixture(scope="module")
def releases(tmp_path_factory, backbone):
    """In the new one, "red" is renamed, "blue" is gone, and a class has come that takes green's photos."""
    folder = tmp_path_factory.mktemp("releases")
    model = ("--model", folder / "model")
    first = write_classes(folder / "first", ["red", "blue", "yellow"])
    for index in range(4):
        write_photo(
            first / "green" / f"{index}.png",
            cv2.addWeighted(picture("green", index), 0.6, picture("cyan"), 0.4, 0),
        )
    must("train", "add", first, *model, "--backbone", backbone, "--epochs", 1)
    must("export", "build", *model, "--bundle", folder / "old")
    (write_classes(folder / "second", ["green"]) / "green").rename(folder / "second" / ODD)
    must("train", "add", folder / "second", *model)
    must("train", "rename", "red", "scarlet", *model)
    must("train", "remove", "blue", *model)
    must("export", "build", *model, "--bundle", folder / "new")
    write_classes(folder / "test", ["red", "blue", "green", "yellow"], photos=2, seed=50)
    return folder


def test_calibration_error():
    confidences = np.array([1.0, 1.0, 0.5, 0.5, 0.25, 0.25])
    assert calibration_error(confidences, np.array([1, 0, 1, 0, 1, 1], bool)) == pytest.approx(2.5 / 6)


def test_the_threshold_changes_what_is_unknown_and_not_the_accuracy(cli, bundle, dataset):
    (usual,) = cli("eval", dataset / "test", "--bundle", bundle, "--json").records
    (strict,) = cli("eval", dataset / "test", "--bundle", bundle, "--json", "--threshold", "100%").records
    fields = ("accuracy", "threshold", "unknown_rate", "answered_accuracy")
    assert [usual[field] for field in fields] == [1, 0.3, 0, 1]
    assert [strict[field] for field in fields] == [1, 1, 1, None]
    assert 0 < usual["ece"] == strict["ece"] < 0.2  # four photos of a class cannot make it surer
    cli("eval", dataset / "test", "--threshold", "80").refused("--threshold", "from 0 to 1")


def test_a_range_from_a_file_saved_on_windows(cli, bundle, dataset, tmp_path):
    listed, command = tmp_path / "range.txt", ("eval", dataset / "test", "--bundle", bundle, "--json")
    listed.write_bytes("red\r\ngreen\r\nblue\r\n\r\n".encode("utf-8-sig"))
    (result,) = cli(*command, "--only", listed, "--only", "pink", "--except", "blue, cyan").records
    assert (list(result["per_class"]), result["out_of_range"]) == (
        ["green", "pink", "red"],
        ["blue", "cyan", "yellow"],
    )
    listed.write_bytes("red".encode("utf-16"))
    cli(*command, "--only", listed).refused("range.txt", "UTF-8")
    cli(*command, "--only", "missing.txt").refused("'missing.txt'", "or a file")
    cli(*command, "--only", ",".join(["reed"] * 100)).refused("'reed'", "'red'")
    cli(*command, "--except", ",".join(COLOURS)).refused("leave none")


@pytest.mark.parametrize(("flags", "strict"), [([], True), (["--watch"], False)])
def test_a_watching_stream_starts_though_its_list_is_out_of_date(flags, strict):
    parser = ArgumentParser()
    add_runtime(parser)
    parser.add_argument("--watch", action="store_true")
    assert setup_from(parser.parse_args(flags)).choices.strict is strict


def test_a_model_of_format_1_gets_the_present_rule_by_a_flag(cli, tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "formats" / "1", tmp_path / "stored")
    must("export", "build", "--model", stored / "model", "--bundle", tmp_path / "new", "--rule", "open-set")
    photos = write_classes(tmp_path / "photos", COLOURS, photos=1)
    (old,), (new,) = (
        cli("eval", photos, "--bundle", each, "--json").records
        for each in (stored / "bundle", tmp_path / "new")
    )
    assert [(each["threshold"], each["accuracy"], each["unknown_rate"]) for each in (old, new)] == [
        (0, 1, 0),
        (0.3, 1, 0),
    ]


def test_against_follows_renames_and_gates_a_release(cli, releases):
    command = ("eval", releases / "test", "--bundle", releases / "new", "--against", releases / "old")
    (result,) = cli(*command, "--json").records
    assert (list(result["per_class"]), result["not_learned"]) == (["green", "scarlet", "yellow"], ["blue"])
    against = result["against"]
    assert against["worse"] == [{"label": "green", "images": 2, "before": 1, "after": 0}]
    assert (against["better"], against["added"], against["removed"]) == ([], [ODD], ["blue"])
    assert [against[key] for key in ("images", "before", "after", "drop")] == pytest.approx(
        [6, 1, 2 / 3, 1 / 3]
    )
    assert cli(*command, "--max-drop", "34%").status == 0
    failed = cli(*command, "--max-drop", 0.33)
    assert (failed.status, "100% ->   0% of 2    green" in failed.out) == (1, True)
    assert "error: accuracy fell from 100.00% to 66.67%" in failed.err
    assert "error: green fell past" in cli(*command, "--max-drop", 0.5, "--max-class-drop", 0.5).err

    backwards = ("eval", releases / "test", "--bundle", releases / "old", "--against", releases / "new")
    (result,) = cli(*backwards, "--json", "--max-drop", 0).records
    assert [each["label"] for each in result["against"]["better"]] == ["green"]
    assert result["against"]["images"] == 6


def test_what_cannot_be_compared_or_written_is_refused(cli, releases, tmp_path):
    shutil.copytree(releases / "test" / "blue", tmp_path / "blue")
    command = ("eval", tmp_path, "--bundle", releases / "old")
    cli(*command, "--against", releases / "new").refused("in common")
    cli(*command, "--max-drop", 0).refused("--against")
    cli(*command, "--html", tmp_path / "no" / "page.html").refused("--html")
    cli(*command, "--except", "blue").refused("leave out all")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def images(self, kind):
        return [
            base64.b64decode(each.split(",")[1])
            for each in self.sources
            if each.startswith(f"data:image/{kind}")
        ]


def test_the_page_holds_its_charts_and_the_mistaken_photos_and_names_stay_text(cli, releases, tmp_path):
    flags = ("--bundle", releases / "new", "--against", releases / "old", "--html", tmp_path / "page.html")
    assert cli("eval", releases / "test", *flags, "--json").records
    page = Page(tmp_path / "page.html")
    assert (ODD in page.text, page.tags & {"b", "script", "link"}) == (True, set())
    assert re.search(r"green: 0.0% of 2", page.text)
    (curves, _, matrix), photos = page.images("svg"), page.images("jpeg")
    assert (
        len(page.sources) == 3 + len(photos) == 3 + len(re.findall("is (green|blue)called", page.text)) >= 4
    )
    assert (b"photos answered" in curves, b"x&amp;$a$" in matrix) == (True, True)
    colour = cv2.imdecode(np.frombuffer(photos[0], np.uint8), cv2.IMREAD_COLOR).mean(axis=(0, 1))
    np.testing.assert_allclose(colour, COLOURS["green"], atol=5)


def test_a_page_with_a_raised_threshold_and_a_precision_on_a_phone(cli, releases, tmp_path, browser):
    folder = shutil.copytree(releases / "test", tmp_path / "test")
    (folder / "blue").rename(folder / ("untaught_" * 8))
    flags = ("--bundle", releases / "new", "--against", releases / "old", "--html", tmp_path / "page.html")
    (result,) = cli("eval", folder, *flags, "--threshold", 1, "--for-precision", "10%", "--json").records
    open_page(browser, (tmp_path / "page.html").as_uri(), (360, 640))
    assert (result["unknown_rate"], texts(browser, "h3")[0]) == (1, "green: 0.0% of 2")
    assert (
        f"--threshold {result['for_precision']['threshold']:g} is the lowest" in texts(browser, "p.chosen")[0]
    )
    browser.execute_script("document.querySelector('details').open = true")
    cut = "[...document.querySelectorAll('html, table')].filter(each => each.scrollWidth > each.clientWidth)"
    assert browser.execute_script(f"return {cut}.map(each => each.innerText)") == []
    check_accessible(browser)


def test_a_page_of_one_photo_with_nothing_answered(cli, bundle, tmp_path):
    photos, path = write_classes(tmp_path / "photos", ["red"], photos=1), tmp_path / "page.html"
    assert cli("eval", photos, "--bundle", bundle, "--threshold", 1, "--html", path).status == 0
    assert "No taught photo got a wrong label" in Page(path).text
