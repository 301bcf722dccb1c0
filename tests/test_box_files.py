import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from mote_edge import MoteError
from mote_edge.runtime.data.box_folders import boxed_photos, find_boxes, read_scenes
from mote_edge.runtime.data.box_formats.marks import MOST_BOXES
from tests.miniatures import write_photo

THINGS = [("no", (8, 4, 24, 20)), ("crème brûlée", (40, 20, 72, 36))]
NAMES = [name for name, _ in THINGS]
BLANK = np.zeros((40, 80, 3), np.uint8)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def yolo(things=THINGS):
    return "".join(
        f"{NAMES.index(name)} {(a + c) / 160} {(b + d) / 80} {(c - a) / 80} {(d - b) / 40}\n"
        for name, (a, b, c, d) in things
    )


def voc(things=THINGS, size=(80, 40)):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = "".join(f"<object><name> {name} </name>{box.format(*edges)}</object>" for name, edges in things)
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def coco(things=THINGS, name="a.jpg", size=(80, 40)):
    boxes = [
        {"image_id": 7, "category_id": 3 + NAMES.index(label), "bbox": [a, b, c - a, d - b]}
        for label, (a, b, c, d) in things
    ]
    images = [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}]
    categories = [{"id": 3 + index, "name": label} for index, label in enumerate(NAMES)]
    return json.dumps({"images": images, "annotations": boxes, "categories": categories})


LIST, YAML = "\n".join(NAMES), f"names: [no, {NAMES[1]}]"
LAYOUTS = {
    "yolo": {"images/a.jpg": None, "labels/a.txt": yolo(), "classes.txt": LIST},
    "labelImg": {"a.JPG": None, "a.txt": yolo(), "classes.txt": LIST},
    "notepad": {
        "Images/a.jpg": None,
        "Labels/a.txt": ("\n " + yolo().replace(".", ",")).replace("\n", " \r\n").encode("utf-16"),
        "classes.txt": "\ufeff" + LIST.replace("\n", " \r\n") + "\r\n\r\n",
    },
    "outlines": {
        "a.jpg": None,
        "a.txt": "0 .1 .1 .3 .2 .2 .5\n1 .5 .5 .9 .5 .9 .9 .5 .9",
        "obj.names": LIST,
    },
    "roboflow": {
        **{f"{split}/images/a.jpg": None for split in ("train", "valid")},
        **{"train/labels/a.txt": yolo(), "valid/labels/a.txt": "", "data.yaml": YAML},
    },
    "ultralytics": {
        **{f"images/{split}/a.jpg": None for split in ("train", "val")},
        **{"labels/train/a.txt": yolo(), "labels/val/a.txt": ""},
        "data.yaml": f"names:\n  0: no\n  1: {NAMES[1]}",
    },
    "voc": {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc()},
    "voc with no size": {"a.jpg": None, "a.xml": voc(size=(0, 0))},
    "voc of a larger copy": {
        "a.jpg": None,
        "a.xml": voc([(name, np.multiply(box, 2)) for name, box in THINGS], (160, 80)),
    },
    "coco": {"images/a.jpg": None, "result.json": coco(name="C:\\x\\a.jpg"), "notes.json": "{}"},
    "coco 2017": {
        **{f"{split}2017/a.jpg": None for split in ("train", "val")},
        "annotations/instances_train2017.json": coco(),
        "annotations/instances_val2017.json": coco([]),
    },
    "roboflow coco": {
        **{f"{split}/a.jpg": None for split in ("train", "valid")},
        **{"train/_annotations.coco.json": coco(), "valid/_annotations.coco.json": coco([])},
    },
}


def lay_out(folder, files):
    for name, text in files.items():
        write_photo(folder / name, BLANK) if text is None else write(folder / name, text)
    return folder


def things_in(folder, **options):
    ((_, scene),) = read_scenes(boxed_photos(folder, **options))
    return list(zip(scene.names, map(tuple, scene.boxes.round(3).tolist()), strict=True))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(tmp_path, caplog, layout):
    assert things_in(lay_out(tmp_path, LAYOUTS[layout])) == THINGS
    assert things_in(tmp_path, testing=True) == ([] if "valid" in find_boxes(tmp_path) else THINGS)
    assert not caplog.messages


def test_one_split_finds_the_names_beside_it(tmp_path):
    assert things_in(lay_out(tmp_path, LAYOUTS["roboflow"]) / "train") == THINGS


def test_class_folders_with_captions_have_no_boxes(tmp_path):
    assert find_boxes(lay_out(tmp_path, {"x/cat/a.jpg": None, "x/cat/a.txt": "a cat"}) / "x") == {}
    with pytest.raises(MoteError, match="no photos with boxes"):
        boxed_photos(tmp_path / "x")


@pytest.mark.parametrize(("file", "text"), [("a.txt", yolo), ("a.xml", voc), ("a.json", coco)])
def test_bad_boxes_are_cut_or_named(tmp_path, caplog, file, text):
    bad = [("no", box) for box in [(-8, 4, 24, 48), (8, 8, 8, 20), (90, 4, 99, 20), (8, 4, np.nan, 9)]]
    lay_out(tmp_path, {"a.jpg": None, "b.jpg": None, file: text(bad), "classes.txt": LIST})
    assert things_in(tmp_path) == [("no", (0, 4, 24, 40))]
    for phrase in ("of no area", "a box outside the picture", "1 photo with no labels"):
        assert phrase in caplog.text


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        (
            {"a.txt": yolo() + "2 .5 .5 .1 .1", "classes.txt": LIST},
            "line 3 of .*a.txt has the class number 2",
        ),
        ({"a.txt": "0 20 20 10 10", "classes.txt": LIST}, "line 1 is in pixels"),
        ({"a.txt": "0 .5 .5 .1 .1\n" * (MOST_BOXES + 1), "classes.txt": LIST}, "more than 5,000 boxes"),
        ({"labels/a.txt": yolo()}, "Add classes.txt"),
        ({"a.txt": yolo(), "data.yaml": "names: " + "[" * 3000}, "data.yaml as a list of class names"),
        ({"a.json": coco().replace('"category_id": 3', '"category_id": 9')}, "category_id 9"),
        ({"a.xml": voc().replace("xmax", "x")}, "lacks 'bndbox/xmax'"),
    ],
)
def test_bad_files_are_refused_by_name(tmp_path, files, phrase):
    with pytest.raises(MoteError, match=phrase):
        boxed_photos(lay_out(tmp_path / "set", {"a.jpg": None, **files}))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_stay_on_the_thing_in_a_turned_photo(tmp_path, caplog, orientation):
    stored, exif = BLANK.copy(), Image.Exif()
    stored[4:20, 8:24], exif[274] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "a.xml", voc(THINGS[:1]))
    scene = boxed_photos(tmp_path)[0].read()
    rows, columns = np.nonzero(scene.picture[..., 0] > 127)
    true = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert ("turned by EXIF" in caplog.text) == (orientation > 1)  # nothing tells which way it was labelled
    if orientation not in (2, 3, 4):
        assert scene.boxes[0] == pytest.approx(true)
    write(tmp_path / "a.xml", voc([("no", true)], scene.picture.shape[1::-1]))
    assert things_in(tmp_path) == [("no", true)]


def test_boxes_of_another_shape_of_picture_are_named(tmp_path, caplog):
    assert not list(
        read_scenes(boxed_photos(lay_out(tmp_path, {"a.jpg": None, "a.xml": voc(size=(50, 50))})))
    )
    assert "drawn on 50 x 50" in caplog.text


@pytest.mark.parametrize("layout", ["roboflow", "voc", "coco"])
def test_damaged_files_give_good_boxes_or_a_clear_error_in_little_memory(tmp_path, layout):
    random, files = np.random.default_rng(0), {name: text for name, text in LAYOUTS[layout].items() if text}
    junk = [
        b"",
        b"nan",
        b"-1e999",
        b"9" * 5000,
        b"null",
        b"[]",
        b"{}",
        b"\xff",
        b"\0",
        b"&a;",
        b"*a",
        b"-",
        b'"',
    ]
    lay_out(tmp_path, LAYOUTS[layout])
    tracemalloc.start()
    for _ in range(150):
        name = random.choice(list(files))
        data = files[name].encode()
        start = random.integers(len(data))
        write(
            tmp_path / name,
            data[:start] + junk[random.integers(len(junk))] + data[start + random.integers(4) :],
        )
        with suppress(MoteError):
            for _, scene in read_scenes(boxed_photos(tmp_path)):
                assert ((scene.boxes >= 0) & (scene.boxes <= (80, 40, 80, 40))).all()
                assert (scene.boxes[:, 2:] > scene.boxes[:, :2]).all()
        write(tmp_path / name, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 << 20
