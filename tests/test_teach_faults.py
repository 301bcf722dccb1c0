"""Nothing that a device was taught is lost."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mote_edge
from mote_edge import MoteError
from mote_edge.cli import main
from mote_edge.runtime.device.combining import open_combined
from mote_edge.runtime.device.editing import class_states
from mote_edge.runtime.package.layer import Layer
from tests.conftest import must
from tests.faults import FAULTS, at_every_step
from tests.shelves import shelf
from tests.taught import answers, labels, opened, photos, same

_CPU = ("--backend", "onnxruntime", "--threads", "1")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["teach", "forget", "undo"])
def test_a_fault_at_every_write_leaves_the_layer_as_it_was_or_as_it_became(
    releases, tmp_path, command, fault
):
    device = shutil.copytree(releases / "first", tmp_path / "device")
    must("teach", shelf(tmp_path / "a", 2, jam="pink"), "--bundle", device)
    words = {
        "teach": ["teach", shelf(tmp_path / "b", 1, jam="cyan", milk="blue"), *_CPU],
        "forget": ["forget", "jam", "lime"],
        "undo": ["forget", "--undo"],
    }[command]
    must(*words, "--bundle", done := shutil.copytree(device, tmp_path / "done"))
    before, after = answers(device), answers(done)
    for ending in at_every_step(lambda: main([*map(str, words), "--bundle", str(device)]), device, fault):
        now = answers(device)
        assert same(now, after) or (ending in ("killed", "failed") and same(now, before))
        with opened(device) as classifier:
            classifier.teach("oil", photos("yellow", 1))
        layer = Layer.open(device / ".taught")
        assert {path.name for path in layer.folder.iterdir()} == {"manifest.json", *layer.files}


def test_a_first_teach_that_is_killed_can_be_run_again(backbone, tmp_path):
    device, words = (
        tmp_path / "device",
        ["teach", shelf(tmp_path / "a", 1, jam="pink"), "--backbone", backbone, *_CPU],
    )
    for _ in at_every_step(lambda: main([*map(str, words), "--bundle", str(device)]), device, "kill"):
        must(*words, "--bundle", device)
        assert labels(device, "pink") == ["jam"]


_TEACHABLE = {"milk": "blue", "jam": "pink", "apple": "red", "tea": "cyan"}
_BUNDLES = {
    "first": {"apple", "lime"},
    "second": {"apple", "lime", "milk", "oil"},
    "other-size": {"apple", "lime"},
}
_COLOURS = {**_TEACHABLE, "lime": "green", "oil": "yellow"}
_STEPS = st.one_of(
    st.tuples(st.just("teach"), st.sampled_from(list(_TEACHABLE)), st.integers(0, 2)),
    st.tuples(st.just("forget"), st.sampled_from(list(_COLOURS))),
    st.tuples(st.just("install"), st.sampled_from(list(_BUNDLES))),
    st.tuples(st.sampled_from(["undo", "rollback"])),
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.lists(_STEPS, min_size=4, max_size=9))
def test_any_sequence_knows_just_what_a_plain_account_of_it_does(releases, tmp_path_factory, steps):
    device = shutil.copytree(releases / "first", tmp_path_factory.mktemp("walk") / "device")
    bundle, previous, states = "first", None, [(frozenset(), frozenset())]
    for action, *given_ in steps:
        taught, hidden = states[-1]
        if action == "install" and given_[0] != bundle:
            mote_edge.install(releases / given_[0], device)
            bundle, previous = given_[0], bundle
        elif action == "rollback" and previous:
            mote_edge.rollback(device)
            bundle, previous = previous, None
        with opened(device) as classifier:
            if action == "teach":
                name, part = given_
                classifier.teach(name, photos(_TEACHABLE[name], (5, 2, 5)[part], 100 + 10 * part))
                states += [(taught | {(name, part)}, hidden)] * ((name, part) not in taught)
            elif action == "forget" and given_[0] in classifier.labels:
                classifier.forget(given_[0])
                left = frozenset(each for each in taught if each[0] != given_[0])
                states.append((left, hidden | {given_[0]} if left == taught else hidden))
            elif action == "undo" and len(states) > 1:
                classifier.undo()
                states.pop()
            elif action in ("forget", "undo"):
                with pytest.raises(MoteError):
                    getattr(classifier, action)(*given_)
            taught, hidden = states[-1]
            names = sorted((_BUNDLES[bundle] - hidden) | {name for name, _ in taught})
            assert sorted(classifier.labels) == names
            assert labels(classifier, *map(_COLOURS.get, names)) == names
        counts = {each.name: each.taught_photos for each in class_states(open_combined(device))}
        assert counts == {name: sum((5, 2, 5)[part] for its, part in taught if its == name) for name in names}
