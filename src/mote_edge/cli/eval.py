"""`mote-edge eval`."""

from __future__ import annotations

import json
import logging
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.eval_objects import evaluate_finding
from mote_edge.cli.eval_parts import evaluate_inspection
from mote_edge.cli.find_options import add_finding, finding_setup
from mote_edge.cli.options import add_bundle, add_runtime, share
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.wording import count, some

if TYPE_CHECKING:
    from mote_edge.evaluation.comparison import Comparison
    from mote_edge.evaluation.measuring import Evaluation
    from mote_edge.evaluation.thresholds import Trade

log = logging.getLogger(__name__)

_WEAKEST = 5


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images",
        type=Path,
        metavar="IMAGES",
        help="class folders; with --find, photos with boxes; with --inspect, good/ and folders of defects",
    )
    add_bundle(parser)
    add_runtime(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a report with charts and photos")
    parser.add_argument(
        "--for-precision",
        type=share,
        metavar="X",
        help="give the threshold at which so many answers are right, such as 99%%",
    )
    parser.add_argument(
        "--against", type=Path, metavar="OLD_BUNDLE", help="list the classes that got better and worse"
    )
    for flag, what in (("--max-drop", "overall"), ("--max-class-drop", "of any one class")):
        parser.add_argument(
            flag,
            type=share,
            metavar="X",
            help=f"with --against, fail if accuracy {what} fell by more; 0.02 and 2%% are two points",
        )
    add_finding(parser)
    parser.add_argument(
        "--class", dest="name", metavar="NAME", help="with --inspect, the product that all parts must be"
    )
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.evaluation.comparison import compare
    from mote_edge.evaluation.measuring import classify_folder, summarise
    from mote_edge.evaluation.thresholds import trade_for
    from mote_edge.runtime.device.pipeline import Pipeline

    _check(arguments)
    if arguments.inspect or arguments.find:
        (evaluate_inspection if arguments.inspect else evaluate_finding)(arguments)
        return
    if arguments.html:
        from mote_edge.evaluation.page import EvaluationPage

    setup, earlier = finding_setup(arguments), None
    with ExitStack() as stack:
        pipeline = stack.enter_context(closing(Pipeline(arguments.bundle, setup)))
        if arguments.against:  # which may well lack a listed class
            lenient = replace(setup, choices=replace(setup.choices, strict=False))
            earlier = stack.enter_context(closing(Pipeline(arguments.against, lenient)))
        page = EvaluationPage(pipeline.bundle.preprocessing, pipeline.named) if arguments.html else None
        answered = classify_folder(pipeline, arguments.images, earlier, page.note if page else None)
    result = summarise(pipeline, answered)
    comparison = compare(pipeline, earlier, answered) if earlier else None
    precision = arguments.for_precision
    trade = None if precision is None else trade_for(answered, precision)
    if arguments.json:
        record = asdict(result) | ({"against": asdict(comparison)} if comparison else {})
        print(
            json.dumps(record if precision is None else record | {"for_precision": trade and asdict(trade)})
        )
    else:
        _print(result)
        if precision is not None:
            _print_trade(trade, precision)
        if comparison:
            _print_comparison(comparison, arguments.against)
    if page:
        text = page.render(pipeline.bundle.id, answered, result, comparison, precision)
        arguments.html.write_text(text, encoding="utf-8", errors="replace")  # a file's name may not be UTF-8
        log.info("wrote %s", arguments.html)
    if comparison:
        comparison.check(arguments.max_drop, arguments.max_class_drop)


def _check(arguments: Namespace) -> None:
    """Refuse now what would otherwise fail after every photo has been classified."""
    if arguments.name is not None and not arguments.inspect:
        raise MoteError("--class does nothing without --inspect. Give that too, or leave it out.")
    limits = arguments.max_drop, arguments.max_class_drop
    if limits != (None, None) and not arguments.against:
        raise MoteError("a drop needs a bundle to compare with. Give --against OLD_BUNDLE.")
    if 1 in limits:
        log.warning("a drop of 1 is 100%%, which allows anything. One point is 0.01, or 1%%")
    if (html := arguments.html) and (html.is_dir() or not html.parent.is_dir()):
        raise MoteError(f"cannot write {html}. Give --html a file's name, in a folder that exists.")


def _print(result: Evaluation) -> None:
    print(f"{count(result.images, 'photo')} of {count(len(result.per_class), 'class')}")
    print(f"accuracy       {result.accuracy:.2%}")
    print(f"task accuracy  {result.task_accuracy:.2%}")
    print(f"unknown        {result.unknown_rate:.2%}, at threshold {result.threshold:g}")
    if result.answered_accuracy is not None:
        print(f"of the rest    {result.answered_accuracy:.2%} right")
    print(f"calibration    {result.ece:.3f} expected error")
    weakest = sorted((each.accuracy, name) for name, each in result.per_class.items() if each.accuracy < 1)
    if weakest:
        print("weakest classes:")
    for accuracy, name in weakest[:_WEAKEST]:
        print(f"  {accuracy:4.0%} of {result.per_class[name].images:<4} {name}")
    if result.untaught_images:
        rejected = f"{result.untaught_rejected:.2%} of {count(result.untaught_images, 'photo')}"
        print(f"untaught       {rejected} rejected, AUROC {result.untaught_auroc:.3f}")
    if result.not_learned:
        print(f"not learned, and counted as untaught: {', '.join(result.not_learned)}")
    if result.out_of_range:
        print(f"out of range, and left out: {', '.join(result.out_of_range)}")


def _print_trade(trade: Trade | None, precision: float) -> None:
    if trade is None:
        print(
            f"no threshold makes {100 * precision:g}% of the answers right: the most confident are wrong, "
            "or labels on untaught photos. Give `teach` some photos like those, with --class or --other"
        )
    else:
        print(f"--threshold {trade.threshold:g} makes {trade.precision:.2%} of the answers right, ", end="")
        print(f"and answers {trade.answered:.2%} of the taught photos")


def _print_comparison(comparison: Comparison, folder: Path) -> None:
    print(
        f"against {folder}: {comparison.before:.2%} -> {comparison.after:.2%}, "
        f"on {count(comparison.images, 'photo')} of classes that both know"
    )
    for title, changes in (("worse", comparison.worse), ("better", comparison.better)):
        print(f"{title}:{'' if changes else ' none'}")
        for change in changes:
            print(f"  {change.before:4.0%} -> {change.after:4.0%} of {change.images:<4} {change.label}")
    for title, names in (("added", comparison.added), ("removed", comparison.removed)):
        if names:
            print(f"{title}: {some(names)}")
