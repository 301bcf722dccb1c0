"""`mote-edge experiment run`, `score` and `list`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mote_edge.cli.options import SWITCH, add_json, whole_number
from mote_edge.cli.recipe_flags import add_rule, add_training, recipe_changes, under_torchrun
from mote_edge.cli.settings_file import apply_settings
from mote_edge.runtime.system.errors import MoteError
from mote_edge.train.experiments.settings import METHODS, PUBLISHED, Protocol, Settings

_OUT = "mote-experiment"
LISTS = ("data", "seeds", "methods", "limits", "published", "guessed")


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="train and score methods; run it again to go on, or to add more")
    run.add_argument(
        "settings",
        nargs="?",
        metavar="SETTINGS",
        help="a name from `experiment list`, or a TOML file of flags",
    )
    _add_protocol(run)
    add_training(run)
    run.set_defaults(run=partial(_run, run))
    score = commands.add_parser(
        "score", help="score another rule, or FILE.py:FUNCTION, on the saved features"
    )
    add_rule(score)
    score.add_argument("--method", choices=METHODS, help="whose features (default: all that have experts)")
    score.set_defaults(run=_score)
    run.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"the experiment's folder (default: {_OUT}, or {_OUT}-SETTINGS)",
    )
    score.add_argument(
        "--out",
        type=Path,
        default=Path(_OUT),
        metavar="DIR",
        help="the experiment's folder (default: %(default)s)",
    )
    for command in (run, score):
        add_json(command)
    commands.add_parser("list", help="list the settings of the published results").set_defaults(run=_list)


def _add_protocol(run: ArgumentParser) -> None:
    some = whole_number(1, 100_000)
    run.add_argument(
        "--data",
        nargs="+",
        metavar="DATASET",
        help="folders with train/ and test/, or torchvision:cifar100; several are learned in turn",
    )
    run.add_argument("--base", type=whole_number(0, 100_000), metavar="M", help="classes in the first task")
    run.add_argument("--increment", type=some, metavar="N", help="classes in each task (after the first)")
    run.add_argument("--tasks", type=some, metavar="N", help="or cut each data set into N tasks")
    run.add_argument("--in-order", **SWITCH, help="take classes by name, not in the seed's order")
    run.add_argument(
        "--seeds",
        nargs="+",
        type=whole_number(0, 2**32 - 1),
        default=Settings.seeds,
        metavar="N",
        help="each sets all chance, and the class order (default: 1993)",
    )
    run.add_argument(
        "--methods",
        nargs="+",
        choices=METHODS,
        default=Settings.methods,
        metavar="NAME",
        help=f"of {', '.join(METHODS)} (default: {' '.join(Settings.methods)})",
    )
    run.add_argument(
        "--limits", nargs="+", type=some, default=(), metavar="N", help="MoTE with N adapters too"
    )
    run.add_argument(
        "--projection",
        type=some,
        default=Settings.projection,
        metavar="N",
        help="ridge's width (default: 10000)",
    )
    for flag, what in (
        ("--published", "figures to compare with"),
        ("--guessed", "settings that were guessed"),
    ):
        run.add_argument(flag, nargs="+", default=(), metavar="LINE", help=f"{what}, for the report to quote")


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    typed = {name: getattr(arguments, name) for name in ("base", "increment", "tasks")}
    out, typed_limits = _OUT, arguments.limits
    if arguments.settings is not None:
        file = _settings_file(arguments.settings)
        apply_settings(file, parser, arguments, LISTS)
        out = f"{_OUT}-{file.stem}"
    arguments.out = arguments.out or Path(out)
    if typed["tasks"] or (typed["increment"] and arguments.tasks):  # one way of cutting replaces the other
        vars(arguments).update(typed)
    protocol = Protocol(
        data=tuple(arguments.data or ()),
        base=arguments.base or 0,
        increment=arguments.increment,
        tasks=arguments.tasks,
        shuffle=not arguments.in_order,
        backbone=arguments.backbone,
        size=arguments.size,
    )
    settings = Settings(
        protocol,
        methods=tuple(arguments.methods),
        seeds=tuple(dict.fromkeys(arguments.seeds)),
        limits=tuple(arguments.limits if "mote" in arguments.methods else typed_limits),
        projection=arguments.projection,
        changes=recipe_changes(arguments),
        quoted={key: list(lines) for key in ("published", "guessed") if (lines := getattr(arguments, key))},
    )
    under_torchrun(partial(_train, settings))(arguments)


def _train(settings: Settings, arguments: Namespace) -> None:
    from mote_edge.train.experiments.report import write_results
    from mote_edge.train.experiments.running import run_experiment

    run_experiment(settings, arguments.out, arguments.device, arguments.micro_batch)
    _show(write_results(arguments.out), None, arguments)


def _score(arguments: Namespace) -> None:
    from mote_edge.train.experiments.report import write_results
    from mote_edge.train.experiments.rescoring import rescore

    if arguments.rule is None and arguments.gamma is None:
        raise MoteError("there is nothing to score. Give --rule NAME, --rule FILE.py:FUNCTION or --gamma X.")
    names = rescore(arguments.out, arguments.rule, arguments.gamma, arguments.method)
    _show(write_results(arguments.out), names, arguments)


def _show(results: dict[str, Any], names: Sequence[str] | None, arguments: Namespace) -> None:
    from mote_edge.train.experiments.results import METRICS, percent

    rows = [row for row in results["rows"] if names is None or row["name"] in names]
    if arguments.json:
        print(json.dumps({**results, "rows": rows}))
        return
    after = results["data"][:-1]
    table = [["", "Seeds", *METRICS.values(), *(f"Avg after {name}" for name in after)]]
    for row in rows:
        spreads = [*(row[key] for key in METRICS), *(row["avg_after"][name] for name in after)]
        table.append([row["title"], str(len(row["seeds"])), *map(percent, spreads)])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for title, *cells in table:
        print(title.ljust(first), *map(str.rjust, cells, widths), sep="   ")
    if names is None and (published := results["quoted"].get("published")):
        print("published, not measured here:", *published, sep="\n  ")
    print(f"wrote report.html, results.json and results.csv in {arguments.out}")


def _list(_: Namespace) -> None:
    import tomli

    for path in sorted(PUBLISHED.glob("*.toml")):
        print(path.stem, *tomli.loads(path.read_text(encoding="utf-8"))["published"], sep="\n    ")
    print(f"The files are in {PUBLISHED}. Next: mote-edge experiment run NAME")


def _settings_file(name: str) -> Path:
    for path in (Path(name), PUBLISHED / f"{name}.toml"):
        if path.is_file():
            return path
    hint = f"Give a data set as --data {name}." if Path(name).is_dir() else "See `mote-edge experiment list`."
    raise MoteError(f"{name} is neither a settings file nor a published setting. {hint}")
