"""`mote-edge demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DATASET",
        help="your own class folders, or train/ and test/ (default: drawings)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("mote-demo"),
        metavar="DIR",
        help="where it writes (default: %(default)s)",
    )
    parser.add_argument("--backbone", metavar="NAME", help="as for `train` (default: dinov2-small)")
    parser.add_argument(
        "--teach", action="store_true", help="learn as `teach` does on a device, with no torch"
    )
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.demo.journey import run_demo

    run_demo(arguments.data, arguments.out, arguments.backbone, teach=arguments.teach)
