"""Teaching on the device, from the command line and from a program."""

import itertools
import shutil
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest

import mote_edge
from mote_edge import MoteError
from mote_edge.models.backbone import checkpoints
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.judging import Cost, cost
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.teacher import Teaching, teach
from mote_edge.runtime.package.bundle import Bundle
from tests.conftest import ROOT, must, process, without
from tests.miniatures import contents, save_dinov2, write_photo
from tests.scenes import shot_again, write_clip
from tests.servers import HttpCamera
from tests.shelves import product, shelf
from tests.taught import answers, labels, opened, photos, pictures_in, same, states, stored


@pytest.fixture
def device(releases, tmp_path):
    return shutil.copytree(releases / "first", tmp_path / "device")


@pytest.fixture
def empty(blank, tmp_path):
    return shutil.copytree(blank, tmp_path / "empty")


def clusters(classifier):
    pipeline = classifier._pipeline
    return pipeline.label_head.learned(pipeline.catalogue).stats.clusters


def test_from_nothing_to_a_label_without_torch(tmp_path):
    save_dinov2(tmp_path / "vit")
    shelf(tmp_path / "photos", 5, apple="red", milk="blue", belt="green")
    bare = without("torch", "timm", "scipy", "matplotlib", "openvino")
    taught = process(*bare, "teach", "photos", "--backbone", "vit", "--background", "belt", cwd=tmp_path)
    assert (
        "learned apple, belt, milk from 15 photos\naccuracy on 15 photos, each left out in turn: 100.0%"
        in taught.out
    )
    asked = [write_photo(tmp_path / f"{colour}.png", product(colour, 900)) for colour in ("blue", "green")]
    milk, belt = process(*bare, "classify", *asked, "--json", cwd=tmp_path).records
    assert (milk["label"], milk["task"], belt["state"]) == ("milk", "taught", "empty")
    assert milk["class_id"] >= 2**30


def test_a_downloaded_backbone_lasts_until_the_bundle_is_made_and_no_longer(tmp_path, monkeypatch):
    def download(_name, downloads):
        fetched.append(shutil.copytree(tmp_path / "vit", downloads / "vit"))
        return find(str(fetched[0]))

    save_dinov2(tmp_path / "vit")
    fetched, find = [], checkpoints.find_backbone
    monkeypatch.setattr(checkpoints, "find_backbone", download)
    must("teach", shelf(tmp_path / "photos", apple="red"), "--bundle", tmp_path / "bundle")
    assert not fetched[0].exists()
    assert labels(tmp_path / "bundle", "red") == ["apple"]


def test_a_bundle_with_no_classes_knows_nothing(cli, empty, tmp_path):
    with opened(empty) as classifier:
        assert (classifier.labels, classifier.classify(product("red", 0)).state) == ((), "unknown")
    clip = write_clip(tmp_path / "a.mp4", photos("red", 3))
    assert cli("stream", "--source", clip, "--bundle", empty, "--csv", tmp_path / "a.csv").status == 0
    cli("eval", shelf(tmp_path / "photos", apple="red"), "--bundle", empty).refused("has no classes")


def test_some_photos_or_a_source_teach_one_class_and_the_bundle_is_untouched(cli, device, releases, tmp_path):
    files = sorted(shelf(tmp_path / "photos", 5, x="blue").glob("x/*"))
    (report,) = cli("teach", "--class", " <b>milk</b>", *files, "--bundle", device, "--json").records
    assert report == {
        "photos": {"<b>milk</b>": 5},
        "accuracy": 1,
        "per_class": {"<b>milk</b>": 1},
        "confusions": {},
        "doubts": {},
    }
    must(
        "teach",
        "--class",
        "jam",
        "--source",
        write_clip(tmp_path / "a.mp4", photos("pink")),
        "--bundle",
        device,
    )
    assert labels(device, "red", "green", "blue", "pink") == ["apple", "lime", "<b>milk</b>", "jam"]
    assert {name: data for name, data in contents(device).items() if "/" not in name} == contents(
        releases / "first"
    )


def test_twins_are_named_and_a_photo_does_not_vouch_for_itself(empty):
    with opened(empty) as classifier:
        assert "nothing to tell apart yet" in str(classifier.teach("apple", photos("red", 10)))
        views = photos("red", 10, seed=50)
        report = classifier.teach("tomato", views + [view + 3 for view in views])  # each a little brighter
        assert "accuracy on 10 photos" in str(report)
        assert report.accuracy < 0.9
        assert (report.confusions, "tomato is much like apple" in str(report)) == (
            {"tomato": ("apple",)},
            True,
        )
        assert "too few to tell" in str(classifier.teach("milk", product("blue", 0)))
        assert "as a correction" in str(classifier.teach("milk", product("blue", 1)))


def test_the_next_step_has_the_source_and_region_that_taught_and_no_password(cli, empty):
    with closing(HttpCamera(lambda number: product("red", number % 50))) as camera:
        flags = (
            "--source",
            camera.url.replace("//", "//me:s3cret@"),
            "--roi",
            "0.25,0,0.5,1",
            "--seconds",
            1,
        )
        result = cli("teach", "--class", "apple", *flags, "--no-keep-pictures", "--bundle", empty)
    assert f"--source '{camera.url.replace('//', '//me:***@')}' --roi 0.25,0,0.5,1 --bundle" in result.out
    assert "s3cret" not in result.out + result.err
    assert "none is kept from now on" in result.err


@pytest.mark.parametrize("start", ["device", "empty"])
def test_any_order_gives_the_same_answers_and_forgetting_those_from_before(request, start, tmp_path):
    folder = request.getfixturevalue(start)
    steps = [("milk", photos("blue")), ("milk", photos("cyan", 2)), ("apple", photos("pink", 7))]
    before, found = answers(folder), []
    for number, order in enumerate(itertools.permutations(steps)):
        with opened(copy := shutil.copytree(folder, tmp_path / str(number))) as classifier:
            for name, pictures in order:
                classifier.teach(name, pictures[:: 1 if number % 2 else -1])
            found += [answers(classifier), answers(copy)]
            classifier.forget("milk", "apple")
            assert same(answers(classifier), before)
    assert all(same(each, found[0]) for each in found)
    assert not same(found[0], before)


def test_the_same_photos_count_once(empty):
    with opened(empty) as classifier:
        classifier.teach("apple", photos("red") * 2)
        classifier.teach("milk", photos("blue"))
        before = contents(empty)
        assert "learned nothing new\nleft out 6 photos" in str(classifier.teach("apple", photos("red")))
        assert contents(empty) == before
        assert classifier.teach("apple", photos("red", 8)).photos == {"apple": 2}


def test_a_correction_holds_for_its_view_and_costs_the_neighbours_nothing(device):
    wrong, others = product("red", 500), photos("red", 12, seed=600)
    with opened(device) as classifier:
        assert classifier.classify(wrong).label == "apple"
        classifier.teach("lime", wrong)
        assert classifier.classify(shot_again(wrong, 1)).label == "lime"
        assert {classifier.classify(each).label for each in others} == {"apple"}
        assert labels(classifier, "green") == ["lime"]
        classifier.teach("apple", shot_again(wrong, 2))  # it was right after all
        assert {classifier.classify(shot_again(wrong, seed)).label for seed in range(5)} == {"apple"}


def test_the_cost_of_a_twin_is_known_before_it_is_kept(empty):
    def refuse(before, after):
        costs.append(cost(pipeline, before, after))
        raise MoteError("no")

    costs = []
    with Pipeline(empty) as pipeline:
        teach(pipeline, {"apple": map(Photo, photos("red", 8)), "milk": map(Photo, photos("blue", 8))})
        before = stored(empty)
        for name, pictures in (("lime", photos("green")), ("tomato", photos("red", 7, seed=50))):
            with pytest.raises(MoteError, match="no"):
                teach(pipeline, {name: map(Photo, pictures)}, Teaching(check=refuse))
    assert costs[0] == Cost({}, ())
    assert (list(costs[1].losses), costs[1].losses["apple"][1], costs[1].alike) == (["apple"], 8, ("apple",))
    assert stored(empty) == before


def test_forgetting_takes_what_was_taught_and_then_hides_the_bundles_class(cli, device, tmp_path):
    before = answers(device)
    must("teach", shelf(tmp_path / "photos", 5, apple="pink"), "--bundle", device)
    taught = answers(device)
    assert "Forget it again" in cli("forget", "apple", "--bundle", device).out
    assert same(answers(device), before)
    must("forget", "apple", "--bundle", device)
    assert labels(device, "red") == ["lime"]
    for expected in (before, taught, before):
        assert "took back: " in cli("forget", "--undo", "--bundle", device).out
        assert same(answers(device), expected)
    cli("forget", "--undo", "--bundle", device).refused("nothing was taught")


def test_a_renamed_class_keeps_its_id_and_its_old_name_works_until_another_takes_it(cli, device, tmp_path):
    with opened(device) as classifier:
        classifier.teach("milk", photos("blue"))
        ids = [classifier.classify(product(colour, 900)).class_id for colour in ("red", "blue")]
        classifier.rename("apple", "gala")
        classifier.rename("milk", "cream")
        with pytest.raises(MoteError, match='class "lime" already'):
            classifier.rename("gala", "lime")
        assert "milk is now called cream" in str(classifier.teach("milk", photos("blue", 5, seed=20)))
    with opened(device, only=["milk"]) as classifier:
        assert [each.label for each in classifier.classify(product("blue", 900)).top] == ["cream"]
    folders = shelf(tmp_path / "old", 2, seed=700, milk="blue", apple="red")
    (measured,) = cli("eval", folders, "--bundle", device, "--json").records
    assert (measured["images"], measured["accuracy"]) == (4, 1)
    with opened(device) as classifier:
        classifier.teach("milk", photos("cyan"), new=True)
        classifier.teach("apple", photos("pink"), new=True)
        found = [classifier.classify(product(colour, 900)) for colour in ("red", "blue", "cyan", "pink")]
    assert [each.label for each in found] == ["gala", "cream", "milk", "apple"]
    assert ([each.class_id for each in found[:2]], len({each.class_id for each in found})) == (ids, 4)


def test_it_outlives_updates_and_a_class_that_arrives_is_one_class(device, releases):
    with opened(device) as classifier:
        classifier.teach("milk", photos("cyan"))
        classifier.teach("jam", photos("pink"))
        before, milk = answers(classifier), classifier.classify(product("cyan", 900)).class_id
    mote_edge.install(releases / "second", device)
    with opened(device) as classifier:
        assert classifier.labels == ("apple", "lime", "milk", "oil", "jam")
        assert labels(classifier, "blue", "cyan", "pink") == ["milk", "milk", "jam"]
        assert classifier.classify(product("cyan", 900)).class_id == milk
    mote_edge.rollback(device)
    assert same(answers(device), before)


@pytest.mark.parametrize("keeps", [True, False])
def test_another_size_redoes_the_rows_or_names_the_classes(cli, device, releases, tmp_path, keeps):
    flags = () if keeps else ("--no-keep-pictures",)
    must("teach", shelf(tmp_path / "a", 5, jam="pink"), "--bundle", device)
    must("teach", shelf(tmp_path / "b", 5, milk="blue"), "--bundle", device, *flags)
    before = answers(device)
    assert len(pictures_in(device)) == 10 * keeps
    assert ("teach them again" in cli("install", releases / "other-size", "--bundle", device).err) != keeps
    result = cli("classify", tmp_path / "a" / "jam" / "0.png", "--bundle", device, "--json")
    assert ("lacks pictures of jam, milk: teach them again" in result.err) != keeps
    assert (result.records[0]["label"] == "jam") == keeps
    assert ("nothing new" in cli("teach", tmp_path / "a", "--bundle", device).out) == keeps
    assert (labels(device, "pink"), len(pictures_in(device))) == (["jam"], 10 * keeps)
    must("install", "--rollback", "--bundle", device)
    assert same(answers(device), before)


@pytest.mark.parametrize("version", ["1/bundle", "2/tuna-bundle", "3/bundle"])
def test_a_bundle_of_any_version_and_rule_can_be_taught(version, tmp_path):
    with opened(shutil.copytree(ROOT / "tests" / "formats" / version, tmp_path / "device")) as classifier:
        first, before = classifier.labels[0], answers(classifier)
        classifier.teach("new", [picture // 4 for picture in photos("cyan")])
        classifier.forget(first)
        assert (classifier.classify(product("cyan", 9) // 4).top[0].label, first in classifier.labels) == (
            "new",
            False,
        )
        classifier.undo()
        classifier.undo()
        assert same(answers(classifier), before)


def test_two_commands_at_once_beside_a_running_classifier(device, tmp_path):
    events, shelves = (
        [],
        [
            shelf(tmp_path / name, 6, jam="pink", **{name: colour})
            for name, colour in (("milk", "blue"), ("oil", "yellow"))
        ],
    )
    with opened(device, watch=True, on_event=events.append) as classifier:
        runner = classifier._pipeline.runner
        command = [sys.executable, "-m", "mote_edge", "teach", "--bundle", device, "--threads", "1"]
        teaching, deadline = [subprocess.Popen([*command, each]) for each in shelves], time.monotonic() + 120
        while not (events and events[-1]["classes"] == 5) and time.monotonic() < deadline:
            assert labels(classifier, "red") == ["apple"]
            time.sleep(0.02)
        assert [each.wait(120) for each in teaching] == [0, 0]
        assert labels(classifier, "pink", "blue", "yellow") == ["jam", "milk", "oil"]
        assert ({each["event"] for each in events}, classifier._pipeline.runner) == ({"taught"}, runner)
    assert {each.taught_photos for each in states(device).values()} == {0, 6}


def test_a_small_change_to_many_classes_gives_what_a_fresh_start_does(empty):
    with Pipeline(empty) as pipeline:
        colours = itertools.cycle(["red", "green", "blue"])
        teach(pipeline, {f"c{at}": map(Photo, photos(next(colours), 1, 100 + at)) for at in range(130)})
    with opened(empty) as classifier:
        classifier.teach("jam", photos("pink"))
        classifier.forget("c7")
        assert same(answers(classifier), answers(empty))


def test_bad_input_changes_nothing(cli, device, tmp_path):
    good = shelf(tmp_path / "good", milk="blue")
    (shelf(tmp_path / "broken", milk="blue") / "mud").mkdir()
    before, teach = stored(device), partial(cli, "teach", "--bundle", device)
    teach(tmp_path / "broken").refused("no photo of mud")
    (tmp_path / "broken" / "mud" / "a.jpg").write_text("no")
    teach(tmp_path / "broken").refused('no readable photo of "mud"')
    teach().refused("one folder of class folders")
    teach(good, good).refused("one folder of class folders")
    teach("--class", "a").refused("either photos, or a --source")
    teach("--class", "a", tmp_path / "none.jpg").refused("does not exist")
    teach("--class", " ", good).refused("1 to 255 bytes")
    teach("--class", "a" * 100_000, good).refused("255")
    teach("--class", "a\x1b[2J", good).refused("control character")
    teach(good, "--background", "belt").refused("belt", "not one of the classes")
    teach("--class", "apple", good, "--background", "apple").refused("not its background")
    teach(good, "--preset", "fast").refused("98 px", "has 32")
    teach(good, "--roi", "0,0,0.5,1").refused("--roi does nothing without --source")
    teach("--class", "a", good, "--seconds", 3).refused("--seconds does nothing without --source")
    teach(next(good.glob("milk/*"))).refused("--class NAME")
    cli("forget", "--other", "--bundle", device).refused("none to forget")
    cli("forget", "aple", "--bundle", device).refused('Did you mean "apple"?')
    cli("forget", "--bundle", device).refused("either")
    cli("forget", "apple", "--bundle", tmp_path / "none").refused("no bundle", "mote-edge teach")
    cli("teach", tmp_path / "none", "--bundle", tmp_path / "new").refused("does not exist")
    assert (stored(device), (tmp_path / "new").exists()) == (before, False)


def test_corrections_that_are_unlike_their_class_make_a_cluster_once_there_are_five(device):
    with opened(device) as classifier:
        for picture in photos("blue", 5):
            assert len(clusters(classifier).counts) == 2
            classifier.teach("lime", picture)
        assert clusters(classifier).counts.tolist() == [6, 6, 5]
        assert labels(classifier, "red", "green", "blue") == ["apple", "lime", "lime"]


def test_other_things_become_unknown_and_are_never_a_label(cli, device, tmp_path):
    def answered(seed):
        with opened(device) as classifier:
            assert classifier.labels == ("apple", "lime")
            return [classifier.classify(picture).state for picture in (product("red", seed), purple(seed))]

    def purple(seed):
        return product("red", seed) // 2 + product("pink", seed) // 2

    for seed in range(10):
        write_photo(tmp_path / "others" / f"{seed}.png", purple(seed))
    assert answered(900) == ["known", "known"]
    assert "10 photos of other things" in cli("teach", "--other", tmp_path / "others", "--bundle", device).out
    assert answered(900) == ["known", "unknown"]
    (listed,) = cli("info", "--bundle", device, "--json").records
    assert (listed["other_photos"], [each["name"] for each in listed["classes"]]) == (10, ["apple", "lime"])
    must("forget", "--other", "--bundle", device)
    assert answered(900) == ["known", "known"]
    must("forget", "--undo", "--bundle", device)
    must("teach", "--class", "plum", tmp_path / "others", "--bundle", device)
    with opened(device) as classifier:
        assert classifier.classify(purple(0)).label == "plum"


def test_wide_photos_are_seen_whole_and_the_user_may_say_otherwise(cli, empty, device, tmp_path):
    def wide(colour, seed):
        return np.hstack([product(colour, seed), product("green", seed + 1), product("green", seed + 2)])

    for colour, seed in itertools.product(("red", "blue"), range(0, 50, 10)):
        write_photo(tmp_path / "photos" / colour / f"{seed}.png", wide(colour, seed))
    assert "seen whole" in cli("teach", tmp_path / "photos", "--bundle", empty).err
    with opened(empty) as classifier:
        assert [classifier.classify(wide(colour, 900)).top[0].label for colour in ("red", "blue")] == [
            "red",
            "blue",
        ]
    must("teach", tmp_path / "photos", "--bundle", empty, "--framing", "centre")
    assert Bundle.open(empty).preprocessing.framing == "centre"
    assert "red: 5 photos taught here" in cli("info", "--bundle", empty).out
    cli("teach", tmp_path / "photos", "--bundle", device, "--framing", "whole").refused(
        "started with --framing centre"
    )
