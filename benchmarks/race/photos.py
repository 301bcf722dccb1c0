"""Accuracy against mean latency on the same test photos: python -m benchmarks.race.photos DATA BUNDLE...

The plain backbone and the papers' loop are timed on their forward passes alone, and have no accuracy here.
"""

import json
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from benchmarks.race.entrant import Entrant
from benchmarks.race.fine_tuning import CNNS, SIZE, fine_tuned, normalised
from benchmarks.race.peers import LOOP, PLAIN, papers_loop, plain_graph, session, traced
from matplotlib.figure import Figure

from mote_edge import read_image
from mote_edge.bench.timing import percentiles
from mote_edge.bench.turns import in_turns
from mote_edge.machine import speed_facts
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.data.resizing import resize_and_crop
from mote_edge.runtime.device.pipeline import Pipeline, Setup
from mote_edge.runtime.system.wording import table

Label = Callable[[np.ndarray], tuple[str, str]]
"""From a decoded photo to its class, and the stage at which that was settled."""


def of_bundle(pipeline: Pipeline, picture: np.ndarray) -> tuple[str, str]:
    ((prediction, stage),) = pipeline.stages.answers([picture])
    return prediction.top[0].label, stage


def cnn(weights: str, scratch: Path, settings: Namespace) -> Label:
    classes = find_classes(settings.data / "train")
    file = settings.out / f"{weights}-{settings.data.name}-{settings.epochs}.pt"
    network, names = fine_tuned(weights, list(classes.values()), settings.epochs, file), list(classes)
    config, running = network.pretrained_cfg, session(traced(network, scratch / "cnn.onnx"), settings.threads)

    def label(picture: np.ndarray) -> tuple[str, str]:
        images = normalised(resize_and_crop(picture, SIZE, 0.875)[None], config["mean"], config["std"])
        return names[running.run(None, {"images": images})[0].argmax()], "full"

    return label


def on_photos(name: str, precision: str, backend: str, label: Label, pictures: list[np.ndarray]) -> Entrant:
    label(pictures[0])
    waiting = iter(pictures)
    return Entrant(name, precision, backend, lambda: label(next(waiting)))


def main(scratch: Path, settings: Namespace) -> None:
    settings.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(settings.threads)
    photos = [(name, path) for name, paths in find_classes(settings.data / "test").items() for path in paths]
    truths, pictures = [name for name, _ in photos], [read_image(path) for _, path in photos]
    labellers = []
    for folder in settings.bundles:
        pipeline = Pipeline(folder, Setup(threads=settings.threads))
        labellers.append(
            (folder.name, pipeline.runner.precision, pipeline.backend, partial(of_bundle, pipeline))
        )
    for network, weights in CNNS.items() if settings.epochs else ():
        name = f"{network}, fine-tuned for {settings.epochs} epochs"
        labellers.append((name, "fp32", "onnxruntime", cnn(weights, scratch, settings)))
    labelling = [on_photos(*each, pictures) for each in labellers]
    plain, images = session(plain_graph(scratch), settings.threads), np.ones((1, 3, SIZE, SIZE), np.float32)
    entrants = [
        *labelling,
        Entrant(PLAIN, "fp32", "onnxruntime", partial(plain.run, None, {"images": images})),
        Entrant(f"{LOOP}, ten tasks", "fp32", "pytorch", papers_loop(10, pictures[0])),
    ]
    turns = [len(photos)] * len(labelling) + [min(100, len(photos)), min(5, len(photos))]
    in_turns("timing", [each.take_turn for each in entrants], turns)
    for each in labelling:
        each.accuracy = float(
            np.mean([truth == said for truth, (said, _) in zip(truths, each.results, strict=True)])
        )
    title = f"{speed_facts()['cpu']}, {settings.threads} threads, {len(photos)} photos"
    print(text := f"{title}\n\n{summary(entrants)}")
    (settings.out / "photos.txt").write_text(text + "\n")
    (settings.out / "photos.json").write_text(
        json.dumps([each.record() for each in entrants], indent=1) + "\n"
    )
    save_plot(entrants, title, settings.out / "photos.png")


def summary(entrants: list[Entrant]) -> str:
    plain = next(each.mean for each in entrants if each.name == PLAIN)
    rows = [["", "accuracy", "mean ms", "p99 ms", "of the plain pass", "frames that end at"]]
    for each in entrants:
        stages = Counter(stage for _, stage in each.results) if each.accuracy is not None else {}
        rows.append(
            [
                f"{each.name}, {each.precision}",
                "" if each.accuracy is None else f"{each.accuracy:.1%}",
                f"{each.mean:.1f}",
                f"{percentiles(each.milliseconds)['p99']:.1f}",
                f"{each.mean / plain:.3f}",
                ", ".join(f"{stage} {times / len(each.results):.0%}" for stage, times in stages.items()),
            ]
        )
    return table(rows)


def save_plot(entrants: list[Entrant], title: str, path: Path) -> None:
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for place, each in enumerate(entrants):
        style = {"color": f"C{place}", "label": f"{each.name}, {each.precision}"}
        if each.accuracy is None:
            axes.axvline(each.mean, linestyle=":", **style)
        else:
            ends = each.mean, percentiles(each.milliseconds)["p99"]
            axes.plot(ends, [100 * each.accuracy] * 2, "o-", markevery=[0], **style)
    axes.set(xscale="log", xlabel="milliseconds a photo: the mean, and a line to p99", ylabel="accuracy, %")
    axes.set_title(title, fontsize=9)
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with train/ and test/")
    parser.add_argument("bundles", type=Path, nargs="*", help="trained on that data")
    parser.add_argument("--epochs", type=int, default=10, help="of the CNNs; 0 leaves them out")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("mote-bench"))
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args())
