"""Inspection's figures: python -m benchmarks.inspection PARTS JOB...

PARTS has a folder in MVTec's layout for each product, which is taught from its train/good alone.

accuracy  each product alone, from all its good photos; then with three defects taught; then all in one device
few       the AUROC from four photos
teaching  the time and the space that twenty photos take
speed     a part's time beside the plain backbone's, with one product and with --products
"""

import hashlib
import tempfile
import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.lessons import learned, print_medians

from mote_edge import Classifier, read_image
from mote_edge.bench.turns import in_turns
from mote_edge.evaluation.measuring import auroc
from mote_edge.evaluation.parts import GOOD, Checked, check_folder, summarise_parts
from mote_edge.runtime.classes.examples import LABEL
from mote_edge.runtime.data.folders import find_classes, find_photos
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.sharing import install_taught, taught_file
from mote_edge.runtime.heads.inspect.surface import Surface
from mote_edge.runtime.package.taught_file import PackedLesson, TaughtFile
from mote_edge.runtime.system.wording import table

Sets = Mapping[str, Path]
TITLES = ["auroc", "caught", "false alarms", "located"]


def good_photos(folder: Path) -> list[Path]:
    return find_photos(folder / "train" / GOOD)


def spread_test_photos(folder: Path, number: int) -> list[np.ndarray]:
    """Give as many good parts as bad ones."""
    kinds = find_classes(folder / "test")
    good, bad = kinds.pop(GOOD), [path for paths in kinds.values() for path in paths]
    return [read_image(e[at * len(e) // (number // 2)]) for at in range(number // 2) for e in (good, bad)]


@contextmanager
def device(products: Mapping[str, Sequence[Path]], settings: Namespace) -> Iterator[Classifier]:
    with learned({}, settings) as classifier:
        for name, photos in products.items():
            classifier.teach(name, photos, inspect=True)
        yield classifier


def figures(checked: Sequence[Checked]) -> list[float]:
    result = summarise_parts(checked)
    return [result.auroc, result.caught, result.false_alarms, result.located]


def print_with_mean(title: str, rows: Mapping[str, Sequence[float]]) -> None:
    rows = {**rows, "mean": np.mean(list(rows.values()), axis=0)}
    print(
        table([[title, *TITLES], *([name, *(f"{e:.1%}" for e in row)] for name, row in rows.items())]), "\n"
    )


def odd_half(checked: Sequence[Checked]) -> list[Checked]:
    """Give every second good photo and every second bad one. The others helped to choose the method."""
    return [each for good in (True, False) for each in [e for e in checked if (e.kind == GOOD) == good][1::2]]


def with_defects(classifier: Classifier, name: str, checked: Sequence[Checked], seed: int) -> list[float]:
    """Teach three defects, and give the shares of the others and of the good parts that are then rejected."""
    bad = [each for each in checked if each.kind != GOOD]
    bad = [bad[at] for at in np.random.default_rng(seed).permutation(len(bad))]
    classifier.teach(name, [each.file for each in bad[:3]], defect=True)
    now = classifier.inspect(bad[3].file, product=name)
    assert now.score == bad[3].inspection.score, "defects move only the threshold, so the scores are reused"
    classifier.undo()
    return [
        np.mean(
            [e.inspection.reason not in (None, "defect") or e.inspection.score > now.threshold for e in each]
        )
        for each in (bad[3:], [each for each in checked if each.kind == GOOD])
    ]


def accuracy(sets: Sets, settings: Namespace) -> None:
    alone, taught = {}, {}
    with device({}, settings) as mixed:
        for name, folder in sets.items():
            with device({name: good_photos(folder)}, settings) as classifier:
                alone[name] = check_folder(classifier._pipeline, folder, None)
                classifier.export_taught(file := Path(settings.scratch, f"{name}.taught"))
                taught[name] = [with_defects(classifier, name, alone[name], e) for e in range(settings.draws)]
            mixed.install(file)
        together = {name: check_folder(mixed._pipeline, folder, None) for name, folder in sets.items()}
    print_with_mean("alone", {name: figures(each) for name, each in alone.items()})
    print_with_mean("the odd half", {name: figures(odd_half(each)) for name, each in alone.items()})
    print("with three defects taught")
    print_medians(TITLES[1:3], taught | {"mean": np.mean(list(taught.values()), axis=0)})
    print_with_mean("\ntogether", {name: figures(each) for name, each in together.items()})
    pairs = [(a.inspection, b.inspection) for e in sets for a, b in zip(alone[e], together[e], strict=True)]
    for field in ("product", "score", "threshold", "passed", "label"):
        changed = sum(getattr(one, field) != getattr(other, field) for one, other in pairs)
        print(f"parts with another `{field}` than alone: {changed} of {len(pairs)}")


def remembering(run: Callable) -> Callable:
    """Keep the CNN's last output, as each draw's product asks about the same photo."""
    last = {}

    def remembered(pixels: np.ndarray) -> dict:
        if (key := hashlib.sha1(pixels).digest()) not in last:
            last.clear()
            last[key] = run(pixels)
        return last[key]

    return remembered


def few(sets: Sets, settings: Namespace) -> None:
    results = {}
    for name, folder in sets.items():
        photos = np.random.default_rng(0).permutation(good_photos(folder)).tolist()
        draws = {f"draw {at}": photos[4 * at : 4 * at + 4] for at in range(settings.draws)}
        with device(draws, settings) as classifier:
            inspector, scores = classifier._pipeline.inspector(), {True: [], False: []}
            inspector._surface = Surface(remembering(inspector._surface.run))
            answer = classifier.classify(photos[0])
            for kind, paths in find_classes(folder / "test").items():
                for picture in map(read_image, paths):
                    scores[kind == GOOD].append([inspector.check(picture, answer, e).score for e in draws])
        results[name] = [
            [auroc(*e)] for e in zip(*(np.transpose(scores[e]) for e in (False, True)), strict=True)
        ]
    print_medians(["auroc from four photos"], results | {"mean": np.mean(list(results.values()), axis=0)})


def teaching(sets: Sets, settings: Namespace) -> None:
    def once(name: str, photos: Sequence[Path]) -> list[float]:
        with device({"another": good_photos(sets[name])[-2:]}, settings) as classifier:
            before, start = stored(classifier._pipeline), time.perf_counter()
            classifier.teach(name, photos, inspect=True)
            classifier.inspect(photos[0])
            seconds = time.perf_counter() - start
            classifier.export_taught(file := Path(settings.scratch, "one.taught"), name)
            return [seconds, (stored(classifier._pipeline) - before) / 1e6, file.stat().st_size / 1e6]

    results = {e: [once(e, good_photos(sets[e])[:20]) for _ in range(min(3, settings.draws))] for e in sets}
    print_medians(["seconds to the first verdict", "MB on the device", "MB in a taught file"], results)


def stored(pipeline: Pipeline) -> int:
    value = pipeline.store.database.value
    return (value("PRAGMA page_count") - value("PRAGMA freelist_count")) * value("PRAGMA page_size")


def crowd(pipeline: Pipeline, products: int) -> None:
    """Add products: copies of the real ones, whose features for labelling are shifted to make them differ."""
    file, further = taught_file(pipeline), []
    names = sorted({each.name for each in file.lessons})
    for number in range(len(names), products):
        for lesson in (each for each in file.lessons if each.name == names[number % len(names)]):
            summaries = dict(lesson.summaries)
            if LABEL in summaries:
                summaries[LABEL] = {
                    key: np.roll(each, number, -1) if each.dtype.kind == "f" and each.ndim > 1 else each
                    for key, each in summaries[LABEL].items()
                }
            key, name = f"{lesson.key}{number}", f"product {number}"
            further.append(PackedLesson(key, name, number, False, lesson.photos, summaries))
    install_taught(pipeline, {Path(): TaughtFile(file.backbone, file.spaces, further)})


def speed(sets: Sets, settings: Namespace) -> None:
    from benchmarks.race.peers import SIZE, plain_graph, session

    plain = session(plain_graph(Path(settings.scratch)), settings.threads)
    plain_pass = partial(plain.run, None, {"images": np.ones((1, 3, SIZE, SIZE), np.float32)})
    clock, rows = time.process_time if settings.threads == 1 else time.perf_counter, {}

    def timed(job: Callable, inputs: Sequence) -> Callable[[], float]:
        job(inputs[0])
        waiting = iter(inputs)

        def take_turn() -> float:
            given, start = next(waiting), clock()
            job(given)
            return 1000 * (clock() - start)

        return take_turn

    with ExitStack() as stack:
        mixed, alone = stack.enter_context(device({}, settings)), {}
        for name, folder in sets.items():
            alone[name] = stack.enter_context(device({name: good_photos(folder)}, settings))
            alone[name].export_taught(file := Path(settings.scratch, f"{name}.taught"))
            mixed.install(file)
        crowd(mixed._pipeline, settings.products)
        for name, folder in sets.items():
            parts = spread_test_photos(folder, settings.parts)
            jobs = [
                timed(each, parts) for each in (lambda _: plain_pass(), alone[name].inspect, mixed.inspect)
            ]
            base, *ours = in_turns(name, jobs, [len(parts)] * len(jobs))
            means = [np.mean(each[kind::2]) for each in ours for kind in (0, 1)]
            rows[name] = [np.mean(base), np.mean(ours[0]), *(means / np.mean(base))]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    shares = [f"{kind}, of {number}" for number in (1, settings.products) for kind in ("good", "bad")]
    print("means; the last four are shares of the plain pass")
    lines = ([name, *(f"{e:.2f}" for e in row)] for name, row in rows.items())
    print(table([["", "plain ms", "part ms", *shares], *lines]))


if __name__ == "__main__":
    JOBS = {each.__name__: each for each in (accuracy, few, teaching, speed)}
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="PARTS")
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--parts", type=int, default=24, help="of each product, to time")
    parser.add_argument("--products", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2, help="with 1, speed goes by the processor's time")
    parser.add_argument("--preset")
    parser.set_defaults(train=False, backbone=None)
    arguments = parser.parse_args()
    found = {each.name: each for each in sorted(arguments.folder.iterdir()) if (each / "test").is_dir()}
    with tempfile.TemporaryDirectory() as arguments.scratch:
        for job in arguments.jobs:
            JOBS[job](found, arguments)
