"""Time mote-edge and its peers on the same frame and threads, taking turns."""

import json
import tempfile
import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import torch
from benchmarks.race import limit, report
from benchmarks.race.entrant import Entrant
from benchmarks.race.ours import ROUTED, bundle_folder, ours
from benchmarks.race.peers import peers

from mote_edge.bench.timing import camera_frame, timed
from mote_edge.bench.turns import in_turns
from mote_edge.machine import speed_facts
from mote_edge.runtime.package.bundle import Bundle

_MOST_MS_AN_ENTRANT = 6000
_LEAST_TURNS = 2
_REST_S = 0.01
"""For the last runtime's threads to stop spinning."""


def main(scratch: Path, settings: Namespace) -> None:
    settings.out.mkdir(parents=True, exist_ok=True)
    frame, threads, tasks = camera_frame(), settings.threads, sorted({10, *settings.tasks})
    torch.set_num_threads(threads)
    entrants = [
        *peers(scratch, frame, tasks, threads),
        *ours(scratch, frame, tasks, threads),
        *limit.products(threads),
    ]
    warming = [timed(each.run)[1] for each in entrants]
    turns = [min(settings.frames, max(_LEAST_TURNS, round(_MOST_MS_AN_ENTRANT / ms))) for ms in warming]
    in_turns("timing", [partial(_rest_and_run, each) for each in entrants], turns)
    operations = {
        precision: limit.operations(Bundle.open(bundle_folder(scratch, ROUTED, precision, 10)).graph)
        for precision in ("int8", "fp32")
    }
    machine = speed_facts()
    title = f"{machine['cpu']}, {threads} threads"
    text = "\n".join([title, "", report.medians(entrants, tasks), "", *report.ratios(entrants, operations)])
    print(text)
    results = {
        "machine": machine,
        "threads": threads,
        "operations": operations,
        "entrants": [each.record() for each in entrants],
    }
    (settings.out / "race.txt").write_text(text + "\n")
    (settings.out / "race.json").write_text(json.dumps(results, indent=1) + "\n")
    report.save_plot(entrants, title, settings.out / "race.png")


def _rest_and_run(entrant: Entrant) -> None:
    time.sleep(_REST_S)
    entrant.take_turn()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", type=int, nargs="+", default=[1, 10, 50, 100], help="10 is always among them"
    )
    parser.add_argument("--frames", type=int, default=40, help="slow entrants get fewer")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("mote-bench"))
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args())
