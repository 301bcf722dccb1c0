"""COCO: one JSON file for many photos."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mote_edge.runtime.data.box_formats.marks import (
    LARGEST_JSON,
    Marks,
    bounds,
    is_true,
    number,
    parsing,
    read_text,
    stated_size,
    turned,
)

_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info", "labels_")


def coco_files(files: Sequence[Path]) -> list[Path]:
    """Pick the JSON files that start as COCO does, less those for other tasks beside its `instances`."""
    with_instances = {file.parent for file in files if file.name.lower().startswith("instances")}
    files = [e for e in files if not (e.parent in with_instances and e.name.lower().startswith(_OTHER_TASKS))]
    return list(filter(_starts_as_coco, files))


def read_coco(file: Path) -> dict[str, Marks]:
    """Give each picture's boxes by its file's name. It is empty for captions, or a list of classes alone."""
    with parsing(file, "COCO"):
        content = json.loads(read_text(file, LARGEST_JSON))
        if isinstance(content, list):
            raise ValueError("it is a list, as a labelling tool's own format is. Choose COCO in that tool")
        annotations = content.get("annotations")
        if annotations is None or any("caption" in e or "segments_info" in e for e in annotations[:1]):
            return {}
        info = content.get("info")
        label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
        names = {str(each["id"]): each["name"] for each in content["categories"]}
        pictures = {
            str(each["id"]): Marks(stated_size(each.get("width"), each.get("height")), upright=label_studio)
            for each in content["images"]
        }
        if len(pictures) < len(content["images"]):
            raise ValueError("two of its images have the same id")
        all_masks = all(is_true(each.get("iscrowd")) and _has_mask(each) for each in annotations)
        for each in annotations:
            for key, known in (("image_id", pictures), ("category_id", names)):
                if str(each[key]) not in known:
                    raise ValueError(f"an annotation has the {key} {each[key]!r}, which is not listed")
            if (name := names[str(each["category_id"])]) is None:
                raise ValueError(f"the category with the id {each['category_id']!r} has no name")
            _add(pictures[str(each["image_id"])], str(name), each, all_masks=all_masks)
        return {each["file_name"]: pictures[str(each["id"])] for each in content["images"]}


def _add(marks: Marks, name: str, annotation: dict[str, Any], *, all_masks: bool) -> None:
    x, y, width, height = map(number, annotation["bbox"])
    more = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
    box = bounds((x, x + width), (y, y + height))
    # CVAT, which says of each thing whether it is occluded, calls every mask a crowd.
    one_thing = all_masks or (_has_mask(annotation) and "occluded" in more)
    crowd = is_true(annotation.get("iscrowd")) and not one_thing
    if crowd or is_true(more.get("is_crowd")) or is_true(annotation.get("ignore")):
        marks.crowds.append(box)
    elif not annotation.get("segmentation"):  # an outline's box is turned already
        marks.add(name, turned(box, more.get("rotation")))
    elif marks.upright and marks.size:  # Label Studio stretches outlines to the size that it states
        across, down = marks.size
        marks.add(name, (box[0] / across, box[1] / down, box[2] / across, box[3] / down), relative=True)
    else:
        marks.add(name, box)


def _has_mask(annotation: dict[str, Any]) -> bool:
    return isinstance(annotation.get("segmentation"), dict)


def _starts_as_coco(file: Path) -> bool:
    with parsing(file, "COCO"), file.open("rb") as stream:
        start = stream.read(1 << 16).replace(b"\0", b"")
        if not start.strip() and re.search("instances|annotations", file.name):
            raise ValueError("it is empty")
    return bool(re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start))
