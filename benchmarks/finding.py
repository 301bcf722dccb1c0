"""Finding and counting, on scene sets with teach/ and test/, on composed belts, and on a video of bottles.

python benchmarks/finding.py scenes SCENES/food [--validate] [--guess] [--untaught 3] [--tiles 2]
python benchmarks/finding.py belt SCENES/food [--items 200]
python benchmarks/finding.py bottles bottle-detection.mp4
python benchmarks/finding.py speed SCENES/chess

--validate tests on scenes pasted from the last 30% of teach/, having taught from the rest.
--guess withholds the boxes. A class that is in every picture (food's coin) is not taught or scored.
--untaught N leaves every Nth class out. --keep FOLDER reuses the graphs and classes of an earlier run.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from mote_edge.export.graph import Graph
from mote_edge.export.object_graphs import CloseGraph, DenseGraph
from mote_edge.export.transformer import INPUT
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.runtime.data.box_folders import Scene, boxed_photos, read_scenes
from mote_edge.runtime.data.boxes import overlaps
from mote_edge.runtime.heads.find.finder import WEAKEST, Finder, ObjectClass
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE, DENSE_SIDE, Passes
from mote_edge.runtime.heads.find.pasting import compose, cut_out, paste
from mote_edge.runtime.heads.find.scoring import mark, score
from mote_edge.runtime.heads.find.statistics import object_statistics
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.stream.tracking.items import Line
from mote_edge.runtime.system.arrays import join_arrays, pack_arrays, read_arrays
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD

BOTTLES = [(58, 103, 125, 314), (284, 103, 348, 314), (510, 103, 578, 318)]
"""In the first frame. These and the count are model-labelled, from every 15th frame."""
BOTTLE_STAYS = 7
"""Three stand there at first, and four times one is taken away and one is put back."""
WIDTH, HEIGHT, STEP = 640, 480, 30
"""Of the belt, and how far it moves in a tenth of a second."""
Frames = Iterator[tuple[float, np.ndarray]]


def runner(options: argparse.Namespace, name: str, precision: str) -> Callable:
    folder = options.keep / precision
    if not (folder / "close").exists():
        folder.mkdir(parents=True, exist_ok=True)
        backbone = Backbone(*find_backbone("dinov2-small"), 224)
        plain = Graph(backbone, precision)
        dense = DenseGraph(backbone.plain(DENSE_SIDE), precision, plain.weights)
        close = CloseGraph(backbone.plain(CLOSE_SIDE), precision, plain.weights)
        (folder / "weights").write_bytes(plain.backbone_weights)
        for file, graph in (("plain", plain), ("dense", dense), ("close", close)):
            (folder / file).write_bytes(graph.finish("weights").SerializeToString())
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(folder / name, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda pixels: join_arrays(
        [dict(zip(names, session.run(names, {INPUT: each[None]}), strict=True)) for each in pixels]
    )


def read(folder: Path) -> list[Scene]:
    return [scene for _, scene in read_scenes(boxed_photos(folder))]


def learned(options: argparse.Namespace, passes: Passes, name: str, scenes: list[Scene]) -> dict:
    kind = f"{options.data.name}{'-validate' * options.validate}{'-guess' * options.guess}-{options.tiles}"
    file = options.keep / options.precision / f"{kind}-{name}.npz"
    if not file.exists():
        pictures = [scene.teaching(name) for scene in scenes]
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


def scenes(options: argparse.Namespace, passes: Passes) -> dict:
    teach = read(options.data / "teach")
    teach, test = held_out(teach) if options.validate else (teach, read(options.data / "test"))
    classes = taught(options, passes, guessed(teach, passes) if options.guess else teach)
    if options.guess:
        test = [only(scene, {each.name for each in classes}) for scene in test]
    left_out = {each.name for each in classes[:: options.untaught]} if options.untaught else set()
    finder = Finder([each for each in classes if each.name not in left_out], passes, options.tiles)
    answers, states = [finder.find(scene.picture) for scene in test], Counter()
    for found, scene in zip(answers, test, strict=True):
        for name, fits in zip(scene.names, overlaps(scene.boxes, found.boxes), strict=True):
            thing = found[fits.argmax()] if fits.max(initial=0) >= 0.5 else None
            state = (
                "missed"
                if not thing
                else "right"
                if thing.label == name
                else "wrong"
                if thing.label
                else "unknown"
            )
            states[f"{'untaught' if name in left_out else 'taught'} {state}"] += 1
    figures = score([mark(found, *scene[1:]) for found, scene in zip(answers, test, strict=True)])
    f1 = {name: round(each.f1, 2) for name, each in figures.classes.items()}
    return {**figures.overall._asdict(), "found": sum(map(len, answers)), **states, "f1_by_class": f1}


def counts(finder: Finder, frames: Frames, line: Line) -> dict:
    """Count with a line and without, from the same passes."""
    followers, items = (
        {"left": Follower(finder), "crossed": Follower(finder, line=line)},
        {"left": [], "crossed": []},
    )
    locate = finder.locate
    for seconds, frame in frames:
        located = locate(frame, WEAKEST)
        finder.locate = lambda *_, located=located: located
        for way, follower in followers.items():
            items[way] += follower.see(frame, seconds)[1]
    return {
        way: Counter(item.label for item in items[way] + each.finish()) for way, each in followers.items()
    }


def belt(options: argparse.Namespace, passes: Passes) -> dict:
    """Two lanes of things with gaps down to none, a stop of five seconds, and two drop-outs of one."""
    random = np.random.default_rng(options.seed)
    pool = read(options.data / ("teach" if options.validate else "test"))
    things = [
        each for each in things_of([pool[i] for i in random.permutation(len(pool))[:60]]) if each[0].traced
    ]
    ends, placed = [0, 0], []
    for index in range(options.items):
        (cutout, name), lane = things[random.integers(len(things))], index % 2
        scale = np.clip(1, 80 / max(cutout.pixels.shape), 150 / max(cutout.pixels.shape))
        pixels = cv2.resize(cutout.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        ends[lane] += pixels.shape[1] + int(random.choice([0, 0, 10, 30, 90]))
        placed.append(
            (pixels, -ends[lane], 130 + 220 * lane - len(pixels) // 2 + random.integers(-20, 21), name)
        )
    rubber = cv2.GaussianBlur(random.normal(95, 25, (HEIGHT, WIDTH, 1)), (0, 0), 1.5)[..., None]
    rubber = (rubber * (1, 1.05, 0.95)).astype(np.uint8)

    def frames() -> Frames:
        total = (max(ends) + WIDTH) // STEP + 10
        for frame, at in enumerate([*range(total // 2), *[total // 2] * 50, *range(total // 2, total)]):
            if not any(0 <= at - start < 10 for start in (total // 4, total * 3 // 4)):
                picture = np.roll(rubber, at * STEP, axis=1)
                for pixels, x, y, _ in placed:
                    if -200 < x + at * STEP < WIDTH:
                        paste(picture, pixels, x + at * STEP, y)
                yield frame / 10, cv2.add(picture, random.integers(6, size=picture.shape, dtype=np.uint8))

    empty = [Scene(np.roll(rubber, 100 * turn, axis=1), np.zeros((0, 4)), []) for turn in range(6)]
    classes = taught(options, passes, read(options.data / "teach"))
    classes.append(ObjectClass(-1, "belt", None, learned(options, passes, "empty belt", empty)))
    true = Counter(name for *_, name in placed)
    found = counts(Finder(classes, passes), frames(), Line(0.5, 0, 0.5, 1))
    return {
        way: {"items": each.total(), "in_their_class": (each & true).total()} for way, each in found.items()
    }


def bottles(options: argparse.Namespace, passes: Passes) -> dict:
    """Teach from the first frame alone, and follow every third."""

    def frames() -> Frames:
        video, index = cv2.VideoCapture(str(options.data)), 0
        while (frame := video.read()[1]) is not None:
            if index % 3 == 0:
                yield index / video.get(cv2.CAP_PROP_FPS), frame
            index += 1

    first = Scene(next(frames())[1], np.array(BOTTLES, float), ["bottle"] * 3)
    found = counts(Finder(taught(options, passes, [first]), passes), frames(), Line(0, 0.35, 1, 0.35))
    return {"true": {"left": BOTTLE_STAYS, "crossed": 8}, **found}


def speed(options: argparse.Namespace, passes: Passes) -> dict:
    """Time the learning of one class, and a frame with ten or more tracks beside a plain fp32 pass."""
    teach, plain = read(options.data / "teach"), runner(options, "plain", "fp32")
    name, group = max(by_class(teach).items(), key=lambda each: len(each[1]))
    classes, start = taught(options, passes, teach), time.perf_counter()
    object_statistics([scene.teaching(name) for scene in group], passes)
    follower = Follower(Finder(classes, passes))
    result, times = {"seconds_to_add_a_class": time.perf_counter() - start}, []
    frame = min((s for s in read(options.data / "test") if len(s.names) >= 10), key=lambda s: len(s.names))
    for index in range(60):
        start = time.perf_counter()
        with ONE_BLAS_THREAD:
            objects, _ = follower.see(frame.picture, index / 10)
        middle = time.perf_counter()
        plain(np.zeros((1, 224, 224, 3), np.uint8))
        times.append((middle - start, time.perf_counter() - middle))
    ours, theirs = np.median(times[20:], axis=0)
    return result | {"tracks": len(objects), "frames_a_second": 1 / ours, "plain_passes": ours / theirs}


def main() -> None:
    jobs = {job.__name__: job for job in (scenes, belt, bottles, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=("fp32", "int8"), default="int8")
    parser.add_argument("--keep", type=Path)
    for flag in ("--validate", "--guess"):
        parser.add_argument(flag, action="store_true")
    for flag, default in (
        ("--untaught", 0),
        ("--tiles", 1),
        ("--items", 200),
        ("--threads", 2),
        ("--seed", 0),
    ):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        dense, close = (runner(options, name, options.precision) for name in ("dense", "close"))
        print(json.dumps(jobs[options.job](options, Passes(dense, 14 * DENSE_SIDE, close, 14 * CLOSE_SIDE))))


if __name__ == "__main__":
    main()
