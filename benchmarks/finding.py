"""Finding, on scene sets with teach/ and test/.

python benchmarks/finding.py scenes SCENES/food [--validate] [--guess] [--untaught 3] [--tiles 2]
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
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from mote_edge.export.graph import Graph
from mote_edge.export.object_graphs import CloseGraph, DenseGraph
from mote_edge.export.transformer import INPUT
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.runtime.data.box_folders import Scene, boxed_photos, read_scenes
from mote_edge.runtime.data.boxes import overlaps
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.passes import CLOSE_SIDE, DENSE_SIDE, Passes
from mote_edge.runtime.heads.find.pasting import compose, cut_out
from mote_edge.runtime.heads.find.scoring import mark, score
from mote_edge.runtime.heads.find.statistics import object_statistics
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.system.arrays import join_arrays, pack_arrays, read_arrays
from mote_edge.runtime.system.blas import ONE_BLAS_THREAD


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
    figures = score(
        [mark(found, scene.boxes, scene.names) for found, scene in zip(answers, test, strict=True)]
    )
    f1 = {name: round(each.f1, 2) for name, each in figures.classes.items()}
    return {**figures.overall._asdict(), "found": sum(map(len, answers)), **states, "f1_by_class": f1}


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
    jobs = {job.__name__: job for job in (scenes, speed)}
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
        ("--threads", 2),
    ):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        dense, close = (runner(options, name, options.precision) for name in ("dense", "close"))
        print(json.dumps(jobs[options.job](options, Passes(dense, 14 * DENSE_SIDE, close, 14 * CLOSE_SIDE))))


if __name__ == "__main__":
    main()
