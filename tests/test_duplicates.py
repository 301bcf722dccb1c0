import cv2
import numpy as np
import pytest

from mote_edge import read_image
from mote_edge.runtime.data.duplicates import near_duplicates, signature
from mote_edge.runtime.data.sharpness import BLURRED, sharpness
from tests.scenes import blurred, scene, shared, shot_again


def signatures(pictures):
    return np.stack([signature(picture) for picture in pictures])


def test_a_view_shot_again_is_like_itself_and_no_other():
    scenes = [scene(seed) for seed in range(20)]
    again = [cv2.resize(shot_again(each, seed), (320, 240)) for seed, each in enumerate(scenes)]
    assert (near_duplicates(signatures(scenes)[:, None], signatures(again)) == np.eye(20)).all()


def test_real_photos_of_one_product_are_apart():
    photos = [read_image(path) for path in sorted(shared("grocery/train/Arla-Sour-Milk").iterdir())]
    again = [shot_again(photo, seed) for seed, photo in enumerate(photos)]
    assert (near_duplicates(signatures(photos)[:, None], signatures(again)) == np.eye(len(photos))).all()
    assert min(map(sharpness, photos)) > BLURRED > max(sharpness(blurred(photo)) for photo in photos)


def test_a_small_item_before_a_fixed_camera_makes_a_new_picture():
    belt = np.full((360, 640, 3), 70, np.uint8)
    red, green = (cv2.circle(belt.copy(), (300, 200), 30, each, -1) for each in [(0, 0, 200), (0, 200, 0)])
    stack = signatures([belt, red, green])
    assert (near_duplicates(stack[:, None], stack) == np.eye(3)).all()


def test_nothing_is_like_an_empty_stack():
    assert not near_duplicates(signature(scene(0)), signatures([scene(0)])[:0]).any()


@pytest.mark.parametrize("height", [120, 1080])
@pytest.mark.parametrize("contrast", [1, 0.5])
def test_sharpness_sees_blur_at_any_size_and_contrast(height, contrast):
    sharp = (scene(1, height, height * 4 // 3) * contrast).astype(np.uint8)
    smeared = cv2.blur(sharp, (1, height // 6))
    assert sharpness(sharp) > BLURRED > max(sharpness(blurred(sharp)), sharpness(smeared))


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (300, 2), (300, 400)])
def test_a_blank_picture_of_any_shape_is_sharp_and_like_itself(shape):
    blank = np.full((*shape, 3), 90, np.uint8)
    assert sharpness(blank) == 1
    assert near_duplicates(signature(blank), signature(blank))
