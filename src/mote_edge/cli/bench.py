"""`mote-edge bench`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from mote_edge.cli.options import DEFAULT_BUNDLE, add_runtime, setup_from, whole_number
from mote_edge.runtime.wording import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bundle",
        type=Path,
        action="extend",
        nargs="+",
        metavar="DIR",
        help=f"the bundle; several take turns in one run (default: {DEFAULT_BUNDLE})",
    )
    parser.add_argument(
        "--frames",
        type=whole_number(1, 10**6),
        default=50,
        metavar="N",
        help="frames to time (default: %(default)s)",
    )
    add_runtime(parser)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.benchmark import benchmark
    from mote_edge.runtime.pipeline import Pipeline

    with ExitStack() as stack:
        pipelines = [
            stack.enter_context(closing(Pipeline(folder, setup_from(arguments))))
            for folder in arguments.bundle or [DEFAULT_BUNDLE]
        ]
        timings = benchmark(pipelines, arguments.frames)
    if arguments.json:
        print("\n".join(json.dumps(asdict(timing)) for timing in timings))
        return
    for timing in timings:
        experts = count(timing.experts, f"{timing.expert_kind} expert")
        threads = count(timing.threads, "thread")
        print(f"{timing.path}: {experts}, {timing.precision}, {timing.backend}, {threads}")
        print(f"  frame   {_milliseconds(timing.latency_ms)}; {timing.fps:.1f} a second")
        print(f"  stages  {_milliseconds(timing.stages_ms)}")
    print(f"peak memory of this process: {timings[-1].peak_memory_mb:.0f} MB")


def _milliseconds(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in values.items()) + " ms"
