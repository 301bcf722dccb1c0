"""Several regions of one source."""

import csv
from contextlib import closing

import cv2
import numpy as np
import pytest

from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.region import Regions, Roi
from mote_edge.runtime.stream.sources.settings import SourceSettings
from tests.miniatures import picture, write_photo
from tests.scenes import scene

pytest_plugins = ["tests.stream_fixtures"]

LEFT, RIGHT = "0,0,0.5,1", "0.5,0,0.5,1"


@pytest.fixture
def shelf(tmp_path):
    """Red stays on the left, and blue gives way to green on the right."""
    for index, colour in enumerate(["blue"] * 3 + ["green"] * 2):
        write_photo(tmp_path / "shelf" / f"{index}.png", np.hstack([picture("red"), picture(colour)]))
    return tmp_path / "shelf"


def changes(result):
    return [(each.get("region"), each["label"]) for each in result.records if "event" in each]


def test_each_region_has_its_own_records_and_events(cli, bundle, shelf, tmp_path):
    flags = ("stream", "--source", shelf, "--bundle", bundle, "--steady", 0)
    named = (*flags, "--roi", f"Regal ä={LEFT}", "--roi", f" slot-2 = {RIGHT}")
    result = cli(*named, "--json", "--csv", tmp_path / "a.csv", "--video", tmp_path / "a.mkv")
    assert changes(result) == [("Regal ä", "red"), ("slot-2", "blue"), ("slot-2", "green")]
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        assert [row["region"] for row in csv.DictReader(file) if not row["event"]] == [
            "Regal ä",
            "slot-2",
        ] * 5
    assert cv2.VideoCapture(str(tmp_path / "a.mkv")).get(cv2.CAP_PROP_FRAME_COUNT) == 5
    lines = cli(*named, "--max-frames", 2).out.splitlines()
    assert [line.count("%") for line in lines] == [2, 0, 0, 2]
    assert lines[2].endswith("slot-2: blue")
    assert changes(cli(*flags, "--json", "--roi", LEFT, "--roi", RIGHT))[:2] == [("1", "red"), ("2", "blue")]
    two = changes(cli(*flags, "--json", "--roi", f"a={LEFT}; b={RIGHT}", "--source", shelf, "--roi", LEFT))
    assert set(two) == {("a", "red"), ("b", "blue"), ("b", "green"), (None, "red")}


def test_regions_are_one_batch(pipeline, shelf, monkeypatch):
    batches, engine = [], pipeline.runner.run
    monkeypatch.setattr(pipeline.runner, "run", lambda pixels: batches.append(len(pixels)) or engine(pixels))
    regions = Regions((Roi(0, 0, 0.5, 1, "a"), Roi(0.5, 0, 0.5, 1, "b")))
    for levels, expected in ((None, [2] * 5), (8, [2, 1])):
        batches.clear()
        with closing(Feeds([SourceSettings(str(shelf), regions)])) as feeds:
            Stream(feeds, Unchanging(pipeline), [], StreamSettings(still_levels=levels)).run()
        assert batches == expected


def test_unknown_regions_of_one_frame_are_each_saved(cli, bundle, tmp_path):
    photo = write_photo(tmp_path / "a.png", np.hstack([scene(0), scene(1)]))
    flags = ("--roi", f"{LEFT};{RIGHT}", "--threshold", 1, "--save-unknown", tmp_path / "unsure")
    assert cli("stream", "--source", photo, "--bundle", bundle, *flags).status == 0
    assert len(list((tmp_path / "unsure").iterdir())) == 2


@pytest.mark.parametrize(
    ("regions", "phrase"),
    [
        (f"a={LEFT};a={RIGHT}", 'two regions are named "a"'),
        (f"a/b={LEFT}", "cannot name a region"),
        (f"={LEFT}", "cannot name a region"),
        (f"a={LEFT};b=100,0,60,40", "does not fit"),
        (";".join([LEFT] * 65), "at most 64"),
    ],
    ids=range(5),
)
def test_regions_that_are_wrong(cli, bundle, shelf, regions, phrase):
    cli("stream", "--source", shelf, "--bundle", bundle, "--roi", regions).refused(phrase)


def test_capture_takes_one_region(cli, shelf, tmp_path):
    cli("capture", "a", "--source", shelf, "--out", tmp_path, "--roi", LEFT, "--roi", RIGHT).refused(
        "one region"
    )
