"""A stream's rate, and its agreement with a full pass of every frame: python -m benchmarks.video BUNDLE VIDEO

The rate includes decoding, and is the median of three runs.
"""

import json
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.stream.sources.video import VideoSource


def streamed(bundle: Path, video: Path) -> list[dict]:
    command = [sys.executable, "-m", "mote_edge", "stream", "--bundle", bundle, "--source", video, "--json"]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return [record for record in map(json.loads, lines) if "event" not in record]


def main(bundle: Path, video: Path) -> None:
    runs = [streamed(bundle, video) for _ in range(3)]
    rate = statistics.median((len(run) - 1) / (run[-1]["time"] - run[0]["time"]) for run in runs)
    with closing(Pipeline(bundle)) as pipeline:
        frames = VideoSource(video).frames()
        full = [pipeline.decide(pipeline.run(pipeline.resize([frame.picture])))[0] for frame in frames]
    same = [
        (ours["state"], ours["label"]) == (it.state, it.label) for ours, it in zip(runs[0], full, strict=True)
    ]
    known = statistics.mean(each.state == "known" for each in full)
    print(
        f"{rate:.1f} frames a second; {statistics.mean(same):.1%} of {len(same)} agree; {known:.0%} are known"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
