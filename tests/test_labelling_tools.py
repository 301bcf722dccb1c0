"""Boxes as Label Studio, CVAT, Ultralytics and labelme write them."""

import json

import numpy as np
import pytest
from PIL import Image

from mote_edge import MoteError
from mote_edge.evaluation import objects
from mote_edge.runtime.data.box_folders import boxed_photos, find_boxes
from mote_edge.runtime.heads.find.found import Found, Objects
from tests.miniatures import write_photo
from tests.test_box_files import LIST, NAMES, THINGS, YAML, coco, lay_out, things_in, voc, write, yolo

MASK = {"counts": [1620, 16, 1564], "size": [40, 80]}
LABEL_STUDIO = {"year": 2025, "version": "1.0", "contributor": "Label Studio"}


def changed(text, *annotations, **fields):
    """Give COCO with more fields in its annotations, in turn, and at its top."""
    content = json.loads(text)
    for annotation, more in zip(content["annotations"], annotations, strict=False):
        annotation |= more
    return json.dumps({key: value for key, value in (content | fields).items() if value is not None})


def followed(*endings):
    return "".join(f"{line} {more}\n" for line, more in zip(yolo().splitlines(), endings, strict=True))


def labelme(*shapes):
    shapes = [dict(zip(("label", "shape_type", "points", "group_id"), each, strict=False)) for each in shapes]
    return json.dumps({"imageData": "A" * 70_000, "shapes": shapes, "imageWidth": 80, "imageHeight": 40})


def notes(*numbers):
    categories = [{"id": number, "name": name} for number, name in zip(numbers, NAMES, strict=True)]
    return json.dumps({"categories": categories, "info": LABEL_STUDIO})


CAPTIONS = changed(coco([]), categories=None, annotations=[{"image_id": 7, "id": 1, "caption": "a pudding"}])
KEYPOINTS = changed(coco(THINGS[:1]), {"keypoints": [9, 9, 2]})
LYING = [THINGS[0], (NAMES[1], (48, 12, 64, 44))]
"""The second is as in `THINGS`, once it is given a quarter turn."""
TURN = "</bndbox><attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
EXPORTS = {
    "Label Studio's YOLO": {"labels/a.txt": yolo(), "classes.txt": LIST, "notes.json": notes(0, 1)},
    "Label Studio's YOLO with numbers of the user's": {
        "labels/a.txt": "1 .2 .3 .2 .4\n0 .7 .7 .4 .4",
        "classes.txt": LIST,
        "notes.json": notes(1, 0),
    },
    "COCO beside its other tasks": {
        "annotations/captions_train2017.json": CAPTIONS,
        "annotations/instances_train2017.json": coco(),
        "annotations/person_keypoints_train2017.json": KEYPOINTS,
        "annotations/stuff_train2017.json": coco(THINGS * 2),
    },
    "COCO beside them under other names": {"a-boxes.json": coco(), "b.json": CAPTIONS, "c.json": KEYPOINTS},
    "pose": {
        "labels/a.txt": followed(".1 .1 2 .9 .9 2", ".6 .6 1 0 0 0"),
        "data.yaml": f"{YAML}\nkpt_shape: [2, 3]",
    },
    "pose without visibility": {
        "labels/a.txt": followed(".1 .1 .9 .9", ".6 .6 .7 .7"),
        "data.yaml": f"{YAML}\nkpt_shape: [2, 2]",
    },
    "Label Studio's pose": {
        "labels/a.txt": followed(".1 .1 2 .9 .9 2", "0.0 0.0 0 0.0 0.0 0"),
        "classes.txt": LIST,
    },
    "a score and a track": {"labels/a.txt": followed("0.91 1", "0.5 27"), "classes.txt": LIST},
    "a score, or a track": {"labels/a.txt": followed("0.91", "27"), "classes.txt": LIST},
    "outlines with tracks": {
        "labels/a.txt": "0 .1 .1 .3 .2 .2 .5 .1 .4 0\n1 .5 .5 .9 .5 .9 .9 .5 .9 0.35 12",
        "classes.txt": LIST,
    },
    "CVAT's masks": {"c.json": changed(coco(), *[{"iscrowd": 1, "segmentation": MASK}] * 2)},
    "a mask among CVAT's boxes": {
        "c.json": changed(coco(), {"iscrowd": 1, "segmentation": MASK, "attributes": {"occluded": False}})
    },
    "no crowd, as text": {"c.json": changed(coco(), {"iscrowd": "0"}, {"iscrowd": "false"})},
    "a turned box in COCO": {
        "c.json": changed(coco(LYING), {"attributes": {"rotation": 0.0}}, {"attributes": {"rotation": 270}})
    },
    "a turned box in VOC": {"Annotations/a.xml": TURN.join(voc(LYING).rsplit("</bndbox>", 1))},
    "decimal commas in VOC": {
        "Annotations/a.xml": voc().replace("</xmin>", ",000</xmin>").replace("</yma", ",0</yma")
    },
    "labelme": {
        "images/a.json": labelme(
            ("no", "rectangle", [[24, 4], [8, 20]]),
            (NAMES[1], "polygon", [[40, 20], [50, 20], [45, 30]], 1),
            ("stalk", "point", [[3, 3]]),
            (NAMES[1], "polygon", [[60, 30], [72, 30], [65, 36]], 1),
        )
    },
    "AnyLabeling": {
        "images/a.json": labelme(
            ("no", "circle", [[16, 12], [16, 20]]),
            (NAMES[1], "rectangle", [[40, 20], [72, 20], [72, 36], [40, 36]]),
        )
    },
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_boxes(tmp_path, caplog, export):
    assert things_in(lay_out(tmp_path, {"images/a.jpg": None, **EXPORTS[export]})) == THINGS
    assert not caplog.messages


def test_a_triangle_at_the_edge_is_no_box_with_a_track(tmp_path):
    lay_out(tmp_path, {"a.jpg": None, "a.txt": "0 0.1 0.5 0.3 0.5 0.2 1", "classes.txt": LIST})
    assert things_in(tmp_path) == [("no", (8, 20, 24, 40))]


SPLITS = {
    "VOC": {
        **dict.fromkeys(f"JPEGImages/{name}.jpg" for name in "abe"),
        **{f"Annotations/{name}.xml": voc() for name in "ab"},
        "SegmentationClass/a.png": None,
        "ImageSets/Main/train.txt": "a\ne\n",
        "ImageSets/Main/trainval.txt": "a\nb\ne\n",
        "ImageSets/Main/val.txt": "b\n",
        "ImageSets/Main/no_train.txt": "a  1\nb -1\n",
        "ImageSets/Segmentation/train.txt": "b\n",
    },
    "CVAT's YOLO": {
        **dict.fromkeys(["obj_train_data/a.jpg", "obj_train_data/e.jpg", "obj_Validation_data/b.jpg"]),
        **{"obj_train_data/a.txt": yolo(), "obj_train_data/e.txt": "", "obj_Validation_data/b.txt": yolo()},
        "obj.names": LIST,
    },
    "CVAT's Ultralytics": {
        **dict.fromkeys(["images/Train/a.jpg", "images/Train/e.jpg", "images/Validation/b.jpg"]),
        **{"labels/Train/a.txt": yolo(), "labels/Validation/b.txt": yolo(), "data.yaml": YAML},
        "Train.txt": "data/images/Train/a.jpg\ndata/images/Train/e.jpg\n",
        "Validation.txt": "data/images/Validation/b.jpg\n",
    },
    "Darknet on Windows": {
        **dict.fromkeys(f"img/{name}.jpg" for name in "abe"),
        **{"img/a.txt": yolo(), "img/b.txt": yolo(), "obj.names": LIST},
        **{"train.txt": "C:\\set\\img\\a.jpg\r\nC:\\set\\img\\e.jpg\r\n", "valid.txt": "C:\\set\\img\\b.jpg"},
    },
}


@pytest.mark.parametrize("layout", SPLITS)
def test_splits_are_kept_and_an_empty_frame_is_background(tmp_path, caplog, layout):
    found = find_boxes(lay_out(tmp_path, SPLITS[layout]))
    boxes = {split: {each.path.name: len(each.marks.names) for each in found[split]} for split in found}
    assert boxes == {"train": {"a.jpg": 2, "e.jpg": 0}, "valid": {"b.jpg": 2}}
    assert not caplog.messages


def test_a_split_that_nobody_labelled_is_no_background_and_a_photo_in_no_list_is_named(tmp_path, caplog):
    more = {"img/t.jpg": None, "test.txt": "img/t.jpg", "img/new.jpg": None, "img/new.txt": yolo()}
    assert set(find_boxes(lay_out(tmp_path, SPLITS["Darknet on Windows"] | more))) == {"train", "valid", ""}
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["t.jpg", "new.jpg"]


@pytest.mark.parametrize("text", ['{"taken": 2020}', labelme(), labelme(("eye", "point", [[3, 3]]))])
def test_class_folders_with_other_json_have_no_boxes(tmp_path, text):
    assert find_boxes(lay_out(tmp_path, {"cat/a.jpg": None, "cat/a.json": text})) == {}


def test_a_name_that_was_typed_in_several_ways_is_one_class(tmp_path, caplog):
    typed = labelme(*((name, "rectangle", [[1, 1], [9, 9]]) for name in ("pear", "Pear", "pear ", "pear.")))
    assert [name for name, _ in things_in(lay_out(tmp_path, {"a.jpg": None, "a.json": typed}))] == [
        "pear"
    ] * 4
    assert "'Pear' as 'pear'" in caplog.text


def phone_photo(folder):
    """Write a photo that is 40 x 80 upright, and is stored lying down."""
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (80, 40)).save(folder / "a.jpg", exif=exif)


def test_label_studio_draws_upright_whatever_size_it_states(tmp_path, caplog):
    phone_photo(tmp_path)
    drawn, stretched = ("no", (20, 8, 36, 24)), ("no", (40, 4, 72, 12))
    outline = {"segmentation": [[40, 4, 72, 4, 72, 12]]}
    write(tmp_path / "result.json", changed(coco([drawn, stretched]), {}, outline, info=LABEL_STUDIO))
    assert things_in(tmp_path) == [drawn, drawn]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("given", "upright", "doubt"),
    [
        ((4, 50, 20, 70), (4, 50, 20, 70), False),
        ((50, 4, 70, 20), (20, 50, 36, 70), False),
        ((8, 4, 24, 20), (20, 8, 36, 24), True),
    ],
)
def test_boxes_that_fit_only_one_way_up_settle_it_and_others_are_named(
    tmp_path, caplog, given, upright, doubt
):
    phone_photo(tmp_path)
    write(tmp_path / "c.json", coco([("no", given)]))
    assert things_in(tmp_path) == [("no", upright)]
    assert ("drawn on the upright photo" in caplog.text) == doubt


CROWDS = {
    "c.json": changed(coco([THINGS[0], ("no", (16, 0, 60, 40))]), {}, {"iscrowd": 1, "segmentation": MASK}),
    "a.json": labelme(
        ("no", "rectangle", [[8, 4], [24, 20]]), ("__ignore__", "polygon", [[16, 0], [60, 40]])
    ),
}


@pytest.mark.parametrize("file", CROWDS)
def test_a_crowd_is_painted_over_around_the_things_that_have_boxes(tmp_path, file):
    picture = np.full((40, 80, 3), 90, np.uint8)
    picture[4:20, 8:24] = picture[24:36, 30:50] = 255
    write_photo(tmp_path / "a.png", picture)
    write(tmp_path / file, CROWDS[file].replace("a.jpg", "a.png"))
    scene = boxed_photos(tmp_path)[0].read()
    assert (scene.boxes.tolist(), scene.crowds.tolist()) == ([[8, 4, 24, 20]], [[16, 0, 60, 40]])
    picture[24:36, 30:50] = 90
    assert np.array_equal(scene.picture, picture)


def test_a_photo_of_a_crowd_alone_is_not_background(tmp_path, caplog):
    files = {"a.jpg": None, "b.jpg": None, "a-boxes.json": coco()}
    files["b-boxes.json"] = changed(coco(THINGS[:1], "b.jpg"), {"iscrowd": 1})
    assert [each.path.name for each in boxed_photos(lay_out(tmp_path, files))] == ["a.jpg"]
    assert "1 photo with only crowds: b.jpg" in caplog.text


def test_an_answer_in_a_crowd_is_neither_right_nor_wrong():
    boxes = [(8, 4, 24, 20), (30, 24, 50, 36), (54, 4, 74, 20)]
    marked = objects.mark(
        Objects(Found(box, "no", "known", 1, 0.9) for box in boxes), np.array(boxes[:1]), ["no"]
    )
    kept = objects._outside(np.array([[0, 0, 60, 40]]), marked)
    assert ([each.box for each in kept.found], kept.right.tolist()) == (boxes[::2], [True, False])


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"a.txt": yolo(), "classes.txt": LIST.encode("cp1252")}, "classes.txt: .* save it as UTF-8"),
        ({"a.txt": yolo(), "classes.txt": "苹果\n梨".encode("gbk")}, "classes.txt: .* save it as UTF-8"),
        ({"a.xml": voc().encode("cp1252")}, "a.xml: .* save it as UTF-8"),
        ({"a.txt": yolo(), "obj.names": ""}, "obj.names .* it is empty"),
        ({"instances_train.json": ""}, "instances_train.json as COCO: it is empty"),
        ({"a.txt": yolo(), "data.yaml": ""}, "data.yaml .* it is empty"),
        ({"a.txt": yolo(), "data.yaml": "nc: 2"}, "data.yaml .* no list such as"),
        ({"c.json": coco().replace('"no"', "null")}, "the category with the id 3 has no name"),
        ({"a.json": labelme((None, "rectangle", [[1, 1], [9, 9]]))}, "a class has no name"),
        ({"a.xml": voc([("no", (900, 4, "1,200", 20))], (1600, 800))}, "comma in 1,200 may mark"),
        ({"a.txt": "0 .5 .5 .2 .2 .4 .4 .93", "classes.txt": LIST}, "needs a `kpt_shape`"),
        ({"a.txt": "0 8.0 4.0 24.0 4.0 24.0 20.0", "classes.txt": LIST}, "in pixels"),
        ({"project.json": '[{"id": 1, "annotations": []}]'}, "Choose COCO in that tool"),
        ({"annotations.xml": "<annotations>\n  <version>1.1</version></annotations>"}, "CVAT's own format"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_cause(tmp_path, files, phrase):
    with pytest.raises(MoteError, match=phrase):
        boxed_photos(lay_out(tmp_path / "set", {"a.jpg": None, **files}))
