"""Data sets as Roboflow, Edge Impulse, Teachable Machine, Kaggle and spreadsheets give them."""

import json
import logging
import os
import shutil
import stat
import zipfile

import pytest

from mote_edge import MoteError
from mote_edge.runtime.data import archives
from mote_edge.runtime.data.folders import PhotoReader, find_classes, find_photos, find_splits
from tests.conftest import ROOT, process
from tests.miniatures import manifest, picture, write_classes, write_photo

NAMES = ("blue", "red")
SPLITS = {"train": (0, 1, 2), "valid": (3,), "test": (4, 5)}


def photos(folder, split, name="{colour}{number}.png"):
    """Write a split's photos, and give each file with its colour."""
    pairs = [(colour, number) for colour in NAMES for number in SPLITS[split]]
    files = {name.format(colour=colour, number=number): (colour, number) for colour, number in pairs}
    return [(write_photo(folder / file, picture(*each)).name, each[0]) for file, each in files.items()]


def class_folders(folder, names=("train", "valid", "test")):
    for split, name in zip(SPLITS, names, strict=True):
        photos(folder / name, split, "{colour}/{colour}{number}.png")


def roboflow(folder):
    for split in SPLITS:
        rows = [
            f"{file}, 0, {int(of == 'blue')}, {int(of == 'red')}"
            for file, of in photos(folder / split, split)
        ]
        (folder / split / "_classes.csv").write_text("\n".join(["filename, Unlabeled, blue, red", *rows]))
    (folder / "README.roboflow.txt").write_text("exported")


def edge_impulse(folder, each=True):
    def write(place, rows):
        files = [
            {"path": path, "category": of, "label": {"type": "label", "label": label}}
            for path, of, label in rows
        ]
        (place / "info.labels").write_text(json.dumps({"version": 1, "files": files}))

    every = []
    for split, name in (("train", "training"), ("test", "testing")):
        rows = [(file, name, label) for file, label in photos(folder / name, split)]
        every += [(f"{name}/{file}", name, label) for file, _, label in rows]
        if each:
            write(folder / name, rows)
    write(folder, every)


def split_column(folder):
    rows = [f"{split},{file},{of}" for split in SPLITS for file, of in photos(folder / "images", split)]
    (folder / "labels.csv").write_text("\n".join(["Split,Image,Class", *rows]))


def kaggle(folder):
    for split in ("train", "test"):
        rows = [f"{file.removesuffix('.png')},{of}" for file, of in photos(folder / "images", split)]
        (folder / f"{split}.csv").write_text("\n".join(["id,breed", *rows]))
    (folder / "sample_submission.csv").write_text("id,breed\nred4,blue\n")


def zipped(folder, top=""):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, top + str(path.relative_to(folder)))
        archive.writestr(f"__MACOSX/{top}._a.jpg", "clutter")
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


def stems(classes):
    return {name: [path.stem for path in paths] for name, paths in classes.items()}


def expected(split):
    return {colour: [f"{colour}{number}" for number in SPLITS[split]] for colour in NAMES}


LAYOUTS = {
    "folders": class_folders,
    "other names": lambda folder: class_folders(folder, ("Training", "VAL", "testing")),
    "roboflow": roboflow,
    "edge impulse": edge_impulse,
    "edge impulse, one table": lambda folder: edge_impulse(folder, each=False),
    "split column": split_column,
    "kaggle": kaggle,
}


@pytest.mark.parametrize("top", [None, "", "fruit v2/"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_use_takes_its_split(tmp_path, caplog, layout, top):
    caplog.set_level(logging.INFO, "mote_edge")
    LAYOUTS[layout](tmp_path / "set")
    given = tmp_path / "set" if top is None else zipped(tmp_path / "set", top)
    assert stems(find_classes(given)) == expected("train")
    assert stems(find_classes(given, "test")) == expected("test")
    assert [(each.levelname, str(given) in each.message) for each in caplog.records] == [("INFO", True)] * 2
    train, test = find_splits(given)
    assert (stems(find_classes(train)), stems(find_classes(test, "test"))) == (
        expected("train"),
        expected("test"),
    )


def test_testing_falls_back_to_validation_and_then_warns_of_training_photos(tmp_path, caplog):
    class_folders(tmp_path)
    shutil.rmtree(tmp_path / "test")
    photos(tmp_path / "test", "test")  # with no labels
    assert stems(find_classes(tmp_path, "test")) == expected("valid")
    assert find_splits(tmp_path) == (tmp_path / "train", tmp_path / "valid")
    (tmp_path / "valid").rename(tmp_path / ".valid")
    assert stems(find_classes(tmp_path, "test")) == expected("train")
    assert "on its training photos" in caplog.text


def test_training_never_takes_another_split(tmp_path):
    class_folders(tmp_path, (".train", "valid", "test"))
    with pytest.raises(MoteError, match="no labelled training photos"):
        find_classes(tmp_path)


def test_a_class_called_train_with_folders_is_not_taken_for_a_split(tmp_path):
    write_classes(write_classes(tmp_path, ["red"]) / "train", ["blue", "green"])
    with pytest.raises(MoteError, match="may be a class"):
        find_classes(tmp_path)


@pytest.mark.parametrize("top", ["", "fruit/", "fruit/photos/"])
def test_a_zip_of_class_folders(tmp_path, top):
    photos(tmp_path / "set", "train", "{colour}/{colour}{number}.png")
    assert stems(find_classes(zipped(tmp_path / "set", top))) == expected("train")


def test_a_zip_of_one_class(tmp_path):
    assert list(find_classes(zipped(write_classes(tmp_path / "set", ["red"])))) == ["red"]


def test_teachable_machine(tmp_path):
    photos(tmp_path / "project", "train", "{colour}-!-{number}.png")
    project = zipped(tmp_path / "project").rename(tmp_path / "project.tm")
    for colour in NAMES:
        zipped(write_classes(tmp_path, [colour], 3).joinpath(colour).rename(tmp_path / f"{colour}-samples"))
    for given in (project, tmp_path):
        assert {name: len(paths) for name, paths in find_classes(given).items()} == {"blue": 3, "red": 3}


@pytest.fixture
def table(tmp_path):
    for name in ("a.png", "b.png", "é 1.png"):
        write_photo(tmp_path / "images" / name, picture("red"))

    def read(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return stems(find_classes(tmp_path))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a.png,x\nb.png,y\né 1.png,x",
        "x,a.png\ny,b.png\nx,é 1.png",
        "\ufeffFile Name ; Label\r\n A.PNG ; x \r\n;\r\n\r\nb.png;y\r\ne\u0301 1.png;x\r\n",
        'My photos\nsep=,\n"file","kind"\n"./images/a.png","x"\n"images\\b.png","y"\n"é 1.png","x"',
        "\tpath\tnotes\tclass\n0\tC:\\me\\images\\a.png\tdark\tx\n1\t/me/images/b.png\t\ty\n2\té 1\t\tx",
        "file,x,y,notes\na.png,1,0,dark\nb.png,,TRUE,far\né 1.png,1.0,0,near",
        "file,label\na.png,x\na.png,x\nfile,label\nb.png,y\né 1.png,x",
        "TRAIN,images/a.png,x\nTRAIN,images/b.png,y\nTRAIN,images/é 1.png,x",
    ],
)
def test_a_table_as_people_save_it(table, tmp_path, caplog, text):
    assert table(text) == stems(find_classes(tmp_path / "labels.csv")) == {"x": ["a", "é 1"], "y": ["b"]}
    assert not caplog.records


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("b.png, 1, 1", "line 3: 'b.png' has 2 labels (x, y)"),
        ("b.png, 0, 0", "line 3: 'b.png' has no label"),
        ("b.png, 1, 0\nb.png, 0, 1", "line 4: 'b.png' has 2 labels"),
        ("b.png, 2, 0", "'2' where a 1 or a 0 belongs"),
        ("b.png, 1, 0, 1", "more cells"),
        ("c.png, 1, 0", "'c.png' is not there"),
        ("other/b.png, 1, 0", "is not there"),
        ("", "1 photo that no row names: b.png"),
    ],
)
def test_a_row_without_one_label_is_named(table, caplog, rows, fault):
    text = f"filename, x, y\na.png, 1, 0\n{rows}\né 1.png, 0, 1"
    assert table(text, "_classes.csv") == {"x": ["a"], "y": ["é 1"]}
    assert fault in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\na.png,café".encode("cp1252"), "not UTF-8"),
        ("file,label\na.png,x".encode("utf-16-le"), "not UTF-8"),
        ("file,colour,shape\na.png,red,round", "'colour', 'shape'. Title it"),
        ("file,label\nc.png,x", "'c.png' is not there"),
        (f"file,label\na.png,{'x' * 100_000}", "line 2: .* longer than 255 bytes"),
    ],
    ids=range(5),
)
def test_a_table_that_cannot_be_used_says_why(table, text, cause):
    with pytest.raises(MoteError, match=cause):
        table(text)


@pytest.mark.parametrize(
    "text",
    [
        b"file,label\nred/0.png,blue\nblue/0.png,blue",
        b"file,label\nred/0.png,0\nblue/0.png,1",
        b"a,b\n1,2",
        b"\xff",
    ],
)
def test_class_folders_win_over_a_stray_table(tmp_path, text):
    (write_classes(tmp_path, NAMES, 1) / "answers.csv").write_bytes(text)
    assert stems(find_classes(tmp_path)) == {"blue": ["0"], "red": ["0"]}


def test_a_split_of_class_folders_reads_no_table_above_it(tmp_path, caplog):
    (tmp_path / "accounts.csv").write_bytes(b"\xff")
    assert list(find_classes(write_classes(tmp_path / "train", NAMES, 1))) == list(NAMES)
    assert not caplog.records


def test_a_table_wins_over_folders_that_are_no_classes(tmp_path):
    rows = [f"{day}/{file},{of}" for day in ("mon", "tue") for file, of in photos(tmp_path / day, "valid")]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert stems(find_classes(tmp_path)) == {"blue": ["blue3"] * 2, "red": ["red3"] * 2}


def test_no_member_leaves_its_folder(tmp_path, caplog):
    data, link = write_photo(tmp_path / "a.png", picture("red")).read_bytes(), zipfile.ZipInfo("red/link.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in ("../out.png", "red/..\\..\\out.png", "/red/1.png", "red\\2.png", "cafXX/3.png"):
            archive.writestr(name, data)
        archive.writestr(link, str(tmp_path / "a.png"))
    (tmp_path / "set.zip").write_bytes((tmp_path / "set.zip").read_bytes().replace(b"cafXX", "café".encode()))
    found = find_classes(tmp_path / "set.zip")
    assert stems(found) == {"café": ["3"], "red": ["1", "2"]}
    assert not list(found["red"][0].parents[2].rglob("out.png"))
    assert ("'../out.png'" in caplog.text, "link.png" in caplog.text) == (True, True)


@pytest.mark.parametrize(
    ("names", "method", "cause"),
    [
        (["a/" * 1100 + "a.png"], zipfile.ZIP_STORED, "more than 64 deep"),
        (["a.png"], zipfile.ZIP_DEFLATED, "100 times its size"),
        (["a.png"], zipfile.ZIP_BZIP2, "another method"),
        (["a.png", "b.png", "c.png"], zipfile.ZIP_STORED, "more than 2 files"),
        (["a", "a/b.png"], zipfile.ZIP_STORED, "cannot unpack"),
    ],
)
def test_a_zip_past_the_limits_is_refused(tmp_path, monkeypatch, names, method, cause):
    monkeypatch.setattr(archives, "_SMALL", 0)
    monkeypatch.setattr(archives, "MOST_MEMBERS", 2)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", method) as archive:
        for name in names:
            archive.writestr(name, bytes(10**6))
    with pytest.raises(MoteError, match=cause):
        find_classes(tmp_path / "set.zip")


def test_every_command_takes_a_zip(cli, backbone, tmp_path):
    roboflow(tmp_path / "set")
    (tmp_path / "set" / "train" / "red2.png").write_text("broken")
    given, model, bundle = zipped(tmp_path / "set", "fruit/"), tmp_path / "model", tmp_path / "bundle"
    flags = "--backbone", backbone, "--epochs", 1
    added = cli("train", "add", given, "--model", model, *flags, "--export", bundle)
    assert "from 5 photos: blue, red" in added.out
    assert f"taking {given}/fruit/train" in added.err
    assert f"cannot read {given}/fruit/train/red2.png" in added.err
    assert "nothing changed" in cli("train", "extend", given, "--model", model).out
    (record,) = cli("eval", given, "--bundle", bundle, "--json").records
    assert (record["images"], record["accuracy"]) == (4, 1)
    for command in (("classify",), ("stream", "--source")):
        files = [
            each["file"]
            for each in cli(*command, given, "--bundle", bundle, "--json").records
            if "top" in each
        ]
        assert (len(files), files[0]) == (11, f"{given}/fruit/test/blue4.png")
    assert (
        "100.00%" in cli("train", "sequence", given, "--tasks", 1, "--model", tmp_path / "other", *flags).out
    )


@pytest.mark.parametrize(
    "name",
    [
        "#recycle",
        "@eaDir",
        "@Recycle",
        "$RECYCLE.BIN",
        "$Recycle.Bin",
        "System Volume Information",
        "lost+found",
    ],
)
def test_what_a_nas_keeps_is_ignored(tmp_path, name):
    for place in (write_classes(tmp_path, NAMES, 1), tmp_path / "red"):
        write_classes(place / name, ["pink"])
    assert stems(find_classes(tmp_path)) == {"blue": ["0"], "red": ["0"]}


@pytest.mark.parametrize(
    ("link", "target"),
    [
        *(("red/up", each) for each in ("..", "../..", ".", "../blue", "up", "nowhere")),
        *(("red/b.png", "../blue/0.png"), ("all", "."), ("all", ".."), ("alias", "red")),
    ],
)
def test_links_do_not_mix_classes(tmp_path, link, target):
    folder = write_classes(write_classes(tmp_path, ["pink"]) / "set", NAMES, 1)
    (folder / link).symlink_to(target)
    assert find_classes(folder) == {name: [folder / name / "0.png"] for name in NAMES}


def test_links_to_photos_elsewhere_are_followed(tmp_path):
    store, folder = write_classes(tmp_path / "store", NAMES, 1), tmp_path / "set"
    (folder / "a").mkdir(parents=True)
    (folder / "a" / "1.png").symlink_to(store / "red" / "0.png")
    (folder / "a" / "more").symlink_to(store / "blue")
    (folder / "b").symlink_to(store / "red")
    (store / "red" / "back").symlink_to(folder)
    assert stems(find_classes(folder))["b"] == ["0"]
    assert stems(find_classes(folder))["a"][-1] == "0"


def test_a_named_pipe_is_named_and_skipped(tmp_path, caplog):
    for name in ("red/a.jpg", "red/b.mp4", "labels.csv", "a-samples.zip"):
        os.mkfifo(write_classes(tmp_path, ["red"], 1) / name)
    reader = PhotoReader(videos=True)
    assert [path.name for path, _ in reader.read(find_classes(tmp_path)["red"])] == ["0.png"]
    assert ("a.jpg: it is a pipe" in caplog.text, "b.mp4: it is a pipe" in caplog.text) == (True, True)


def test_folders_past_the_depth_are_refused(tmp_path):
    deepest = write_classes(tmp_path, NAMES, 1) / "red"
    for _ in range(1100):
        (deepest := deepest / "a").mkdir()
    try:
        for find in (find_classes, find_photos):
            with pytest.raises(MoteError, match="more than 64 deep"):
                find(tmp_path)
    finally:  # pytest cannot clear them
        os.removedirs(deepest)


def test_a_task_name_has_a_limit(cli, backbone, dataset, tmp_path):
    flags = "--model", tmp_path / "model", "--backbone", backbone, "--epochs", 0
    result = cli("train", "add", dataset, *flags, "--task", "x" * 100_000)
    result.refused("longer than 255 bytes")
    assert len(result.err) < 300
    assert cli("train", "add", dataset, *flags, "--task", "x" * 255).status == 0
    assert manifest(tmp_path / "model")["tasks"][0]["name"] == "x" * 255


def test_the_next_run_clears_what_a_kill_left_but_not_what_is_in_use(tmp_path):
    start = (
        "import os, subprocess, sys; from mote_edge.runtime.system.scratch import *; own = scratch_folder()"
    )
    kill = f"{start}; (own / 'a.jpg').touch(); os.kill(os.getpid(), 9)"
    process("-c", kill, TMPDIR=tmp_path)
    (left,) = tmp_path.glob("mote-edge-*")
    beside = f"{start}; subprocess.run([sys.executable, '-c', {start!r}], check=True); print(own.is_dir())"
    assert process("-c", beside, TMPDIR=tmp_path).out == "True\n"
    assert (left.exists(), list(tmp_path.glob("mote-edge-*"))) == (False, [])


def test_damaged_tables_and_zips_give_results_or_clear_errors(tmp_path):
    (outcomes,) = process("-m", "tests.fuzzed_exports", tmp_path, 0, 600, cwd=ROOT, TMPDIR=tmp_path).records
    assert min(outcomes["read"], outcomes["refused"]) > 100
