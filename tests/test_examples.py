"""Taking back single examples, and what a device does with a slip."""

import shutil

import numpy as np
import pytest

from mote_edge import MoteError
from mote_edge.runtime.classes import changes
from mote_edge.runtime.data.duplicates import photo_hash
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.editing import examples_in
from mote_edge.runtime.device.listing import example_states
from mote_edge.runtime.device.teacher import move, teach
from mote_edge.runtime.heads.find import head as find_head
from mote_edge.runtime.heads.find import summaries
from mote_edge.runtime.stream.totals import Shift, Totals
from tests import discs
from tests.conftest import must
from tests.miniatures import contents, write_photo
from tests.shelves import product, shelf
from tests.taught import answers, labels, opened, photos, pictures_in, same, states, stored


@pytest.fixture
def device(blank, tmp_path):
    return shutil.copytree(blank, tmp_path / "device")


@pytest.fixture
def twin(blank, tmp_path):
    """The device that never made the slip."""
    return shutil.copytree(blank, tmp_path / "twin")


@pytest.mark.parametrize("flags", [(), ("--no-keep-pictures",)])
@pytest.mark.parametrize("good", [4, 5, 20])
def test_a_wrong_photo_is_pointed_out_and_removed_as_if_never_taught(
    cli, device, twin, tmp_path, good, flags
):
    folders = shelf(tmp_path / "photos", good, kiwi="green", pepper="red")
    must("teach", folders, "--bundle", twin)
    slip = write_photo(folders / "kiwi" / "slip.png", product("red", 777))
    said = cli("teach", folders, "--bundle", device, *flags).out
    assert said[said.index("check ") :].startswith(f"check {slip}: it looks like pepper, not kiwi")
    assert not same(answers(device), answers(twin))
    assert "forgot 1 photo of kiwi" in cli("forget", "--photo", slip, "--bundle", device).out
    assert same(answers(device), answers(twin))
    cli("forget", "--photo", slip, "--bundle", device).refused("was not taught", "slip.png")


def test_a_photo_of_no_class_is_pointed_out_and_listed_first(device):
    with opened(device) as classifier:
        report = classifier.teach("kiwi", [*photos("green", 30), product("pink", 1)])
    assert list(report.doubts.values()) == ["is unlike the rest of kiwi"]
    with Device(device) as opened_device:
        listed = example_states(opened_device, "kiwi")
    assert [each["doubt"] is not None for each in listed] == [True] + [False] * 30


@pytest.mark.parametrize("by", ["file", "id"])
def test_a_photo_that_another_class_has_moves(device, twin, by):
    slip = product("red", 777)
    with opened(twin) as classifier:
        for name, pictures in (("kiwi", photos("green")), ("pepper", photos("red")), ("pepper", slip)):
            classifier.teach(name, pictures)
    with opened(device) as classifier:
        classifier.teach("kiwi", [*photos("green"), slip])
        classifier.teach("pepper", photos("red"))
        before, pipeline = answers(classifier), classifier._pipeline
        oddest = int(example_states(pipeline, "kiwi")[0]["id"])
        report = classifier.teach("pepper", slip) if by == "file" else move(pipeline, [oddest], "pepper")
        assert "took 1 photo away from kiwi" in str(report)
        assert same(answers(classifier), answers(twin))
        classifier.undo()
        assert same(answers(classifier), before)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_mismarked_box_moves_and_nothing_of_it_is_left(finding_bundle, tmp_path, noise):
    def mark(folder, name, seed):
        picture, boxes = (
            discs.scene([("green", 100, 70), ("blue", 40, 40)], seed),
            [[89, 59, 111, 81], [29, 29, 51, 51]],
        )
        with Device(folder) as device:
            teach(device, {name: [Photo(picture, "", np.array(boxes, float), [True, False])]})

    def found(folder):
        with opened(folder) as classifier:
            return [
                (e.label, np.round(e.box, 1).tolist(), round(e.confidence, 4)) for e in classifier.find(crowd)
            ]

    device, twin = (shutil.copytree(finding_bundle, tmp_path / name) for name in ("device", "twin"))
    crowd = discs.scene(discs.CROWD)
    mark(device, "red", 0)
    assert found(device) != found(twin)
    for folder in (device, twin):
        mark(folder, "green", noise)
    assert (found(device), same(answers(device), answers(twin))) == (found(twin), True)


def test_any_recent_change_can_be_undone_and_later_ones_stay(cli, device, twin):
    with opened(device) as classifier, opened(twin) as other:
        for name, colour in (("kiwi", "green"), ("slip", "pink"), ("pepper", "red")):
            for each in (classifier, other)[: 1 + (name != "slip")]:
                each.teach(name, photos(colour))
        classifier.rename("kiwi", "lime")
        classifier.teach("kiwi", photos("cyan"), new=True)
    listed = {
        e["text"]: e["id"] for e in reversed(cli("info", "--bundle", device, "--json").records[0]["changes"])
    }
    cli("forget", "--change", listed["rename kiwi to lime"], "--bundle", device).refused(
        'two classes the name "kiwi"'
    )
    must("forget", "--undo", "--bundle", device)
    for text in ("teach slip", "rename kiwi to lime"):
        assert text in cli("forget", "--change", listed[text], "--bundle", device).out
    assert same(answers(device), answers(twin))
    assert sorted(pictures_in(device)) == sorted(pictures_in(twin))
    cli("forget", "--change", listed["teach slip"], "--bundle", device).refused("undone already")


def test_what_no_undo_can_bring_back_leaves_the_disk(device, monkeypatch):
    monkeypatch.setattr(changes, "MOST_UNDOS", 2)
    with opened(device) as classifier:
        classifier.teach("kiwi", photos("green"))
        kept = set(pictures_in(device))
        classifier.teach("secret", photos("red"))
        erased = set(pictures_in(device)) - kept
        classifier.forget("secret")
        classifier.forget_photos(product("green", 0))
        before = answers(classifier)
        for name in ("lime", "kiwi"):
            classifier.rename(classifier.labels[0], name)
    tables = stored(device)
    assert [len(tables[name]) for name in ("examples", "pictures", "features", "summaries")] == [5, 5, 5, 1]
    assert not any(jpeg[-300:] in data for jpeg in erased for data in contents(device).values())
    assert same(answers(device), before)


def test_no_picture_stays_in_any_file_once_none_is_kept(device):
    with opened(device) as classifier:
        classifier.teach("kiwi", photos("green"))
    jpegs = pictures_in(device)
    assert any(jpegs[0][-300:] in data for data in contents(device).values())
    must("teach", "--no-keep-pictures", "--bundle", device)
    with opened(device) as classifier:
        classifier.teach("pepper", photos("red"))
    assert not any(b"JFIF" in data for data in contents(device / ".taught").values())
    assert labels(device, "green", "red") == ["kiwi", "pepper"]


def test_all_that_is_derived_can_be_thrown_away(finding_bundle, tmp_path):
    device = shutil.copytree(finding_bundle, tmp_path / "device")
    with Device(device) as opened_device:
        for table in ("features", "summaries", "spaces"):
            opened_device.store.database.execute(f"DELETE FROM {table}", [()])
    with opened(device) as classifier, opened(finding_bundle) as original:
        assert same(answers(classifier), answers(original))
        assert classifier.find(discs.scene(discs.CROWD)) == original.find(discs.scene(discs.CROWD))


def test_a_release_that_raises_the_recipe_for_finding_learns_again(finding_bundle, tmp_path, monkeypatch):
    device, space = shutil.copytree(finding_bundle, tmp_path / "device"), summaries.find_space
    monkeypatch.setattr(find_head, "find_space", lambda backbone: space(backbone, summaries.RECIPE + 1))
    with opened(device) as classifier:
        assert discs.labels_of(classifier.find(discs.scene(discs.CROWD))) == sorted(e[0] for e in discs.CROWD)
    assert len(stored(device)["summaries"]) == len(stored(finding_bundle)["summaries"]) + 4


def test_background_is_applied_to_photos_that_were_taught_before(cli, device, tmp_path):
    must("teach", folders := shelf(tmp_path / "photos", 5, kiwi="green", apple="red"), "--bundle", device)
    assert "kiwi is now background" in cli("teach", folders, "--background", "kiwi", "--bundle", device).out
    assert states(device)["kiwi"].background
    must("forget", "--undo", "--bundle", device)
    assert not states(device)["kiwi"].background


def test_names_that_would_mislead_are_refused_or_asked_about(cli, device, tmp_path):
    must("teach", folders := shelf(tmp_path / "photos", apple="red"), "--bundle", device)
    more = write_photo(tmp_path / "more.png", product("green", 0))
    cli("teach", "--class", "Unknown", more, "--bundle", device).refused("cannot name a class", "--other")
    cli("train", "add", shelf(tmp_path / "u", unknown="red"), "--model", tmp_path / "m").refused(
        "cannot name"
    )
    cli("teach", "--class", "Apple", folders, "--bundle", device).refused('class "apple" already', "--new")
    must("teach", "--class", "Apple", more, "--new", "--bundle", device)
    with opened(device) as classifier, pytest.raises(MoteError, match="cannot name"):
        classifier.rename("Apple", "unknown")
    assert list(states(device)) == ["Apple", "apple"]


def test_past_the_limit_teaching_is_refused_and_nothing_is_left_of_it(device, monkeypatch):
    monkeypatch.setattr(changes, "MOST_EXAMPLES", 8)
    with opened(device) as classifier:
        classifier.teach("kiwi", photos("green"))
        before = stored(device)
        with pytest.raises(MoteError, match="at most 8 examples"):
            classifier.teach("apple", photos("red"))
    assert stored(device) == before


def test_totals_follow_a_renamed_class():
    totals = Totals([Shift(1, "belt", 0, counts={("milk", ""): 2, ("jam", ""): 1})])
    totals.begin("belt", finds=True)
    totals.add("belt", "cream", "left")
    totals.add("belt", "milk", "left")
    totals.rename({"milk": "cream"})
    record = totals.record("belt")
    assert (record["counts"], record["directions"]) == ({"cream": 4, "jam": 1}, {"left": {"cream": 2}})


@pytest.mark.parametrize(
    ("undone", "later", "left"),
    [
        ("move", "forget photo", None),
        ("move", "teach jam", "jam"),
        ("forget photo", "teach jam", "jam"),
        ("forget kiwi", "teach jam", "jam"),
        ("move", "forget milk", "kiwi"),
    ],
)
def test_undoing_an_earlier_change_leaves_a_photo_where_a_later_one_put_it(device, undone, later, left):
    def holders():
        with Device(device) as now:
            return [
                owner.name for owner, each in examples_in(now.catalogue) if each.photo == photo_hash(slip)
            ]

    slip = product("red", 777)
    with opened(device) as classifier:
        steps = {
            "move": lambda: classifier.teach("milk", slip),
            "teach jam": lambda: classifier.teach("jam", slip),
            "forget photo": lambda: classifier.forget_photos(slip),
            "forget kiwi": lambda: classifier.forget("kiwi"),
            "forget milk": lambda: classifier.forget("milk"),
        }
        classifier.teach("kiwi", [*photos("green", 2), slip])
        steps[undone]()
        steps[later]()
    must("forget", "--change", 2, "--bundle", device)
    assert holders() == [left] * bool(left)
    must("forget", "--undo", "--bundle", device)
    assert holders() == ["kiwi"]


@pytest.mark.parametrize("remedy", [("forget", "--photo"), ("teach", "--class", "pepper")])
def test_teaching_a_folder_again_brings_no_slip_back(cli, device, tmp_path, remedy):
    folders = shelf(tmp_path / "photos", 5, kiwi="green", pepper="red")
    slip = write_photo(folders / "kiwi" / "slip.png", product("red", 777))
    must("teach", folders, "--bundle", device)
    must(*remedy, slip, "--bundle", device)
    mended = answers(device)
    assert f"left out {slip}, as it was taken back from kiwi" in cli("teach", folders, "--bundle", device).out
    assert same(answers(device), mended)
    another = write_photo(folders / "kiwi" / "another.png", product("red", 778))
    assert f"check {another}" in cli("teach", folders, "--bundle", device).out
    must("teach", "--class", "kiwi", slip, "--bundle", device)
    assert states(device)["kiwi"].taught_photos == 7
    cli("forget", slip, "--bundle", device).refused("--photo")
    cli("teach", folders / "kiwi", "--bundle", device).refused("--class")
