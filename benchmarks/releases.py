"""Do the models and bundles of earlier releases keep their answers?

    python -m benchmarks.releases DATASET 5facf27 ../checkout "cf0872b --recipe token-experts"

Each release, a commit or a checkout with any flags for `train add`, learns part of DATASET/train in three
tasks, exports a bundle, and labels the test photos of those classes and of some untaught ones. This checkout
then labels them with that bundle, and with its own export of that model. "Unknown" counts as a label.
What the releases made is kept in --out, so that a second run takes only this checkout's time.
"""

import argparse
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
TASKS = 3
UNTAUGHT_CLASSES = 8

Labels = dict[str, str | None]
"""By the photo's path."""


def run(checkout: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "mote_edge", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve() / "src")}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def checkout_of(release: str, out: Path) -> Path:
    if Path(release).is_dir():
        return Path(release)
    archive = subprocess.run(["git", "archive", release], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(out / "checkout", filter="tar")
    return out / "checkout"


def cut(dataset: Path, classes: int, photos: int, out: Path) -> None:
    """Copy a folder of training photos for each task, and the test photos."""
    names = np.random.default_rng(0).permutation(sorted(each.name for each in (dataset / "test").iterdir()))
    for task, part in enumerate(np.array_split(names[:classes], TASKS)):
        for name in part:
            (folder := out / f"task-{task}" / name).mkdir(parents=True)
            for path in sorted((dataset / "train" / name).iterdir())[:photos]:
                shutil.copy(path, folder)
    for name in names[: classes + UNTAUGHT_CLASSES]:
        shutil.copytree(dataset / "test" / name, out / "test" / name)


def labels(checkout: Path, bundle: Path, photos: Path) -> Labels:
    lines = run(checkout, "classify", *sorted(photos.iterdir()), "--bundle", bundle, "--json").splitlines()
    return {record["file"]: record["label"] for record in map(json.loads, lines)}


def made_by(release: str, size: int, data: Path, out: Path) -> Labels:
    """Leave a release's model and bundle in `out`, and give its answers."""
    if not (out / "labels.json").exists():
        shutil.rmtree(out, ignore_errors=True)
        name, *flags = shlex.split(release)
        checkout, model = checkout_of(name, out), ("--model", out / "model")
        for task in range(TASKS):
            run(checkout, "train", "add", data / f"task-{task}", *model, "--size", size, *flags)
        run(checkout, "export", "build", *model, "--bundle", out / "bundle")
        (out / "labels.json").write_text(json.dumps(labels(checkout, out / "bundle", data / "test")))
    return json.loads((out / "labels.json").read_text())


def compare(title: str, before: Labels, after: Labels, taught: set[str]) -> None:
    own = [photo for photo in before if Path(photo).parent.name in taught]
    untaught = [photo for photo in before if photo not in own]

    def same(photos: list[str]) -> str:
        return f"{np.mean([before[photo] == after[photo] for photo in photos]):.1%} of {len(photos)}"

    def right(answers: Labels) -> str:
        return f"{np.mean([answers[photo] == Path(photo).parent.name for photo in own]):.1%}"

    print(
        f"{title}: the same label for {same(own)} test photos, and for {same(untaught)} of untaught "
        f"classes; right before {right(before)}, now {right(after)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("releases", nargs="+")
    parser.add_argument("--classes", type=int, default=27)
    parser.add_argument("--photos", type=int, default=20, help="of each class, to train on")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--out", type=Path, default=Path("mote-releases"))
    settings = parser.parse_args()
    root = settings.out.resolve() / f"{settings.dataset.name}-{settings.classes}-{settings.photos}"
    if not (data := root / "data").exists():
        cut(settings.dataset, settings.classes, settings.photos, data)
    taught = {folder.name for folder in data.glob("task-*/*")}
    for release in settings.releases:
        name, *flags = shlex.split(release)
        out = root / "_".join([Path(name).name, str(settings.size), *flags])
        before = made_by(release, settings.size, data, out)
        compare(f"{release}, its bundle", before, labels(ROOT, out / "bundle", data / "test"), taught)
        run(ROOT, "export", "build", "--model", out / "model", "--bundle", out / "again")
        compare(f"{release}, its model", before, labels(ROOT, out / "again", data / "test"), taught)


if __name__ == "__main__":
    main()
