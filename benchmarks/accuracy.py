"""Compare bundles photo by photo: python benchmarks/accuracy.py IMAGES BUNDLE...

Gives each one's accuracy, how often it agrees with the first, and the stages at which the photos end.
For the cascade's worth, it also gives the accuracy of the full pass alone, with no expert.
"""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from mote_edge import read_image
from mote_edge.evaluation.measuring import calibration_error
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.device.pipeline import Pipeline


def main(images: Path, *bundles: Path) -> None:
    truth = {path: name for name, paths in find_classes(images).items() for path in paths}
    expected, first = np.array(list(truth.values())), None
    for folder in bundles:
        with closing(Pipeline(folder)) as pipeline:
            answers, alone = [], []
            for picture in map(read_image, truth):
                pixels = pipeline.resize([picture])
                answers += pipeline.stages.answers([picture])
                alone.append(pipeline.decide(pipeline.encoder.full(pixels))[0].top[0].label)
        labels = np.array([each.prediction.top[0].label for each in answers])
        confidences = np.array([each.prediction.top[0].confidence for each in answers])
        stages = Counter(each.stage for each in answers)
        first = labels if first is None else first
        print(
            f"{folder}: accuracy {np.mean(labels == expected):.2%}, calibration error "
            f"{calibration_error(confidences, labels == expected):.3f}, same label as {bundles[0]} "
            f"{np.mean(labels == first):.2%}; the full pass alone {np.mean(alone == expected):.2%}; ended at",
            ", ".join(f"{stage} {times / len(answers):.1%}" for stage, times in stages.most_common()),
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
