"""A stream's rate, and its agreement with a full pass of every frame: python -m benchmarks.video BUNDLE VIDEO

The rate includes decoding, and is the median of three runs. Further arguments, such as `full=0,50,100`,
first teach a copy of the bundle a class from those frames.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from mote_edge import Classifier
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.stream.sources.video import VideoSource


def streamed(bundle: Path, video: Path) -> list[dict]:
    command = [sys.executable, "-m", "mote_edge", "stream", "--bundle", bundle, "--source", video, "--json"]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return [record for record in map(json.loads, lines) if "event" not in record]


def teach(bundle: Path, video: Path, lessons: list[str]) -> None:
    with Classifier(bundle) as classifier:
        for name, listed in (lesson.split("=") for lesson in lessons):
            wanted, frames = set(map(int, listed.split(","))), VideoSource(video).frames()
            classifier.teach(name, [frame.picture for frame in frames if frame.index in wanted])


def main(bundle: Path, video: Path) -> None:
    runs = [streamed(bundle, video) for _ in range(3)]
    rate = statistics.median((len(run) - 1) / (run[-1]["time"] - run[0]["time"]) for run in runs)
    with closing(Pipeline(bundle)) as pipeline:
        frames = VideoSource(video).frames()
        full = [
            pipeline.decide(pipeline.encoder.full(pipeline.resize([frame.picture])))[0] for frame in frames
        ]
    same = [
        (ours["state"], ours["label"]) == (it.state, it.label) for ours, it in zip(runs[0], full, strict=True)
    ]
    known = statistics.mean(each.state == "known" for each in full)
    print(
        f"{rate:.1f} frames a second; {statistics.mean(same):.1%} of {len(same)} agree; {known:.0%} are known"
    )


if __name__ == "__main__":
    given, source = map(Path, sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(given, Path(scratch, "bundle"))
        teach(copy, source, sys.argv[3:])
        main(copy, source)
