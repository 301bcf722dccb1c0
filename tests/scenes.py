"""Pictures with detail, which are told apart as real photos are, and what a camera does to them."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from mote_edge.runtime.data.duplicates import near_duplicates, signature

_SHARED = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    """Find outside data, or skip the test."""
    if not (_SHARED / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return _SHARED / name


def scene(seed, height=120, width=160):
    random = np.random.default_rng(seed)
    picture = np.full((height, width, 3), random.integers(256, size=3), np.uint8)
    for _ in range(30):
        centre = int(random.integers(width)), int(random.integers(height))
        radius = int(height * random.uniform(0.05, 0.25))
        cv2.circle(picture, centre, radius, random.integers(256, size=3).tolist(), -1)
    return picture


def shot_again(picture, seed=0):
    """Shake by 1%, expose 4% longer, add noise, and save as a poor JPEG."""
    random = np.random.default_rng(seed)
    height, width = picture.shape[:2]
    angle = random.uniform(0, 2 * np.pi)
    shift = np.array([[1, 0, 0.01 * width * np.cos(angle)], [0, 1, 0.01 * height * np.sin(angle)]])
    shaken = cv2.warpAffine(picture, shift, (width, height), borderMode=cv2.BORDER_REFLECT)
    noisy = (1.04 * shaken + random.normal(0, 6, picture.shape)).clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)


def blurred(picture):
    return cv2.GaussianBlur(picture, (0, 0), min(picture.shape[:2]) / 30)


def shown(pictures, seeds):
    """Tell which scene each picture shows."""
    scenes = np.stack([signature(scene(seed)) for seed in seeds])
    return [seeds[np.flatnonzero(near_duplicates(signature(each), scenes))[0]] for each in pictures]


def write_clip(path, pictures):
    pictures = list(pictures)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, pictures[0].shape[1::-1])
    for picture in pictures:
        writer.write(picture)
    writer.release()
    return path
