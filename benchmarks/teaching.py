"""Teaching on the device: python -m benchmarks.teaching {accuracy,speed} DATASET [--photos N]

`accuracy` teaches DATASET/train in ten steps, and labels DATASET/test. `speed` times twenty photos of a new
class, and how soon a running classifier has a correction that another object made, at 10 and 1,000 classes.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
from benchmarks.synthetic import make_model

from mote_edge import Classifier, read_image
from mote_edge.evaluation.measuring import calibration_error
from mote_edge.export.writer import export_bundle
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.classes.database import FILE, TAUGHT_FOLDER
from mote_edge.runtime.data.folders import PhotoReader, find_classes
from mote_edge.runtime.data.teaching_photos import photos_in
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.device.teacher import teach

RUNS = 5


def accuracy(scratch: Path, settings: Namespace) -> None:
    train, test = (find_classes(settings.dataset / split) for split in ("train", "test"))
    random, names = np.random.default_rng(settings.seed), list(train)
    ensure_bundle(scratch, settings.preset)
    with closing(Pipeline(scratch, Setup("onnxruntime", settings.threads))) as pipeline:
        for step in np.array_split(random.permutation(names), 10):
            photos = {str(name): random.permutation(train[name])[: settings.photos] for name in step}
            print(
                teach(pipeline, {name: photos_in(paths, PhotoReader()) for name, paths in photos.items()}),
                flush=True,
            )
        found = [(name, pipeline.classify(read_image(path)).top[0]) for name in test for path in test[name]]
    right = np.array([best.label == name for name, best in found])
    error = calibration_error(np.array([best.confidence for _, best in found]), right)
    print(f"{right.mean():.2%} of {len(right)} test photos; calibration error {error:.3f}")


def speed(scratch: Path, settings: Namespace) -> None:
    classes = [paths for paths in find_classes(settings.dataset / "train").values() if len(paths) >= 20]
    for count in (10, 1000):
        bundle = export_bundle(
            make_model(scratch / f"model {count}", [count // 10] * 10), scratch / str(count), precision="auto"
        ).bundle
        whole, usable, corrected, gaps = [], [], [], []
        with Classifier(bundle.folder, backend="onnxruntime", watch=True) as running:
            for run in range(RUNS):
                command = [
                    sys.executable,
                    "-m",
                    "mote_edge",
                    "teach",
                    "--bundle",
                    bundle.folder,
                    "--backend",
                    "onnxruntime",
                ]
                start = time.time()
                subprocess.run(
                    [*command, "--class", f"new {run}", *classes[run][:20]], check=True, capture_output=True
                )
                whole.append(time.time() - start)
                usable.append(_committed(bundle.folder) - start)
            for run in range(RUNS):
                frame, name = classes[RUNS + run][0], f"class {run}"
                picture, frames = read_image(frame), [time.time()]
                with subprocess.Popen(
                    [*command, "--class", name, frame], stdout=subprocess.DEVNULL
                ) as teaching:
                    while running.classify(picture).label != name and not teaching.poll():
                        frames.append(time.time())
                    corrected.append(time.time() - _committed(bundle.folder))
                gaps.append(np.diff(frames).max())
        whole, usable, corrected, gaps = map(statistics.median, (whole, usable, corrected, gaps))
        print(
            f"{count} classes: 20 photos are usable after {usable:.1f} s, reported on after {whole:.1f} s; "
            f"a correction is in use {corrected:.2f} s after it is saved; longest frame {gaps:.2f} s"
        )


def _committed(bundle: Path) -> float:
    return (bundle / TAUGHT_FOLDER / FILE).stat().st_mtime


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=("accuracy", "speed"))
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--photos", type=int, help="of each class (default: all)")
    parser.add_argument("--preset")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"accuracy": accuracy, "speed": speed}[arguments.figure](Path(folder), arguments)
