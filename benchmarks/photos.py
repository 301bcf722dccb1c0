"""What reading photos costs in training: memory against a folder's size, and time on 12 megapixels.

    python benchmarks/photos.py CLASS_FOLDERS

The folder is read as it is, and as ten linked copies, each in a process of its own. No backbone runs.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import cv2
import torch

from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.images import as_jpeg, read_image
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.train.compute import Compute
from mote_edge.train.data.augmentation import Augmentation
from mote_edge.train.data.checking import check_photos
from mote_edge.train.data.held_out import hold_out, warn_of_photos_in_two_classes
from mote_edge.train.data.loading import Loader, View

PREPROCESSING = Preprocessing(224, 0.875, (0.5,) * 3, (0.5,) * 3)
LOADER = Loader(PREPROCESSING, Compute(torch.device("cpu")))


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def epoch(paths: list[Path], seed: int) -> float:
    """Give the milliseconds that an augmented view takes."""
    start = time.perf_counter()
    views = [View(path, seed + index, Augmentation(0.4)) for index, path in enumerate(paths)]
    for _ in LOADER.batches(views):
        pass
    return 1000 * (time.perf_counter() - start) / len(views)


def read(folder: Path) -> None:
    peaks = {"at the start": peak_mb()}
    found = find_classes(folder)
    peaks["listed"] = peak_mb()
    photos = check_photos(found, folder)
    peaks["checked"] = peak_mb()
    paths = [photo.path for each in photos.values() for photo in each]
    epoch(paths[::4], 0)
    peaks["a quarter viewed"] = peak_mb()
    start = time.perf_counter()
    warn_of_photos_in_two_classes(photos)
    hold_out(photos, 0)
    peaks[f"split (in {time.perf_counter() - start:.1f} s)"] = peak_mb()
    stages = ", ".join(f"{stage} {peak:.0f}" for stage, peak in peaks.items())
    print(f"{len(paths):,} photos, peak MB: {stages}", flush=True)


def main(source: Path, scratch: Path) -> None:
    classes = find_classes(source.resolve())
    for copies in (1, 10):
        for name, paths in classes.items():
            for copy in range(copies):
                folder = scratch / f"x{copies}" / name / str(copy)
                folder.mkdir(parents=True)
                for index, path in enumerate(paths):
                    (folder / f"{index}{path.suffix}").symlink_to(path)
        reader = multiprocessing.get_context("spawn").Process(target=read, args=(scratch / f"x{copies}",))
        reader.start()
        reader.join()
    large = [scratch / f"{index}.jpg" for index in range(min(8, len(classes)))]
    for path, photos in zip(large, classes.values(), strict=False):
        path.write_bytes(as_jpeg(cv2.resize(read_image(photos[0]), (4000, 3000))))
    print("12 megapixels, ms a view in each epoch:", *(f"{epoch(large, seed):.1f}" for seed in range(3)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
