"""Nothing that a device was taught is lost."""

import os
import shlex
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import mote_edge
from mote_edge.cli import main
from mote_edge.runtime.device.pipeline import Setup
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.stream.model import SharedModel
from tests.conftest import must
from tests.faults import FAULTS, at_every_step
from tests.servers import eventually
from tests.shelves import product, shelf
from tests.taught import answers, labels, opened, same, states, stored

_CPU = ("--backend", "onnxruntime", "--threads", "1")


@pytest.fixture
def device(releases, tmp_path):
    folder = shutil.copytree(releases / "first", tmp_path / "device")
    must("teach", shelf(tmp_path / "a", 2, jam="pink"), "--bundle", folder)
    return folder


def logical(folder):
    """What a device knows, without starting its encoder."""
    return {name: (each.id, each.bundle_photos, each.taught_photos) for name, each in states(folder).items()}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["teach", "move", "forget", "photo", "undo", "install", "restore"])
def test_a_fault_at_every_write_leaves_the_store_as_it_was_or_as_it_became(device, tmp_path, command, fault):
    photo, sender = tmp_path / "a" / "jam" / "0.png", shutil.copytree(device, tmp_path / "sender")
    if command in ("install", "restore"):
        must("teach", shelf(tmp_path / "c", 1, tea="cyan"), "--bundle", sender)
        must(
            *(["backup"] if command == "restore" else ["export", "taught"]),
            "--out",
            tmp_path / "file",
            "--bundle",
            sender,
        )
    words = {
        "teach": ["teach", shelf(tmp_path / "b", 1, seed=9, milk="blue"), *_CPU],
        "move": ["teach", "--class", "lime", photo, *_CPU],
        "forget": ["forget", "jam", "lime"],
        "photo": ["forget", "--photo", photo],
        "undo": ["forget", "--undo"],
    }.get(command, [command, tmp_path / "file"])
    must(*words, "--bundle", done := shutil.copytree(device, tmp_path / "done"))
    before, after = logical(device), logical(done)
    assert before != after
    for ending in at_every_step(lambda: main([*map(str, words), "--bundle", str(device)]), device, fault):
        now = logical(device)
        assert now == after or (ending in ("killed", "failed") and now == before)
        must("forget", "apple", "--bundle", device)
        tables = stored(device)
        assert {state for *_, state in tables["changes"]} == {"done"}
        assert len(tables["examples"]) >= len(tables["pictures"])
    must("forget", "--undo", "--bundle", device)
    assert same(answers(device), answers(done))


def test_a_first_teach_that_is_killed_can_be_run_again(backbone, tmp_path):
    device, words = (
        tmp_path / "device",
        ["teach", shelf(tmp_path / "a", 1, jam="pink"), "--backbone", backbone, *_CPU],
    )
    for _ in at_every_step(
        lambda: main([*map(str, words), "--bundle", str(device)]), device, "kill", every=7
    ):
        must(*words, "--bundle", device)
        assert labels(device, "pink") == ["jam"]


def test_forgetting_works_on_a_disk_that_is_really_full_and_makes_room(cli, device, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        folder, more = shutil.copytree(device, disk / "device"), shelf(tmp_path / "b", 5, tea="cyan")
        must("teach", shelf(tmp_path / "c", 40, milk="blue"), "--bundle", folder)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(32 << 20))
        cli("teach", more, "--bundle", folder).refused("examples.sqlite", "No space")
        for words in (["jam"], ["--undo"], ["milk"]):
            must("forget", *words, "--bundle", folder)
        cli("teach", more, "--bundle", folder)  # which may first have to erase what was forgotten
        must("teach", more, "--bundle", folder)
        assert list(states(folder)) == ["apple", "lime", "jam", "tea"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("kept", [0.95, 0.6, 0])
def test_a_store_that_is_cut_short_starts_with_all_that_is_sound(cli, device, tmp_path, kept):
    early = (file := device / ".taught" / "examples.sqlite").stat().st_size
    must("teach", shelf(tmp_path / "b", 40, milk="blue"), "--bundle", device)
    before = answers(device)
    os.truncate(file, kept and early + int((file.stat().st_size - early) * kept**4))
    result = cli("classify", tmp_path / "a" / "jam" / "0.png", "--bundle", device, "--json")
    assert {0.95: "no example is known to be lost", 0.6: "milk were lost", 0: "all was lost"}[
        kept
    ] in result.err
    assert same(answers(device), before) == (kept == 0.95)
    # SQLite may have moved the earlier class's rows to the part that is cut off.
    assert result.records[0]["label"] == "jam" or "all was lost" in result.err or "of jam" in result.err
    assert (device / ".taught" / "damaged.copy").exists()
    must("teach", tmp_path / "b", "--bundle", device)
    assert states(device)["milk"].taught_photos == 40


def test_damage_inside_the_arrays_is_noticed_and_they_are_derived_again(device):
    before, file = answers(device), device / ".taught" / "examples.sqlite"
    data = bytearray(file.read_bytes())
    for *_, blob in (*stored(device)["summaries"], *stored(device)["features"]):
        data[data.index(blob[-40:]) + 20] ^= 0x7F
    file.write_bytes(data)
    assert same(answers(device), before)


def test_a_missing_part_is_never_taken_for_an_empty_store(cli, device, tmp_path):
    photo, taught = tmp_path / "a" / "jam" / "0.png", device / ".taught"
    for name in ("manifest.json", "reserve"):
        (taught / name).unlink()
    must("teach", shelf(tmp_path / "b", 1, milk="blue"), "--bundle", device)
    assert labels(device, "pink", "blue") == ["jam", "milk"]
    (taught / "examples.sqlite").rename(tmp_path / "elsewhere")
    assert "examples.sqlite is missing" in cli("classify", photo, "--bundle", device).err
    cli("backup", "--out", tmp_path / "empty.backup", "--bundle", device).refused("is missing")
    shutil.rmtree(taught)
    taught.symlink_to(tmp_path / "drive" / "taught")
    cli("classify", photo, "--bundle", device).refused("mount that drive")
    cli("teach", tmp_path / "a", "--bundle", device).refused("mount that drive")


def test_a_store_that_is_deleted_under_a_stream_is_reported_and_can_be_brought_back(device):
    def happened(kind):
        return next((each for each in watcher.poll() if each["event"] == kind), None)

    model = SharedModel()
    model.serving = watcher = Watcher(device, Setup("onnxruntime", 1), follow_store=True)
    try:
        shutil.rmtree(device / ".taught")
        cause = eventually(lambda: happened("store_damaged"))["cause"]
        assert ("has been deleted" in cause, model.store_fault) == (True, cause)
        assert watcher.pipeline.classify(product("pink", 900)).top[0].label == "jam"
        must(*shlex.split(cause.split("`")[1])[1:])
        eventually(lambda: model.store_fault is None)
    finally:
        watcher.close()
    assert labels(device, "pink") == ["jam"]


def test_the_classes_stay_when_a_link_is_pointed_at_a_new_release(device, releases, tmp_path):
    (link := tmp_path / "current").symlink_to(device)
    assert labels(link, "pink") == labels(device, "pink") == ["jam"]
    link.unlink()
    link.symlink_to(shutil.copytree(releases / "second", tmp_path / "next"))
    shutil.rmtree(device)
    assert labels(link, "pink", "yellow") == labels(tmp_path / "next", "pink", "yellow") == ["jam", "oil"]


_COLOURS = {"milk": "blue", "jam": "pink", "apple": "red", "tea": "cyan"}
_NAMES = st.sampled_from(list(_COLOURS))
_STEPS = st.one_of(
    st.tuples(st.just("teach"), _NAMES, st.sampled_from([1, 2, 5, 6])),
    st.tuples(st.just("move"), _NAMES, st.integers(0, 99)),
    st.tuples(st.sampled_from(["remove", "rename", "forget"]), st.integers(0, 99)),
    st.tuples(st.just("install"), st.sampled_from(["first", "second", "other-size"])),
    st.tuples(st.sampled_from(["undo", "rollback", "backup", "restore"])),
)


@settings(max_examples=14, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(_STEPS, min_size=6, max_size=14))
def test_any_sequence_gives_the_answers_of_teaching_only_what_is_left(releases, tmp_path_factory, steps):
    """The plain account is each lesson's class and photos, and the names that classes were given."""
    root = tmp_path_factory.mktemp("walk")
    device = shutil.copytree(releases / "first", root / "device")
    bundle, previous, saved, history = "first", None, None, [((), {})]
    for number, (action, *given_) in enumerate([("teach", "jam", 6), *steps]):
        lessons, names = history[-1]
        every = [(name, photo) for name, photos_ in lessons for photo in photos_]
        picked = (
            every[given_[-1] % len(every)]
            if every and action not in ("teach", "install") and given_
            else None
        )
        without = tuple((name, tuple(e for e in photos_ if (name, e) != picked)) for name, photos_ in lessons)
        if action == "install" and given_[0] != bundle:
            mote_edge.install(releases / given_[0], device)
            bundle, previous = given_[0], bundle
        elif action == "rollback" and previous:
            mote_edge.rollback(device)
            bundle, previous = previous, None
        elif action == "restore" and saved:
            mote_edge.restore(root / "backup", device)
            previous, (bundle, history) = (
                previous if saved[0] == bundle else bundle,
                (saved[0], list(saved[1])),
            )
        elif action == "backup":
            must("backup", "--out", root / "backup", "--bundle", device)
            saved = bundle, list(history)
        elif action == "undo" and len(history) > 1:
            must("forget", "--undo", "--bundle", device)
            history.pop()
        elif action == "teach" or (picked and (action != "move" or given_[0] != picked[0])):
            with opened(device) as classifier:
                if action == "teach":
                    new = tuple((_COLOURS[given_[0]], 100 * number + at) for at in range(given_[1]))
                    classifier.teach(names.get(given_[0], given_[0]), [product(*each) for each in new])
                    lessons = (*lessons, (given_[0], new))
                elif action == "move":
                    classifier.teach(names.get(given_[0], given_[0]), product(*picked[1]))
                    lessons = (*without, (given_[0], (picked[1],)))
                elif action == "remove":
                    classifier.forget_photos(product(*picked[1]))
                    lessons = without
                elif action == "rename":
                    classifier.rename(picked[0], new_name := f"{picked[0]} {number}")
                    names = {**names, picked[0]: new_name}
                else:
                    classifier.forget(picked[0])
                    lessons = tuple(each for each in lessons if each[0] != picked[0])
            history.append((lessons, names))
    lessons, names = history[-1]
    with opened(shutil.copytree(releases / bundle, root / "fresh")) as fresh:
        for name, photos_ in (each for each in lessons if each[1]):
            fresh.teach(name, [product(*each) for each in photos_])
        expected = answers(fresh)
    # A name may have been given while the bundle lacked the class, so only the first word is compared.
    assert same(
        {(colour, name.split()[0]): each for (colour, name), each in answers(device).items()}, expected
    )
    assert all(names.get(name, name) in states(device) for name, photos_ in lessons if photos_)
