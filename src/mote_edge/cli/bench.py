"""`mote-edge bench`."""

from __future__ import annotations

import json
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mote_edge.cli.options import DEFAULT_BUNDLE, add_runtime, setup_from, whole_number
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.extras import install_command
from mote_edge.runtime.system.wording import count, table

if TYPE_CHECKING:
    from mote_edge.bench.timing import Timing

log = logging.getLogger(__name__)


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
    parser.add_argument(
        "--batch",
        type=whole_number(1, 256),
        nargs="+",
        default=(1, 2, 4),
        metavar="N",
        help="batch sizes to give frames a second for (default: 1 2 4)",
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="time these photos, and not a drawn frame"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write bench.json and bench.png here")
    add_runtime(parser, several_backends=True)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.bench.timing import benchmark
    from mote_edge.machine import speed_facts
    from mote_edge.runtime.device.pipeline import Pipeline

    if arguments.out:
        if arguments.out.is_file():
            raise MoteError(f"{arguments.out} is a file. Give --out a folder, for bench.json and bench.png.")
        arguments.out.mkdir(parents=True, exist_ok=True)
    setup, photos = (
        setup_from(arguments),
        _photos(arguments.images, arguments.frames) if arguments.images else [],
    )
    with ExitStack() as stack:
        pipelines = [
            stack.enter_context(closing(Pipeline(folder, replace(setup, backend=backend))))
            for folder in arguments.bundle or [DEFAULT_BUNDLE]
            for backend in arguments.backends or ["auto"]
        ]
        timings = benchmark(pipelines, arguments.frames, arguments.batch, photos)
    machine = speed_facts()
    records = [{**asdict(timing), "machine": machine} for timing in timings]
    print(
        "\n".join(map(json.dumps, records)) if arguments.json else _text(timings, machine, arguments.images)
    )
    if arguments.out:
        (arguments.out / "bench.json").write_text(json.dumps(records, indent=1) + "\n")
        _plot(timings, _hardware(timings[0], machine), arguments.out / "bench.png")


def _photos(folder: Path, frames: int) -> list[Path]:
    """Choose up to so many readable photos, from all along a folder."""
    from mote_edge.runtime.data.folders import PhotoReader, find_photos

    found = find_photos(folder)
    photos = [path for path, _ in PhotoReader().read(found[:: max(1, len(found) // frames)][:frames])]
    if not photos:
        raise MoteError(f"there is no readable photo in {folder}. Give --images a folder of photos.")
    return photos


def _hardware(timing: Timing, machine: dict[str, Any]) -> str:
    mode = machine["power_mode"] and f"power mode {machine['power_mode']}"
    return ", ".join(filter(None, (machine["cpu"], count(timing.threads, "thread"), machine["gpu"], mode)))


def _text(timings: Sequence[Timing], machine: dict[str, Any], images: Path | None) -> str:
    columns = list(map(_column, timings))
    titles = max(columns, key=len)
    versions = (f"{name} {version}" for name, version in machine["versions"].items())
    return "\n".join(
        (
            _hardware(timings[0], machine),
            ", ".join((f"Python {machine['python']}", *versions)),
            f"{count(timings[0].frames, 'frame')} of {images or '1280 x 720, each through every stage'}\n",
            table([[title, *(column.get(title, "-") for column in columns)] for title in titles]),
            f"\npeak memory of the whole benchmark: {timings[-1].peak_memory_mb:.0f} MB",
        )
    )


def _column(timing: Timing) -> dict[str, str]:
    column = {
        "bundle": timing.path,
        "model": count(timing.experts, f"{timing.expert_kind} expert"),
        "": f"{count(timing.classes, 'class')}, {timing.size} px",
        "backend": f"{timing.backend}, {timing.precision}",
        **{f"decoded frame to label, {name}": f"{value:.1f} ms" for name, value in timing.latency_ms.items()},
        **{
            f"{'before that' if name == 'decode' else 'stage'}: {name}": f"{value:.1f} ms"
            for name, value in timing.stages_ms.items()
        },
        **{f"frames that end at: {name}": f"{share:.0%}" for name, share in timing.stage_shares.items()},
        **{
            f"their mean time: {name}": f"{timing.mean_ms_by_stage[name]:.1f} ms" if share else "-"
            for name, share in timing.stage_shares.items()
        },
        **{f"frames a second, batch {size}": f"{rate:.1f}" for size, rate in timing.fps_by_batch.items()},
    }
    if timing.start_up_ms is not None:
        column["start-up to the first label"] = f"{timing.start_up_ms / 1000:.2f} s"
        column["peak memory, alone"] = f"{timing.start_up_memory_mb:.0f} MB"
    return column


def _plot(timings: Sequence[Timing], title: str, path: Path) -> None:
    try:
        from mote_edge.bench.plot import save_plot
    except ModuleNotFoundError:
        path.unlink(missing_ok=True)  # it would pass for this run's
        log.warning("wrote bench.json, but the plot needs matplotlib. %s", install_command("report"))
    else:
        save_plot(timings, title, path)
        log.info("wrote bench.json and %s in %s", path.name, path.parent)
