"""Compare bundles of one model photo by photo: python benchmarks/accuracy.py IMAGES BUNDLE...

Gives each bundle's accuracy, with and without its experts' score, and how often it agrees with the first.
"""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from mote_edge import read_image
from mote_edge.runtime.classes.features import Features, join_features
from mote_edge.runtime.media.folders import find_classes
from mote_edge.runtime.serving.pipeline import Pipeline


def answers(folder: Path, photos: list[Path]) -> list[np.ndarray]:
    """Give the labels with the experts, and without."""
    with closing(Pipeline(folder)) as pipeline:
        features = join_features(
            [Features.of(pipeline.runner.run(pipeline.resize([read_image(path)]))) for path in photos]
        )
    bundle, names = pipeline.bundle, np.array([known.name for known, _ in pipeline.classes])
    rules = (bundle.rule, replace(bundle.rule, expert_weight=0))
    scorers = (rule.scorer(bundle.knowledge()) for rule in rules)
    return [names[score(features).scores.argmax(axis=1)] for score in scorers]


def main(images: Path, *bundles: Path) -> None:
    truth = {path: name for name, paths in find_classes(images).items() for path in paths}
    expected, first = np.array(list(truth.values())), None
    for folder in bundles:
        labels, frozen = answers(folder, list(truth))
        first = labels if first is None else first
        print(
            f"{folder}: accuracy {np.mean(labels == expected):.2%}, without experts "
            f"{np.mean(frozen == expected):.2%}, same label as {bundles[0]} {np.mean(labels == first):.2%}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
