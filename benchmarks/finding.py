"""Finding, on scene sets with teach/ and test/.

python benchmarks/finding.py scenes SCENES/food [--validate] [--guess] [--turned] [--tiles 2] [--seed 1]
python benchmarks/finding.py untaught SCENES/food [--validate] [--guess] [--draws 6]
python benchmarks/finding.py speed SCENES/chess

`untaught` leaves a third of the classes out, and then teaches five pictures of each as None of mine.
--validate tests on scenes pasted from the last 30% of teach/, having taught from the rest.
--guess withholds the boxes, or in `untaught` those of None of mine. In `scenes`, a class that is in every
picture (food's coin) is then not taught or scored.
--turned turns every picture by an angle of its own, and teaches ten pictures of each class.
--no-cnn finds as a bundle without the CNN does. --cnn-alone never asks the dense pass.
--seed draws the order of the pictures, which a device takes from their hashes, and the angles.
--keep FOLDER reuses the graphs and classes of an earlier run.
"""

import argparse
import json
import statistics
import tempfile
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from mote_edge.export.graph import Graph
from mote_edge.export.object_graphs import BoxesGraph, CloseGraph, DenseGraph
from mote_edge.export.pass_graph import INPUT
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone, find_cnn
from mote_edge.runtime.data.box_folders import Scene, boxed_photos, read_scenes
from mote_edge.runtime.data.boxes import areas, inside, overlaps
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.found import Objects
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.naming import Feedback
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE, CNN_SIZE, DENSE_SIDE, Passes
from mote_edge.runtime.heads.find.pasting import compose, cut_out
from mote_edge.runtime.heads.find.scoring import mark, score
from mote_edge.runtime.heads.find.statistics import box_statistics, object_statistics, other_statistics
from mote_edge.runtime.heads.find.summaries import RECIPE, SAMPLES
from mote_edge.runtime.system.arrays import join_arrays, pack_arrays, read_arrays

RUNS = Counter()
"""How many pictures each pass has read."""


def runner(options: argparse.Namespace, name: str, precision: str) -> Callable:
    folder = options.keep / precision
    if not (folder / "boxes").exists():
        folder.mkdir(parents=True, exist_ok=True)
        spec, weights = find_backbone("dinov2-small")
        backbone = Backbone(spec, weights, 224, cnn_file=find_cnn(spec, weights))
        plain = Graph(backbone, precision)
        graphs = {
            "plain": plain,
            "dense": DenseGraph(backbone.plain(DENSE_SIDE), precision, plain.weights),
            "close": CloseGraph(backbone.plain(CLOSE_SIDE), precision, plain.weights),
            "boxes": BoxesGraph(backbone.for_cnn(CNN_SIZE), precision, plain.weights),
        }
        (folder / "weights").write_bytes(plain.backbone_weights)
        for file, graph in graphs.items():
            (folder / file).write_bytes(graph.finish("weights").SerializeToString())
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(folder / name, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(pixels: np.ndarray) -> dict:
        RUNS[name] += len(pixels)
        outputs = (session.run(names, {INPUT: each[None]}) for each in pixels)
        return join_arrays([dict(zip(names, each, strict=True)) for each in outputs])

    return run


def passes_of(options: argparse.Namespace) -> Passes:
    dense, close, boxes = (runner(options, name, options.precision) for name in ("dense", "close", "boxes"))
    return Passes(dense, 14 * DENSE_SIDE, close, 14 * CLOSE_SIDE, None if options.no_cnn else boxes)


def plain_timer(options: argparse.Namespace) -> Callable[[], float]:
    """Give what times one plain fp32 pass."""
    run = partial(runner(options, "plain", "fp32"), np.zeros((1, 224, 224, 3), np.uint8))
    run()
    return partial(timeit.timeit, run, number=1)


def read(folder: Path) -> list[Scene]:
    return [scene for _, scene in read_scenes(boxed_photos(folder))]


def learned(options: argparse.Namespace, passes: Passes, name: str, scenes: list[Scene]) -> dict:
    flags = (flag for flag in ("validate", "guess", "turned", "no_cnn") if getattr(options, flag))
    kind = "-".join(map(str, (options.data.name, *flags, options.tiles, options.seed, RECIPE)))
    file = options.keep / options.precision / f"{kind}-{name}.npz"
    if not file.exists():
        order = np.random.default_rng(options.seed).permutation(len(scenes))
        pictures = [scenes[index].teaching(name) for index in order[: 10 if options.turned else None]]
        file.write_bytes(pack_arrays(object_statistics(pictures, passes, options.tiles)))
    return read_arrays(file)


def taught(options: argparse.Namespace, passes: Passes, scenes: list[Scene]) -> list[ObjectClass]:
    return [
        ObjectClass(index, name, None, learned(options, passes, name, [s for s in scenes if name in s.names]))
        for index, name in enumerate(sorted({name for scene in scenes for name in scene.names}))
    ]


def by_class(scenes: list[Scene]) -> dict[str, list[Scene]]:
    """Group pictures by the rarest class in each."""
    counts, groups = Counter(name for scene in scenes for name in scene.names), {}
    for scene in scenes:
        groups.setdefault(min(scene.names, key=counts.get), []).append(scene)
    return groups


def things_of(scenes: list[Scene]) -> list[tuple]:
    return [
        (cut_out(s.picture, box), name) for s in scenes for box, name in zip(s.boxes, s.names, strict=True)
    ]


def held_out(scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    groups, random = by_class(scenes).values(), np.random.default_rng(0)
    rest = [scene for group in groups for scene in group[len(group) * 7 // 10 :]]
    things, composed = things_of(rest), []
    while len(composed) < 30:
        ground = rest[random.integers(len(rest))]
        picture, boxes, which = compose(ground.teaching(""), [cutout for cutout, _ in things], random)
        if len(boxes) == len(ground.boxes) + len(which):
            composed.append(Scene(picture, boxes, [*ground.names, *(things[index][1] for index in which)]))
    return [scene for group in groups for scene in group[: len(group) * 7 // 10]], rest + composed


def guessed(scenes: list[Scene], passes: Passes) -> list[Scene]:
    redone, fits = [], []
    for name, group in by_class(scenes).items():
        for scene, box in zip(group, guess_boxes([each.picture for each in group], passes), strict=True):
            fits.append(overlaps(box[None], scene.boxes)[0, scene.names.index(name)])
            redone.append(Scene(scene.picture, box[None], [name]))
    print(json.dumps({"guesses_that_overlap_by_half": np.mean(np.array(fits) >= 0.5)}))
    return redone


def only(scene: Scene, names: set[str]) -> Scene:
    kept = np.isin(scene.names, list(names))
    return Scene(scene.picture, scene.boxes[kept], [name for name in scene.names if name in names])


def turned(scene: Scene, random: np.random.Generator) -> Scene:
    """Turn a picture about its centre. A box bounds its thing's turned outline, if half of that is left."""
    size = scene.picture.shape[1::-1]
    warp, bounds = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), random.uniform(0, 360), 1), []
    for box in scene.boxes:
        pixels, traced = cut_out(scene.picture, box)
        ys, xs = np.nonzero(pixels[..., 3] > 127)
        if not traced:  # the ellipse in its box
            within = np.hypot(xs / pixels.shape[1] - 0.5, ys / pixels.shape[0] - 0.5) <= 0.5
            xs, ys = xs[within], ys[within]
        points = (np.stack([xs, ys], axis=1) + box[:2]) @ warp[:, :2].T + warp[:, 2]
        bounds.append([*points.min(axis=0), *points.max(axis=0) + 1])
    boxes = inside(np.array(bounds), *size)
    kept = areas(boxes) > areas(np.array(bounds)) / 2
    picture = cv2.warpAffine(scene.picture, warp, size, borderValue=cv2.mean(scene.picture))
    return Scene(picture, boxes[kept], [name for name, left in zip(scene.names, kept, strict=True) if left])


def split(options: argparse.Namespace) -> tuple[list[Scene], list[Scene]]:
    teach, random = read(options.data / "teach"), np.random.default_rng(options.seed)
    if options.validate:
        teach, test = held_out(teach)
    else:
        test = read(options.data / "test")
    if options.turned:
        teach, test = ([turned(scene, random) for scene in part] for part in (teach, test))
    return teach, test


def outcomes(found: Objects, scene: Scene) -> list[str]:
    """Say what became of each true box."""
    results = []
    for name, fits in zip(scene.names, overlaps(scene.boxes, found.boxes), strict=True):
        if fits.max(initial=0) < 0.5:
            results.append("missed")
        else:
            results.append({name: "right", None: "unknown"}.get(found[fits.argmax()].label, "wrong"))
    return results


def scenes(options: argparse.Namespace, passes: Passes) -> dict:
    teach, test = split(options)
    classes = taught(options, passes, guessed(teach, passes) if options.guess else teach)
    if options.guess:
        test = [only(scene, {each.name for each in classes}) for scene in test]
    finder = Finder(classes, passes, options.tiles)
    if options.cnn_alone:
        finder.locate = partial(finder.locate, doubt=lambda _: False)
    RUNS.clear()
    answers = [(finder.find(scene.picture), scene) for scene in test]
    figures = score([mark(found, scene.boxes, scene.names) for found, scene in answers])
    states = Counter(state for pair in answers for state in outcomes(*pair))
    f1 = {name: round(each.f1, 2) for name, each in figures.classes.items()}
    found = sum(len(found) for found, _ in answers)
    return {
        **figures.overall._asdict(),
        "found": found,
        **states,
        "dense_share": RUNS["dense"] / len(test),
        "f1_by_class": f1,
    }


def with_strangers(finder: Finder, test: list[Scene]) -> tuple[float, float]:
    """Give the share of the untaught things that are unknown, and F1 with those things left out."""
    names, states, marked = {each.name for each in finder.classes}, [], []
    for scene in test:
        found, own = finder.find(scene.picture), only(scene, names)
        strangers = only(scene, set(scene.names) - names)
        states += outcomes(found, strangers)
        apart = overlaps(found.boxes, strangers.boxes).max(axis=1, initial=0) < 0.5
        marked.append(mark(Objects(compress(found, apart)), own.boxes, own.names))
    return states.count("unknown") / len(states), score(marked).overall.f1


def untaught(options: argparse.Namespace, passes: Passes) -> dict:
    (teach, test), random, rows = split(options), np.random.default_rng(options.seed), []
    classes = taught(argparse.Namespace(**vars(options) | {"guess": False}), passes, teach)
    groups, thirds = by_class(teach), []
    while len(thirds) < options.draws:
        names = random.permutation(sorted(groups)).tolist()
        thirds += [names[start::3] for start in range(3)]
    for left_out in thirds[: options.draws]:
        shown = [
            (groups[name][index], name)
            for name in left_out
            for index in random.permutation(len(groups[name]))[:5]
        ]
        pictures = [
            Scene(scene.picture, guess_boxes([scene.picture], passes), [name]).teaching(name)
            if options.guess
            else scene.teaching(name)
            for scene, name in shown
        ]
        others = other_statistics(pictures, len(pictures), passes)[SAMPLES].astype(np.float32)
        boxes = [] if options.guess else [box_statistics(pictures, passes)]
        kept = [each for each in classes if each.name not in left_out]
        finders = (
            Finder(kept, passes, feedback=each) for each in (Feedback(), Feedback((), [others], boxes))
        )
        rows.append([figure for finder in finders for figure in with_strangers(finder, test)])
        print(json.dumps({"left_out": left_out, "figures": np.round(rows[-1], 3).tolist()}), flush=True)
    keys = ("unknown", "f1_of_the_rest", "unknown_after_none_of_mine", "f1_after_none_of_mine")
    return dict(zip(keys, np.median(rows, axis=0).tolist(), strict=True))


def speed(options: argparse.Namespace, passes: Passes) -> dict:
    """Time the learning of each of five classes, in turns with a plain fp32 pass. Gives medians."""
    plain, times = plain_timer(options), []
    for name, group in sorted(by_class(read(options.data / "teach")).items(), key=lambda e: -len(e[1]))[:5]:
        learn = partial(object_statistics, [scene.teaching(name) for scene in group], passes)
        times.append((timeit.timeit(learn, number=1), statistics.median(plain() for _ in range(5))))
    ours, theirs = np.median(times, axis=0)
    return {"seconds_to_add_a_class": ours, "plain_ms": 1000 * theirs, "plain_passes": ours / theirs}


def main() -> None:
    jobs = {job.__name__: job for job in (scenes, untaught, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=("fp32", "int8"), default="int8")
    parser.add_argument("--keep", type=Path)
    for flag in ("--validate", "--guess", "--turned", "--no-cnn", "--cnn-alone"):
        parser.add_argument(flag, action="store_true")
    for flag, default in (
        ("--draws", 6),
        ("--seed", 0),
        ("--tiles", 1),
        ("--threads", 2),
    ):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        print(json.dumps(jobs[options.job](options, passes_of(options))))


if __name__ == "__main__":
    main()
