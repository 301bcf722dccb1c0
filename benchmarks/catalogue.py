"""Start-up, memory and a frame against the number of classes: python -m benchmarks.catalogue [CLASSES...]

Ten tasks with experts, and random rows. Each figure is the median of three runs of `mote-edge bench`.
Random rows let no frame end at the small pass, so such a frame is timed with the exit held open.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.synthetic import make_model

from mote_edge.bench.timing import camera_frame, time_frames
from mote_edge.export.writer import export_bundle
from mote_edge.runtime.device.pipeline import Pipeline


def bench(bundle: Path) -> list[float]:
    command = [sys.executable, "-m", "mote_edge", "bench", "--bundle", bundle, "--backend", "onnxruntime"]
    done = subprocess.run(
        [*command, "--frames", "15", "--batch", "1", "--json"], check=True, capture_output=True
    )
    result = json.loads(done.stdout)
    return [result["start_up_ms"] / 1000, result["start_up_memory_mb"], result["latency_ms"]["median"]]


def small_pass_ms(bundle: Path) -> float:
    with closing(Pipeline(bundle)) as pipeline:
        pipeline.decider.exit._least_nearness = pipeline.decider.exit._lead_of_experts = -1e9
        frames = [time_frames(pipeline, [picture], worst=False) for picture in [camera_frame()] * 50]
    assert {each.last_stage for each in frames} == {"small"}
    return statistics.median(each.total for each in frames)


if __name__ == "__main__":
    for classes in map(int, sys.argv[1:] or (100, 1000, 10_000)):
        with tempfile.TemporaryDirectory() as scratch:
            exported = export_bundle(
                make_model(Path(scratch, "model"), [classes // 10] * 10),
                Path(scratch, "bundle"),
                precision="auto",
            )
            start, memory, frame = map(
                statistics.median, zip(*(bench(exported.bundle.folder) for _ in range(3)), strict=True)
            )
            small = small_pass_ms(exported.bundle.folder)
        print(
            f"{classes} classes, {exported.bytes / 1e6:.0f} MB: first label {start:.1f} s, "
            f"{memory:.0f} MB, {frame:.1f} ms the slowest frame, {small:.1f} ms the small pass alone"
        )
