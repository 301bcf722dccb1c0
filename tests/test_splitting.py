import itertools
import logging

import cv2
import numpy as np
import pytest

from mote_edge import read_image
from mote_edge.runtime.data.duplicates import near_duplicates, signature
from mote_edge.runtime.data.folders import find_classes
from mote_edge.train.data import duplicates as neighbours
from mote_edge.train.data.checking import check_photos
from mote_edge.train.data.held_out import MOST_HELD_OUT, hold_out, warn_of_photos_in_two_classes
from tests.miniatures import write_photo
from tests.scenes import scene, shared, shot_again, shown, write_clip


@pytest.fixture
def write(tmp_path):
    """Write photos that are like no other."""
    seeds = itertools.count()

    def photos(name, number, stem="photo"):
        return [write_photo(tmp_path / name / f"{stem}-{n}.jpg", scene(next(seeds))) for n in range(number)]

    return photos


def checked(folder):
    return check_photos(find_classes(folder), folder)


def origins(photos):
    return [photo.origin for photo in photos]


def sizes(classes):
    return {name: len(paths) for name, paths in classes.items()}


def test_a_fifth_of_each_class_is_held_out_as_the_seed_says(tmp_path, write):
    classes = {"a": write("a", 50), "b": write("b", 5), "c": write("c", 4), "d": write("d", 1)}
    photos = checked(tmp_path)
    split = hold_out(photos, 1)
    assert sizes(split.held_out) == {"a": 10, "b": 1}
    for name, paths in classes.items():
        assert sorted(origins(split.training[name] + split.held_out.get(name, []))) == sorted(paths)
    assert hold_out(photos, 1) == split != hold_out(photos, 2)


def test_a_huge_class_holds_out_no_more_than_is_needed(tmp_path, write):
    write("a", 5 * MOST_HELD_OUT + 20)
    assert sizes(hold_out(checked(tmp_path), 1).held_out) == {"a": MOST_HELD_OUT}


@pytest.mark.parametrize(("views", "shots"), [(1, 1), (45, 1), (1, 60), (10, 8)])
def test_few_views_are_too_few_to_tell_however_often_they_were_shot(tmp_path, views, shots):
    for view, shot in itertools.product(range(views), range(shots)):
        write_photo(tmp_path / "a" / f"{view}-{shot}.jpg", shot_again(scene(view), shot))
    photos = checked(tmp_path)
    split = hold_out(photos, 1)
    assert (split.training, split.held_out) == (photos, {})


def test_near_duplicates_stay_on_one_side(tmp_path):
    for view, shot in itertools.product(range(55), range(3)):
        write_photo(tmp_path / "a" / f"shot{shot}" / f"{view}.jpg", shot_again(scene(view), shot))
    split = hold_out(checked(tmp_path), 1)
    held, trained = ({path.name for path in origins(side["a"])} for side in (split.held_out, split.training))
    assert (len(held), held & trained) == (11, set())


def test_a_take_stays_on_one_side(tmp_path, write):
    short = write_clip(tmp_path / "clips" / "short.mp4", map(scene, range(100, 112)))
    write_clip(tmp_path / "clips" / "long.mp4", map(scene, range(200, 220)))
    write_clip(tmp_path / "one clip" / "only.mp4", map(scene, range(300, 320)))
    first_run = write("runs", 8, "capture-20260101-190000")
    write("runs", 9, "capture-20260101-191500")
    photos = checked(tmp_path)
    held = hold_out(photos, 1).held_out
    assert {name: origins(paths) for name, paths in held.items()} == {
        "clips": [short] * 12,
        "runs": first_run,
    }


def test_takes_that_all_start_on_the_empty_scene_are_still_measured(tmp_path):
    for take, (name, frames) in enumerate(itertools.product("ab", (6, 9)), 1):
        seeds = [0, *range(100 * take, 100 * take + frames)]
        write_clip(tmp_path / name / f"{frames}.mp4", map(scene, seeds))
    split = hold_out(checked(tmp_path), 1)
    assert (sizes(split.training), sizes(split.held_out)) == ({"a": 10, "b": 10}, {"a": 6, "b": 6})
    assert shown((read_image(photo.path) for photo in split.held_out["a"]), range(200)) == list(
        range(100, 106)
    )


def test_a_live_photo_is_one_take(tmp_path, write):
    (still,) = write("a", 1)
    write_clip(still.with_suffix(".MOV"), [scene(7), scene(8)])
    photos = checked(tmp_path)
    assert (len(photos["a"]), len({photo.take for photo in photos["a"]})) == (3, 1)


def test_one_photo_in_two_classes_is_named_and_never_held_out(tmp_path, write, caplog):
    original, _ = write("a", 30)[3], write("b", 30)
    copy = write_photo(tmp_path / "b" / "copy.png", cv2.resize(read_image(original), (320, 240)))
    write_photo(tmp_path / "a" / "twice in its own class.png", scene(5))
    photos = checked(tmp_path)
    with caplog.at_level(logging.WARNING):
        warn_of_photos_in_two_classes(photos)
    (message,) = caplog.messages
    assert f"two classes: {original} and {copy}." in message
    for seed in range(20):
        split = hold_out(photos, seed)
        assert (original in origins(split.held_out["a"]), copy in origins(split.held_out["b"])) == (
            False,
            False,
        )


def test_a_copied_folder_gives_a_few_lines(tmp_path, caplog):
    for name, view in itertools.product("ab", range(20)):
        write_photo(tmp_path / name / f"{view}.jpg", scene(view))
    warn_of_photos_in_two_classes(checked(tmp_path))
    assert caplog.messages[5:] == ["and 15 more pairs like these"]


def test_look_alike_products_are_not_one_photo(caplog):
    folder = shared("grocery/train")
    milks = {name: paths for name, paths in find_classes(folder).items() if "Fat-Milk" in name}
    warn_of_photos_in_two_classes(check_photos(milks, folder))
    assert (len(milks), caplog.messages) == (4, [])


def test_thousands_are_grouped_without_comparing_all_pairs(monkeypatch):
    compared = []

    def counting(first, second):
        compared.append(len(first))
        return near_duplicates(first, second)

    monkeypatch.setattr(neighbours, "near_duplicates", counting)
    views = [signature(scene(seed)) for seed in range(2000)]
    again = [signature(shot_again(scene(seed), seed)) for seed in range(100)]
    groups = neighbours.group_near_duplicates(np.stack(views + again + views[:1] * 1000))
    assert groups.tolist() == [*range(2000), *range(100), *[0] * 1000]
    assert sum(compared) < 20 * len(groups)
