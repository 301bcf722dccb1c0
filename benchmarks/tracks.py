"""Tracking and counting, on videos composed from a scene set's things, and on a video of bottles.

python benchmarks/tracks.py belt SCENES/food [--items 200]
python benchmarks/tracks.py speed SCENES/food [--items 200] [--rate 25]
python benchmarks/tracks.py fast SCENES/food [--items 40] [--lengths 74 120] [--paces 0.5 1 1.5] [--alike]
python benchmarks/tracks.py swaps SCENES/food [--items 100]
python benchmarks/tracks.py hands SCENES/food [--items 20]
python benchmarks/tracks.py cut SCENES/food [--items 10]
python benchmarks/tracks.py bottles bottle-detection.mp4

The classes are taught from teach/, and the things are cut from test/ or, with --validate, from teach/.
Each line gives the medians of --draws videos, and then every draw's figures.
--keep FOLDER reuses the graphs, the classes and the videos of an earlier run.
--no-cnn finds as a bundle without the CNN does.
"""

import argparse
import functools
import hashlib
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from finding import RUNS, learned, passes_of, plain_timer, read, taught, things_of

from mote_edge.runtime.data.box_folders import Scene
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.passes import Passes
from mote_edge.runtime.heads.find.pasting import paste
from mote_edge.runtime.stream.counting import Counting
from mote_edge.runtime.stream.loop import Stream, StreamSettings, Unchanging
from mote_edge.runtime.stream.output import Output
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.stream.tracking.items import Item, Line

BOTTLES = [(58, 103, 125, 314), (284, 103, 348, 314), (510, 103, 578, 318)]
"""In the first frame. These and the counts are model-labelled, from every 15th frame."""
BOTTLE_STAYS, BOTTLE_CROSSINGS = 7, 8
"""Three stand there at first, and four times one is taken away and one is put back."""
WIDTH, HEIGHT, STEP = 640, 480, 30
"""Of the belt, and how far it moves in a tenth of a second."""
MIDDLE = Line(0.5, 0, 0.5, 1)
Frames = Iterator[tuple[float, np.ndarray]]


def remembering(run: Callable | None) -> Callable | None:
    """Keep a pass's last outputs, as two followers see each frame."""
    recall = functools.lru_cache(8)(lambda data, shape: run(np.frombuffer(data, np.uint8).reshape(shape)))
    return run and (lambda pixels: recall(pixels.tobytes(), pixels.shape))


class Studio:
    """The taught classes, and the things from which videos are composed."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        dense, dense_size, close, close_size, cnn = vars(passes_of(options)).values()
        self._passes = Passes(
            remembering(dense), dense_size, remembering(close), close_size, remembering(cnn)
        )
        self._teaching = argparse.Namespace(
            **vars(options) | {"validate": False, "guess": False, "turned": False, "tiles": 1, "seed": 0}
        )

    @functools.cached_property
    def scenes(self) -> list[Scene]:
        return read(self.options.data / ("teach" if self.options.validate else "test"))

    @functools.cached_property
    def _classes(self) -> list[ObjectClass]:
        return self.taught(read(self.options.data / "teach"))

    def taught(self, scenes: list[Scene]) -> list[ObjectClass]:
        return taught(self._teaching, self._passes, scenes)

    def finder(self, classes: list[ObjectClass] | None = None, belt: np.ndarray | None = None) -> Finder:
        """Give a finder of the set's classes, which has been shown the empty `belt` if there is one."""
        classes = classes or self._classes
        if belt is not None:
            name = f"belt-{hashlib.sha1(belt.tobytes()).hexdigest()[:8]}"
            empty = [Scene(each, np.zeros((0, 4)), []) for each in empty_views(belt)]
            arrays = learned(self._teaching, self._passes, name, empty)
            classes = [*classes, ObjectClass(-1, "belt", None, arrays)]
        return Finder(classes, self._passes)

    def things(self, random: np.random.Generator) -> list[tuple[np.ndarray, str]]:
        """Give the things of 60 scenes, cut out, with their names."""
        chosen = [each for index in random.permutation(len(self.scenes))[:60] for each in self._cut(index)]
        return [(cutout.pixels, name) for cutout, name in chosen if cutout.traced]

    def _cut(self, index: int) -> list[tuple]:
        file = self.options.keep / f"{self.options.data.name}-{self.options.validate}-{index}.cutouts"
        if not file.exists():
            file.write_bytes(pickle.dumps(things_of([self.scenes[index]])))
        return pickle.loads(file.read_bytes())


def rubber(random: np.random.Generator) -> np.ndarray:
    grain = cv2.GaussianBlur(random.normal(95, 25, (HEIGHT, WIDTH, 1)), (0, 0), 1.5)[..., None]
    return (grain * (1, 1.05, 0.95)).astype(np.uint8)


def empty_views(belt: np.ndarray) -> list[np.ndarray]:
    return [np.roll(belt, 100 * turn, axis=1) for turn in range(6)]


def noisy(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.add(picture, random.integers(6, size=picture.shape, dtype=np.uint8))


def scaled(pixels: np.ndarray, least: int, most: int) -> np.ndarray:
    scale = np.clip(1, least / max(pixels.shape), most / max(pixels.shape))
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def belt_at(ground: np.ndarray, placed: list[tuple], travelled: int) -> np.ndarray:
    picture = np.roll(ground, travelled, axis=1)
    for pixels, x, y, _ in placed:
        if -200 < x + travelled < WIDTH:
            paste(picture, pixels, x + travelled, y)
    return picture


def lanes(pick: Callable, number: int, gaps: list[int], random: np.random.Generator) -> list[tuple]:
    """Lay things in two lanes to the left of the frame. Gives each one's pixels, x, y and name."""
    ends, placed = [0, 0], []
    for index in range(number):
        (pixels, name), lane = pick(), index % 2
        ends[lane] += pixels.shape[1] + int(random.choice(gaps))
        y = 130 + 220 * lane - len(pixels) // 2 + random.integers(-20, 21)
        placed.append((pixels, -ends[lane], y, name))
    return placed


def count(finder: Finder, frames: Frames, line: Line = MIDDLE) -> tuple[list[Item], list[Item]]:
    """Give the items that count on leaving, and those that count at a line."""
    followers, items = (Follower(finder), Follower(finder, line=line)), ([], [])
    for seconds, frame in frames:
        for follower, counted in zip(followers, items, strict=True):
            counted += follower.see(frame, seconds)[1]
    return items[0] + followers[0].finish(), items[1] + followers[1].finish()


def tally(left: list[Item], crossed: list[Item], placed: list[tuple], direction: str) -> dict:
    true = Counter(name for *_, name in placed)
    return {
        "things": len(placed),
        "left": len(left),
        "crossed": sum(item.direction == direction for item in crossed),
        "crossed_backwards": sum(item.direction != direction for item in crossed),
        "left_in_their_class": (Counter(item.label for item in left) & true).total(),
        "crossed_in_their_class": (Counter(item.label for item in crossed) & true).total(),
    }


def belt_video(studio: Studio, random: np.random.Generator) -> tuple[Frames, np.ndarray, list[tuple]]:
    """Things that may touch, at --rate frames a second, with a stop of 5 s and two drop-outs of 1 s."""
    things = [(scaled(pixels, 80, 150), name) for pixels, name in studio.things(random)]
    number, rate = studio.options.items or 200, studio.options.rate
    placed = lanes(lambda: things[random.integers(len(things))], number, [0, 0, 10, 30, 90], random)
    step = 10 * STEP // rate
    ground, total = rubber(random), (WIDTH - min(x for _, x, *_ in placed)) // step + rate
    frames = (
        (frame / rate, noisy(belt_at(ground, placed, at * step), random))
        for frame, at in enumerate([*range(total // 2), *[total // 2] * 5 * rate, *range(total // 2, total)])
        if not any(0 <= at - start < rate for start in (total // 4, total * 3 // 4))
    )
    return frames, ground, placed


def belt(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    frames, ground, placed = belt_video(studio, random)
    finder, frames = studio.finder(belt=ground), (each for each in frames if not RUNS.update(frames=1))
    RUNS.clear()
    figures = tally(*count(finder, frames), placed, "right")
    yield "belt", figures | {f"{name}_a_frame": RUNS[name] / RUNS["frames"] for name in ("dense", "close")}


class Stopwatch(Output):
    """Times a stream from frame to frame, and a plain pass after every tenth."""

    name = "stopwatch"

    def __init__(self, plain: Callable[[], float]) -> None:
        self._plain, self._since = plain, None
        self.frames, self.plain, self.items = [], [], 0

    def write(self, labelled: object) -> None:
        self.frames += [time.perf_counter() - self._since] if self._since else []
        self.plain += [] if len(self.frames) % 10 else [self._plain()]
        self._since = time.perf_counter()

    def announce(self, happened: dict) -> None:
        self.items += happened["event"] == "item"


def speed(studio: Studio, _: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """The whole frame of `stream --find`, decoding included, on a file of the first belt.

    The file has no gaps in time, so the belt jumps where the camera dropped out.
    """
    options, (frames, ground, placed) = studio.options, belt_video(studio, np.random.default_rng(0))
    name = f"{options.data.name}-{options.validate}-{len(placed)}"
    video, bundle = options.keep / f"{name}-{options.rate}.mp4", options.keep / f"{name}-bundle"
    if not video.exists():
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), options.rate, (WIDTH, HEIGHT))
        for _, frame in frames:
            writer.write(frame)
        writer.release()
    if not bundle.exists():
        empty = options.keep / "empty" / "belt"
        empty.mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(empty_views(ground)):
            cv2.imwrite(str(empty / f"{number}.png"), picture)
        for given in ([options.data / "teach"], [empty.parent, "--find", "--background", "belt"]):
            subprocess.run(
                [sys.executable, "-m", "mote_edge", "teach", *given, "--bundle", bundle], check=True
            )
    watch, setup = Stopwatch(plain_timer(options)), Setup(threads=options.threads, find=True)
    with closing(Pipeline(bundle, setup)) as pipeline, closing(Feeds([SourceSettings(str(video))])) as feeds:
        Stream(feeds, Unchanging(pipeline), [watch], StreamSettings(counting=Counting())).run()
    ours, plain = 1000 * statistics.mean(watch.frames), 1000 * statistics.median(watch.plain)
    figures = {"mean_ms": ours, "slowest_ms": 1000 * max(watch.frames), "plain_ms": plain}
    yield "speed", figures | {"plain_passes": ours / plain, "things": len(placed), "left": watch.items}


def fast(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """Things of one length, at five frames a second. Each step is 85 to 100% of the pace, either way.

    With --alike they are copies of one thing, evenly spaced.
    """
    options, ground, seed = studio.options, rubber(random), random.integers(1 << 30)
    things = [
        (np.rot90(each, len(each) > each.shape[1]).copy(), name) for each, name in studio.things(random)
    ]
    finder = studio.finder(belt=ground)

    def run(length: int, pace: float) -> dict:
        random = np.random.default_rng([seed, length, round(100 * pace)])
        kinds = [
            (scaled(things[at][0], length, length), things[at][1]) for at in random.permutation(len(things))
        ]
        kinds, gaps = (kinds[:1], [length // 2]) if options.alike else (kinds, [0, 0, 10, 30, 90])
        placed = lanes(lambda: kinds[random.integers(len(kinds))], options.items or 40, gaps, random)
        places, way = [0], random.choice([1, -1])
        while places[-1] + min(x for _, x, *_ in placed) < WIDTH:
            places.append(places[-1] + round(pace * length * random.uniform(0.85, 1)))
        frames = (
            (frame / 5, noisy(belt_at(ground, placed, at)[:, ::way].copy(), random))
            for frame, at in enumerate(places)
        )
        return tally(*count(finder, frames), placed, "right" if way > 0 else "left")

    for length in options.lengths:
        for pace in options.paces:
            yield f"{length} px, {pace:g} lengths a frame", run(length, pace)


def swaps(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """Things lie in one place for 1.5 to 4 s each, at five frames a second, with 0 to 2 s between them.

    One that follows at once is of another class. A thing's name `alone` is what a photo of it gets.
    """
    things, ground = studio.things(random), rubber(random)
    finder, empty = studio.finder(belt=ground), [noisy(ground, random) for _ in range(2)]
    video, names, alone = empty * 3, [None], []
    while len(alone) < (studio.options.items or 100):
        (pixels, name), gap = things[random.integers(len(things))], random.choice([0, 2, 5, 10])
        if gap or name != names[-1]:
            pixels, picture = scaled(pixels, 100, 180), ground.copy()
            corner = (
                np.subtract((WIDTH, HEIGHT), pixels.shape[1::-1]) // 2 + random.integers(-10, 11, 2)
            ).tolist()
            paste(picture, pixels, *corner)
            shots = [noisy(picture, random) for _ in range(2)]
            video += (empty * 5)[:gap] + (shots * 10)[: random.integers(8, 21)]
            boxes, strengths, _ = finder.locate(shots[0])
            views = finder.describe(shots[0], boxes[:1])
            names.append(name)
            alone.append(finder.name(boxes[0], strengths[0], views).label if views else None)
    left, _ = count(finder, ((index / 5, frame) for index, frame in enumerate(video)))
    said = [item.label for item in sorted(left, key=lambda item: item.id)]
    figures = {"things": len(alone), "left": len(left), "under_their_name": in_order(said, names[1:])}
    yield "swaps", figures | {"named_rightly_alone": sum(map(str.__eq__, names[1:], map(str, alone)))}


def hands(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """Each thing lies alone while a drawn arm covers half and then all, the light dims, and it is turned."""
    things, ground = studio.things(random), rubber(random)
    video, number = [], studio.options.items or 20
    for index in random.integers(len(things), size=number):
        pixels, plain, turned = scaled(things[index][0], 100, 180), ground.copy(), ground.copy()
        x, y = (np.subtract((WIDTH, HEIGHT), pixels.shape[1::-1]) // 2).tolist()
        paste(plain, pixels, x, y), paste(turned, pixels[::-1, ::-1].copy(), x + 5, y - 5)
        skin = (random.uniform(0.5, 1.1) * np.array([150, 175, 220])).tolist()
        half, whole = (
            cv2.line(plain.copy(), (WIDTH // 2 + reach, HEIGHT // 2), (WIDTH, HEIGHT // 2), skin, width)
            for reach, width in ((60, 120), (-10, 240))
        )
        for picture in (plain, half, whole, plain, (0.6 * plain).astype(np.uint8), turned, ground):
            video += [noisy(picture, random)] * 6
    left, _ = count(studio.finder(belt=ground), ((index / 5, frame) for index, frame in enumerate(video)))
    known = sum(item.label is not None for item in left)
    yield "hands", {"things": number, "left": known, "unknown_left": len(left) - known}


def in_order(said: list, true: list) -> int:
    """Give the length of the longest sequence that both lists hold."""
    best = [0] * (len(true) + 1)
    for name in said:
        before = list(best)
        for at, other in enumerate(true, 1):
            best[at] = max(best[at - 1], before[at], before[at - 1] + (name == other))
    return best[-1]


def cut(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """Photos of plates for 2 s each, then 6 s of an empty belt that runs, and that was never taught."""
    ground, finder, figures = rubber(random), studio.finder(), Counter()
    empty = [noisy(np.roll(ground, WIDTH // 10 * step, axis=1), random) for step in range(10)]
    for index in random.permutation(len(studio.scenes))[: studio.options.items or 10]:
        plate = cv2.resize(studio.scenes[index].picture, (WIDTH, HEIGHT))
        frames = [(at / 5, frame) for at, frame in enumerate([plate] * 10 + empty * 3)]
        follower = Follower(finder)
        boxes = [len(follower.see(frame, seconds)[0]) for seconds, frame in frames]
        left, crossed = count(finder, iter(frames))
        figures.update(boxes_on_the_plates=boxes[9], left=len(left), crossed=len(crossed))
        figures.update(boxes_on_the_belt=sum(boxes[10:]))
    yield "cut", dict(figures)


def bottles(studio: Studio, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """Teach from the first frame alone, and follow every third. There is nothing to draw."""

    def frames() -> Frames:
        video, index = cv2.VideoCapture(str(studio.options.data)), 0
        while (frame := video.read()[1]) is not None:
            if index % 3 == 0:
                yield index / video.get(cv2.CAP_PROP_FPS), frame
            index += 1

    first = Scene(next(frames())[1], np.array(BOTTLES, float), ["bottle"] * 3)
    found = count(studio.finder(studio.taught([first])), frames(), Line(0, 0.35, 1, 0.35))
    left, crossed = (Counter(item.label for item in items) for items in found)
    figures = {"stays": BOTTLE_STAYS, "left": left["bottle"], "unknown_left": left[None]}
    yield (
        "bottles",
        figures
        | {"crossings": BOTTLE_CROSSINGS, "crossed": crossed["bottle"], "unknown_crossed": crossed[None]},
    )


def main() -> None:
    jobs = {job.__name__: job for job in (belt, speed, fast, swaps, hands, cut, bottles)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=("fp32", "int8"), default="int8")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--lengths", type=int, nargs="+", default=[74, 120])
    parser.add_argument("--paces", type=float, nargs="+", default=[0.5, 1, 1.5])
    for flag in ("--validate", "--alike", "--no-cnn"):
        parser.add_argument(flag, action="store_true")
    for flag, default in (("--items", None), ("--threads", 2), ("--draws", 5), ("--rate", 10)):
        parser.add_argument(flag, type=int, default=default)
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        studio = Studio(options)
        for draw in range(1 if options.job == "bottles" else options.draws):
            for video, figures in jobs[options.job](studio, np.random.default_rng(draw)):
                results.setdefault(video, []).append(figures)
    for video, draws in results.items():
        every = {name: [each[name] for each in draws] for name in draws[0]}
        medians = {name: statistics.median(values) for name, values in every.items()}
        print(json.dumps({"video": video, **medians, "draws": every}))


if __name__ == "__main__":
    main()
