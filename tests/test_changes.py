import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from mote_edge import Classifier, ModelFolder
from mote_edge.models.recipe import RECIPES
from mote_edge.models.store.model import Model
from mote_edge.runtime.classes.catalogue import CLASSES_A_FILE
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.system.arrays import read_arrays
from tests.conftest import ROOT, an_expert_for_every_task, must
from tests.miniatures import COLOURS, contents, manifest
from tests.shelves import assert_tidy, product, shelf, state


@pytest.fixture(scope="module")
def shops(tmp_path_factory, backbone):
    """For each recipe: fruit (apple, lime, plum) and dairy (kefir, milk)."""
    folder = tmp_path_factory.mktemp("shops")
    shelf(folder / "fruit", apple="red", lime="green", plum="pink")
    shelf(folder / "dairy", kefir="yellow", milk="blue")

    def make(recipe, copy):
        if not (folder / recipe).exists():
            model = ModelFolder(folder / recipe, backbone=backbone, recipe=recipe, epochs=1)
            with an_expert_for_every_task():
                for task in ("fruit", "dairy"):
                    model.add(folder / task, task=task)
        return shutil.copytree(folder / recipe, copy)

    return make


@pytest.fixture
def shop(shops, tmp_path):
    return shops("default", tmp_path / "model")


@pytest.fixture
def train(cli, tmp_path):
    return lambda *words: cli("train", *words, "--model", tmp_path / "model")


def answers(bundle):
    with Classifier(bundle) as classifier:
        return [classifier.classify(product(colour, 999)) for colour in COLOURS]


def best(bundle, colour):
    with Classifier(bundle) as classifier:
        return classifier.classify(product(colour, 999)).top[0].label


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_task_added_and_removed_leaves_the_same_answers(shops, train, tmp_path, recipe):
    model, bundle = shops(recipe, tmp_path / "model"), tmp_path / "bundle"
    must("export", "build", "--model", model, "--bundle", bundle)
    before = answers(bundle), manifest(bundle)
    train("add", shelf(tmp_path / "new", soap="cyan", jam="red"), "--task", "other", "--export", bundle)
    assert best(bundle, "cyan") == "soap"
    removed = train("remove", "--task", "other", "--export", bundle)
    assert "other went with its last class" + ", and so did its expert" * (recipe != "default") in removed.out
    assert (answers(bundle), manifest(bundle)) == before


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_change_is_exported_and_undone(shops, train, tmp_path, recipe):
    model, bundle = shops(recipe, tmp_path / "model"), tmp_path / "bundle"
    files, states = contents(model), []
    for words in (
        ("extend", shelf(tmp_path / "more", seed=20, lime="green", milk="cyan")),
        ("remove", "apple", "lime", "kefir"),
        ("rename", "milk", "oat milk"),
        ("remove", "plum", "--export", bundle),
    ):
        states.append(state(model))
        assert train(*words).status == 0
        assert state(model) != states[-1]
        assert_tidy(model)
    assert [each.label for each in answers(bundle)[0].top] == ["oat milk"]
    assert [task["classes"][0]["id"] for task in manifest(bundle)["tasks"]] == [4]
    while states:
        assert "took back" in train("undo").out
        assert state(model) == states.pop()
    assert contents(model) == files


def test_an_expert_goes_with_its_last_class_and_the_others_keep_their_places(shop, train, tmp_path):
    assert "its expert" not in train("remove", "apple", "lime").out
    assert Model.open(shop).class_statistics(Model.open(shop).tasks).owner.tolist() == [0, 1, 1]
    assert "fruit went with its last class" in train("remove", "plum", "--export", tmp_path / "bundle").out
    assert len(manifest(tmp_path / "bundle")["adapters"]["slices"]) == 1
    assert [best(tmp_path / "bundle", colour) for colour in ("yellow", "blue")] == ["kefir", "milk"]


def test_a_model_emptied_of_classes_learns_again_under_new_ids(shop, train, tmp_path):
    train("undo")
    assert "0 classes in 0 tasks" in train("undo").out
    train("undo").refused("no change to undo")
    result = train("purge", "--export", tmp_path / "bundle")
    assert (result.status, "the change is saved, but" in result.err, "no classes" in result.err) == (
        1,
        True,
        True,
    )
    assert train("add", shelf(tmp_path / "new", apple="red")).status == 0
    assert [(known.id, known.name) for known in Model.open(shop).tasks[0].classes] == [(5, "apple")]


def test_twenty_photos_of_a_new_look_count_beside_thousands(backbone, tmp_path):
    """The new packaging is nearer to another product than to the old one."""
    model, bundle = ModelFolder(tmp_path / "model", backbone=backbone, epochs=1), tmp_path / "bundle"
    model.add(shelf(tmp_path / "first", 20, juice="red", milk="blue", lime="green"))
    stored = Model.open(tmp_path / "model")
    looks = stored.statistics(stored.tasks)
    looks.counts[:] = 5000
    stored.with_clusters(looks)
    model.export(bundle)
    assert best(bundle, "cyan") != "juice"
    model.extend(shelf(tmp_path / "new", 20, juice="cyan"))
    model.export(bundle)
    assert [best(bundle, colour) for colour in ("cyan", "red", "blue", "green")] == [
        "juice",
        "juice",
        "milk",
        "lime",
    ]
    assert [(each.photos, each.looks) for each in model.info().tasks[0].classes] == [
        (5020, 2),
        (5000, 1),
        (5000, 1),
    ]


@pytest.mark.parametrize("recipe", RECIPES)
def test_purge_leaves_no_trace_and_other_changes_can_still_be_undone(shops, train, tmp_path, recipe):
    model = shops(recipe, tmp_path / "model")
    train("rename", "lime", "key-lime")
    train("extend", shelf(tmp_path / "more", seed=20, apple="cyan", **{"key-lime": "yellow"}))
    stored = Model.open(model)
    looks = stored.statistics(stored.tasks)
    traces = [row.tobytes() for row in looks.descriptor.means[np.isin(looks.class_ids, [1, 3, 4])]]
    traces += [b"lime", b"kefir", b"milk", b"dairy"]
    traces += [(model / task.adapter).read_bytes() for task in stored.tasks[1:] if task.adapter]
    train("remove", "key-lime", "kefir")
    train("remove", "--task", "dairy")
    before, everything = state(model), b"".join(contents(model).values())
    assert all(trace in everything for trace in traces)
    assert "erased key-lime, kefir, milk for good" in train("purge").out
    everything = b"".join(contents(model).values())
    assert not any(trace in everything for trace in traces)
    assert state(model) == before
    assert "no removed class" in train("purge").out
    assert "took back: extend apple\n" in train("undo").out
    assert [each.photos for each in ModelFolder(model).info().tasks[0].classes] == [4, 4]
    assert_tidy(model)


def test_a_hundred_changes_each_cost_only_what_they_touch(backbone, tmp_path):
    folder = tmp_path / "model"
    model = ModelFolder(folder, backbone=backbone, epochs=0)
    model.add(shelf(tmp_path / "many", 1, **{f"class{index:02}": "red" for index in range(40)}))
    stored, sizes = Model.open(folder), []
    one_class = stored.files[stored.tasks[0].statistics[0]]["bytes"] / CLASSES_A_FILE
    for turn in range(100):
        if turn % 2:
            model.rename(f"class{turn % 40:02}" if turn < 40 else f"name{turn - 40}", f"name{turn}")
        else:
            stored = Model.open(folder)
            look = stored.statistics(stored.tasks).rows(slice(turn % 40, turn % 40 + 1))
            look.counts[:] += 1
            stored.with_clusters(look)
        sizes.append(sum(path.stat().st_size for path in folder.iterdir()))
    assert np.diff(sizes)[0::2].max() < 1000
    assert np.diff(sizes)[1::2].max() < one_class + 4500  # the headers of its arrays
    assert len(model.info().history) == 101


def test_info_shows_tasks_photos_and_history(shop, train, cli, tmp_path):
    train("add", shelf(tmp_path / "new", belt="cyan"), "--background", "belt")
    train("extend", shelf(tmp_path / "more", 3, milk="green"))
    train("rename", "milk", "mjo\u0308lk")
    train("remove", "lime")
    (info,) = cli("info", "--model", shop, "--json").records
    assert [(task["name"], task["expert"]) for task in info["tasks"]] == [
        ("fruit", True),
        ("dairy", True),
        ("task-3", False),
    ]
    milk = {"id": 4, "name": "mjölk", "photos": 7, "looks": 2, "background": False, "former_names": ["milk"]}
    assert info["tasks"][1]["classes"][1] == milk | {"find": False}
    assert [each["action"] for each in info["history"]] == ["add", "add", "add", "extend", "rename", "remove"]
    assert info["removed"] == ["lime"]
    out = cli("info", "--model", shop).out
    for line in (
        "5 classes in 3 tasks",
        "mjölk: 7 photos in 2 looks, was milk",
        "belt: 4 photos, background",
    ):
        assert line in out
    assert "5  rename milk to mjölk" in out
    assert train("remove", "mjo\u0308lk").status == 0


def test_export_keeps_the_bundles_precision_and_rule(shop, train, tmp_path):
    bundle = tmp_path / "bundle"
    must(
        "export",
        "build",
        "--model",
        shop,
        "--bundle",
        bundle,
        "--precision",
        "int8",
        "--rule",
        "mote",
        "--gamma",
        2,
    )
    before = manifest(bundle)
    assert "int8, rule mote" in train("rename", "milk", "cream", "--export", bundle).out
    after = manifest(bundle)
    assert [after[key] for key in ("graph", "rule", "files")] == [
        before[key] for key in ("graph", "rule", "files")
    ]
    assert after["tasks"][1]["classes"][1]["former_names"] == ["milk"]
    assert "fp32" in train("undo", "--export", bundle, "--precision", "fp32").out


def test_bad_changes_are_refused_and_change_nothing(shop, train, cli, tmp_path):
    before, new = contents(shop), shelf(tmp_path / "new", soap="cyan")
    train("remove").refused("either the classes", "--task")
    train("remove", "milk", "--task", "dairy").refused("either the classes")
    train("remove", "milk", "Aple").refused('no class "Aple"', 'Did you mean "apple"')
    train("remove", "dairy").refused("is a task", "--task")
    train("remove", "--task", "diary").refused('no task "diary"', '"dairy"')
    train("rename", "milk", "apple").refused("already has a class")
    train("rename", "bread", "loaf").refused('no class "bread"', "info --model")
    for name in ("", " ", "a/b", ".hidden", "x" * 256):
        train("rename", "milk", name).refused("cannot name a class")
    train("rename", "milk", "a\nb").refused("control character")
    train("extend", new).refused('no class "soap"', "train add")
    train("add", shelf(tmp_path / "again", milk="blue")).refused("train extend")
    train("add", new, "--background", "belt").refused('"belt" is not one of the class folders: soap')
    train("add", new, "--export", shop).refused("model's own folder")
    train("add", new, "--export", tmp_path / "b", "--sign", shop / "manifest.json").refused("key")
    train("undo", "--precision", "int8").refused("--export BUNDLE")
    with writing(shop):
        for words in (
            ("remove", "milk"),
            ("rename", "milk", "x"),
            ("undo",),
            ("purge",),
            ("extend", tmp_path / "again"),
        ):
            train(*words).refused("another command is writing")
    assert contents(shop) == before
    for words in (("train", "undo"), ("train", "extend", new), ("info",)):
        cli(*words, "--model", tmp_path / "no" / "model").refused("no model in")
    assert not (tmp_path / "no").exists()


def test_a_former_name_leads_to_the_present_one(shop, train, tmp_path):
    train("rename", "milk", "cream")
    photos = shelf(tmp_path / "more", milk="blue")
    for words in (("extend", photos), ("remove", "milk"), ("rename", "milk", "other")):
        result = train(*words)
        result.refused('renamed "milk" to "cream"')
        assert "train add" not in result.err
    added = train("add", photos)
    assert (added.status, 'warning: the model has renamed "milk" to "cream"' in added.err) == (0, True)


def test_export_build_warns_of_a_precision_or_rule_that_it_does_not_keep(shop, cli, tmp_path):
    def warnings(*flags):
        result = cli("export", "build", "--model", shop, "--bundle", tmp_path / "bundle", *flags)
        assert result.status == 0
        return [line.rpartition("give ")[2] for line in result.err.splitlines() if "warning" in line]

    assert warnings("--precision", "int8", "--rule", "mote") == []
    assert warnings() == ["--precision int8 to keep it", "--rule mote to keep it"]
    assert warnings("--precision", "int8", "--rule", "mote", "--gamma", 2) == []
    assert warnings("--precision", "fp32", "--rule", "mote") == ["--gamma 2.0 to keep it"]
    assert warnings() == ["--precision fp32 to keep it", "--rule mote to keep it"]
    assert warnings() == []


def test_a_model_of_the_first_format_takes_every_change(train, tmp_path):
    model = shutil.copytree(ROOT / "tests" / "formats" / "1" / "model", tmp_path / "model")
    before = state(model)
    (first, second), (third, *_) = ([known.name for known in task[1]] for task in before[0])
    train("undo").refused("no change to undo")
    assert "extended green" in train("extend", shelf(tmp_path / "more", **{first: "cyan"})).out
    assert train("remove", second).status == train("rename", third, "other").status == 0
    for _ in range(3):
        train("undo")
    assert state(model) == before
    train("remove", second)
    after = state(model)
    assert train("purge", "--export", tmp_path / "bundle").status == 0
    assert state(model) == after


@pytest.mark.parametrize("recipe", ["default", "tuna-paper"])
def test_stored_files_hold_no_pickles_and_nothing_for_each_photo(shops, backbone, tmp_path, recipe):
    few = shops(recipe, tmp_path / "few")
    many = ModelFolder(tmp_path / "many", backbone=backbone, recipe=recipe, epochs=0)
    many.add(shelf(tmp_path / "photos", 30, apple="red", lime="green", plum="pink"))
    sizes = []
    for folder in (few, tmp_path / "many"):
        assert str(tmp_path) not in json.dumps(json.loads((folder / "manifest.json").read_bytes()))
        for name in Model.open(folder).files:
            assert (safetensors.numpy.load_file if name.startswith("backbone") else read_arrays)(
                folder / name
            )
        sizes.append((folder / Model.open(folder).tasks[0].statistics[0]).stat().st_size)
    assert sizes[0] == sizes[1]
