"""A till that learns from its cashiers, through the HTTP API.

python -m benchmarks.feedback DATASET [learn] [thief] [delay] [endurance] [--draws 0 1 2] [--keep DIR]

Nine classes in ten are taught from five photos of DATASET/train, and its other photos are the sales. The test
photos are those of DATASET/test that are no near-duplicate of any of them.

Except for `delay`, the server's encoder remembers what it gave for each picture, which changes no answer.
`--keep` holds that memory between runs.
"""

import argparse
import hashlib
import json
import pickle
import random
import shutil
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from benchmarks.client import Client

from mote_edge import Classifier, cli, read_image
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.data.duplicates import near_duplicates, signature
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.feedback import sales_in
from mote_edge.runtime.device.teacher import teach
from mote_edge.runtime.encoder.encoder import Encoder
from mote_edge.runtime.heads.label.confidence import THRESHOLD
from mote_edge.runtime.system.hardware import processor, usable_cores

Sale = tuple[Path, str]
"""A photo, and the key that is pressed for it."""
Shown = tuple[dict, str]
"""An answer, and the true class."""
PLAIN_RUN = Encoder._run
JOBS = ("learn", "thief", "delay", "endurance")


def remember_passes(file: Path) -> None:
    """Have every encoder of this process look in a file before it runs a pass."""
    memory, lock = sqlite3.connect(file, 600, isolation_level=None, check_same_thread=False), threading.Lock()
    memory.executescript(
        "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS passes (key BLOB UNIQUE, outputs)"
    )

    def remembering(encoder, runner, pixels, *experts):
        key = hashlib.sha1(pixels.tobytes() + b"".join(each.tobytes() for each in experts)).digest()
        with lock:
            if row := memory.execute("SELECT outputs FROM passes WHERE key = ?", (key,)).fetchone():
                return pickle.loads(row[0])
        outputs = PLAIN_RUN(encoder, runner, pixels, *experts)
        with lock:
            memory.execute("INSERT OR IGNORE INTO passes VALUES (?, ?)", (key, pickle.dumps(outputs)))
        return outputs

    Encoder._run = remembering


class Shop:
    """One draw of the taught classes, their photos and the sales."""

    def __init__(self, options: argparse.Namespace, draw: int) -> None:
        self.options, self.random = options, random.Random(draw)
        self.photos = {name: list(paths) for name, paths in find_classes(options.dataset / "train").items()}
        self.names = sorted(self.photos)
        self.taught = sorted(self.random.sample(self.names, round(0.9 * len(self.names))))
        lessons = {name: self.random.sample(self.photos[name], 5) for name in self.taught}
        self.photos = {
            e: [path for path in paths if path not in lessons.get(e, ())] for e, paths in self.photos.items()
        }
        self.stock = [(path, name) for name in self.names for path in self.photos[name]]
        self.random.shuffle(self.stock)
        self.learned: Path | None = None
        """The device after 800 sales with wrong keys."""
        self.device = options.keep / f"taught-{draw}"
        if not self.device.exists():
            with Device(
                shutil.copytree(options.keep / "blank", partial := options.scratch / f"{draw}")
            ) as device:
                teach(
                    device,
                    {name: [Photo(read_image(e), str(e)) for e in paths] for name, paths in lessons.items()},
                )
            shutil.move(partial, self.device)

    def sales(self, number: int, wrong: float, start: int = 0) -> list[Sale]:
        sales = []
        for place in range(start, start + number):
            (path, name), cashier = (
                self.stock[place % len(self.stock)],
                random.Random(f"{self.device.name} {place}"),
            )
            others = [each for each in self.names if each != name]
            sales.append((path, cashier.choice(others) if cashier.random() < wrong else name))
        return sales

    @contextmanager
    def serving(self, *flags: str, device: Path | None = None, remembering: bool = True) -> Iterator["Till"]:
        """Serve a copy of the device, in a process of its own."""
        folder = Path(tempfile.mkdtemp(dir=self.options.scratch))
        bundle = shutil.copytree(device or self.device, folder / "bundle")
        program = (
            ("-m", "benchmarks.feedback", self.options.keep / "passes.sqlite")
            if remembering
            else ("-m", "mote_edge")
        )
        with Till(
            [*program, "serve", "--teach", "--bundle", bundle, "--state", folder / "state", *flags]
        ) as till:
            till.bundle, till.at_once = bundle, self.options.at_once
            yield till


class Till(Client):
    bundle: Path
    at_once: int

    def show(self, photo: Path) -> dict:
        return self.ask("/classify", photo.read_bytes())

    def sell(self, sales: Sequence[Sale], at_once: int = 0) -> list[dict]:
        """Give the answers. After every few sales, it waits until they are learned from."""
        answers = []
        for place, (photo, key) in enumerate(sales, 1):
            answers.append(self.show(photo))
            self.ask("/feedback", {"id": answers[-1]["id"], "label": key})
            if place % (at_once or self.at_once) == 0 or place == len(sales):
                self.settle(1 if at_once else 0.05)
        return answers

    def settle(self, pause: float = 0.05) -> None:
        while self.metric("mote_feedback_queued"):
            time.sleep(pause)

    def show_all(self, photos: Sequence[Sale]) -> list[Shown]:
        return [(self.show(photo), name) for photo, name in photos]


def test_photos(dataset: Path) -> list[Sale]:
    train, test = (
        [(path, name) for name, paths in find_classes(dataset / e).items() for path in paths]
        for e in ("train", "test")
    )
    seen = np.stack([signature(read_image(path)) for path, _ in train])
    distinct = [each for each in test if not near_duplicates(signature(read_image(each[0])), seen).any()]
    print(
        f"{len(distinct)} test photos; {len(test) - len(distinct)} near-duplicates are left out", flush=True
    )
    return distinct


def learn(shop: Shop, tests: Sequence[Sale]) -> dict[str, float]:
    """--for-precision changes neither what is learned nor the best class, so one run gives both figures."""
    figures, truth = {}, dict(shop.stock)
    with shop.serving() as till:
        figures["before"] = accuracy(till.show_all(tests))
    for wrong in (0, 0.1):
        sales = shop.sales(800, wrong)
        with shop.serving("--for-precision", "99%") as till:
            answers = till.sell(sales)
            time.sleep(3)  # for the threshold
            summary = till.ask("/history/summary")
            later = {
                "test photos": till.show_all(tests),
                "next sales": till.show_all(shop.sales(400, 0, 800)),
            }
        shown = [(each, truth[photo]) for each, (photo, _) in zip(answers, sales, strict=True)]
        told = summary["accuracy"]["first"]
        found = {
            "after": accuracy(later["test photos"]),
            **_learned(till.bundle, shown),
            "sales right at first": 100 * statistics.mean(e["top"][0]["label"] == true for e, true in shown),
            **{f"  reported {name}": 100 * told[name] for name in ("share", "low", "high")},
            "threshold for 99%": summary["precision"]["threshold"],
            "  supported": summary["precision"]["state"] == "supported",
        }
        for name, each in later.items():
            given = [answer["label"] == true for answer, true in each if answer["label"]]
            found[f"  {name} answered"] = 100 * len(given) / len(each)
            found[f"  {name} right"] = 100 * statistics.mean(given or [float("nan")])
        figures |= {f"{wrong:.0%} wrong keys: {name}": value for name, value in found.items()}
    shop.learned = till.bundle
    return figures


def accuracy(shown: Sequence[Shown]) -> float:
    """An answer that is unknown at the default threshold is wrong."""
    right = (each["top"][0]["label"] == true and each["confidence"] >= THRESHOLD for each, true in shown)
    return 100 * statistics.mean(right)


def _learned(bundle: Path, sales: Sequence[Shown]) -> dict[str, int]:
    truth = {each["id"]: true for each, true in sales}
    with Device(bundle) as device:
        classes = device.catalogue.classes
        wrong = [truth[json.loads(e.details)["sale"]] != its.name for its in classes for e in sales_in(its)]
    return {"classes": len(classes), "examples from sales": len(wrong), "  wrong ones": sum(wrong)}


def thief(shop: Shop, tests: Sequence[Sale]) -> dict[str, float]:
    """Ring some products up twenty times in a row: as any other, and as the one that each is most like."""
    changed: dict[str, list[int]] = {}
    for when, device in {"before the sales": shop.device, "after them": _after_sales(shop)}.items():
        with shop.serving(device=device) as till:
            for name in shop.random.sample(shop.taught, shop.options.products):
                own = [photo for photo, true in tests if true == name]
                before = list(map(till.show, own))
                rivals = Counter(
                    next(e["label"] for e in each["top"] if e["label"] != name) for each in before
                )
                other = shop.random.choice([each for each in shop.taught if each != name])
                for kind, key in {
                    "any key": other,
                    "a look-alike's": max(rivals, key=rivals.get, default=other),
                }.items():
                    till.sell([(photo, key) for photo in shop.random.choices(shop.photos[name], k=20)], 1)
                    differ = (
                        till.show(photo)["label"] != was["label"]
                        for photo, was in zip(own, before, strict=True)
                    )
                    changed.setdefault(f"{kind}, {when}", []).append(sum(differ))
                    till.ask("/teach/feedback/remove", {"since": till.started})
    return {
        f"products of {len(each)} with a changed answer: {kind}": np.count_nonzero(each)
        for kind, each in changed.items()
    }


def delay(shop: Shop, _: Sequence[Sale]) -> dict[str, float]:
    replies, uses = [], []
    with shop.serving(device=_after_sales(shop), remembering=False) as till:
        for photo, key in shop.sales(40, 0, 800):
            name, told = till.show(photo)["id"], len(till.events)
            start, wall = time.perf_counter(), time.time()
            till.ask("/feedback", {"id": name, "label": key})
            replies.append(1000 * (time.perf_counter() - start))
            time.sleep(2)
            till.settle()
            time.sleep(0.3)
            uses += [each["time"] - wall for each in till.events[told:] if each["event"] == "taught"]
    return {
        "a reply, ms": statistics.median(replies),
        "  the slowest": max(replies),
        "in use, s": statistics.median(uses),
        "  the slowest, s": max(uses),
    }


def endurance(shop: Shop, tests: Sequence[Sale]) -> dict[str, float]:
    """The photos come round again and again, so late sales teach less than new pictures would."""
    figures, devices, done = {}, {}, 0
    with shop.serving() as till:
        for sales in (1000, shop.options.sales):
            till.sell(shop.sales(sales - done, 0.1, done), 200 if done else 0)
            figures[f"after {sales:,} sales: MB"] = till.metric("process_resident_memory_bytes") / 1e6
            figures[f"after {sales:,} sales: examples"] = till.metric("mote_feedback_examples")
            devices[sales], done = shutil.copytree(till.bundle, till.bundle.with_name(str(sales))), sales
        figures["accuracy at the end"] = accuracy(till.show_all(tests))
    with ExitStack() as stack:
        stack.callback(setattr, Encoder, "_run", Encoder._run)
        Encoder._run = PLAIN_RUN
        classifiers = {sales: stack.enter_context(Classifier(folder)) for sales, folder in devices.items()}
        seconds = Counter[int]()
        for picture in (read_image(photo) for photo, _ in tests[::4]):
            for sales, classifier in classifiers.items():
                start = time.perf_counter()
                classifier.classify(picture)
                seconds[sales] += time.perf_counter() - start
    return figures | {
        f"after {e:,} sales: ms a frame": 1000 * total / len(tests[::4]) for e, total in seconds.items()
    }


def _after_sales(shop: Shop) -> Path:
    if shop.learned is None:
        with shop.serving() as till:
            till.sell(shop.sales(800, 0.1))
        shop.learned = till.bundle
    return shop.learned


def main(options: argparse.Namespace) -> None:
    options.keep = (options.keep or options.scratch).absolute()
    ensure_bundle(options.keep / "blank")
    remember_passes(options.keep / "passes.sqlite")
    print(f"{processor()}, {usable_cores()} cores")
    tests, shops = test_photos(options.dataset), [Shop(options, draw) for draw in options.draws]
    for job in options.jobs or JOBS:
        runs = []
        for shop in shops if job in ("learn", "thief") else shops[:1]:
            runs.append(globals()[job](shop, tests))
            print(f"{job}, one draw: {json.dumps(runs[-1], default=int)}", file=sys.stderr, flush=True)
        for name in runs[0]:
            values = [run[name] for run in runs]
            print(
                f"{name}: {statistics.median(values):.4g} ({', '.join(f'{e:.4g}' for e in values)})",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[2:3] == ["serve"]:
        remember_passes(Path(sys.argv[1]))
        sys.exit(cli.main(sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--draws", type=int, nargs="+", default=range(3), help="their seeds")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--at-once", type=int, default=20, help="sales between two waits for the learning")
    parser.add_argument("--products", type=int, default=4, help="for thief, in each draw")
    parser.add_argument("--sales", type=int, default=100_000, help="for endurance")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(namespace=argparse.Namespace(scratch=Path(scratch))))
