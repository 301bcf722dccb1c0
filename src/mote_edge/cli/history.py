"""`mote-edge history`."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mote_edge.cli.options import whole_number
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.events import describe_event
from mote_edge.runtime.system.wording import count, some, table

if TYPE_CHECKING:
    from mote_edge.runtime.system.types import Json

_FILTERS = {
    "day": ("DAY", "today, yesterday, or a date such as 2026-03-31"),
    "since": ("TIME", 'a day, a time such as "2026-03-31 14:00", or 8h or 7d for so long ago'),
    "until": ("TIME", "up to this, which is left out"),
    "class": ("NAME", "answered as this class, or said to be it"),
    "camera": ("NAME", "a region's or a source's name; upload for posted pictures"),
    "outcome": (
        "WORD",
        "known, unknown, empty, counted; by feedback: right, wrong, mismatch; other for faults",
    ),
    "event": ("KIND", "such as item, trigger_answered or picture_posted"),
    "shift": ("NUMBER", "counted in this shift, as --summary lists them"),
    "till": ("NAME", "with feedback from this till"),
}
_PAIRS = 5


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, metavar="DIR", help="the stream's folder (default: mote-state)")
    add("--summary", action="store_true", help="give counts, shifts and accuracy, in place of the entries")
    add("--limit", type=whole_number(1, 10**12), metavar="N", help="only the last N entries")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print a line of JSON for each entry, or one for the summary")
    add("--csv", nargs="?", const="-", metavar="FILE", help="print CSV, or write it to a file")
    add = parser.add_argument_group("which entries; times are this machine's").add_argument
    for name, (metavar, words) in _FILTERS.items():
        add(f"--{name}", metavar=metavar, help=words)
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    from mote_edge.runtime.stream.record import database
    from mote_edge.runtime.stream.record.queries import CSV_HEADER, Filter, Query, as_csv, pages
    from mote_edge.runtime.stream.record.summary import summarise

    chosen = Filter.parse({name: text for name in _FILTERS if (text := getattr(arguments, name)) is not None})
    reading = partial(database.reading, arguments.state or database.DEFAULT_STATE)
    if arguments.summary and (arguments.csv or arguments.limit):
        raise MoteError(
            "--csv and --limit are for the entries. For a summary that a program reads, give --json."
        )
    with reading() as connection:  # so that nothing is printed before an error
        summary = summarise(Query(connection, chosen)) if arguments.summary else None
    found = pages(reading, chosen, arguments.limit)
    if summary:
        print(json.dumps(summary) if arguments.json else "\n".join(_summary_lines(summary)))
    elif arguments.csv == "-":
        sys.stdout.write(CSV_HEADER)
        for page in found:
            sys.stdout.write(as_csv(page))
    elif arguments.csv:
        with Path(arguments.csv).open(
            "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
        ) as file:
            file.write(CSV_HEADER)
            file.writelines(map(as_csv, found))
    else:
        for page in found:
            print("\n".join(map(json.dumps if arguments.json else _line, page)))


def _line(entry: Json) -> str:
    sure = f"  {entry['confidence']:.0%}" if entry.get("label") else ""
    truth = f"  {entry['outcome']}: it was {entry['truth']}" if entry["truth"] and entry["outcome"] else ""
    return (
        f"{_when(entry['time'], '%S')}  {describe_event({**entry, 'source': entry['camera']})}{sure}{truth}"
    )


def _summary_lines(summary: Json) -> Iterator[str]:
    states = ", ".join(f"{summary[state]:,} {state}" for state in ("known", "unknown", "empty"))
    yield f"{summary['device']}: {summary['entries']:,} on record; the answers are {states}"
    if kept := summary["retention"]:
        pictures = f"pictures within {kept['picture_mb']:g} MB" if kept["picture_mb"] else "no pictures"
        yield f"it keeps entries for {kept['days']:g} days, with {pictures}"
    for name in ("classes", "tills"):
        if summary[name]:
            yield f"{name}: {some([f'{each} {number:,}' for each, number in summary[name].items()])}"
    if shifts := summary["shifts"]:
        rows = [
            (
                str(e["shift"]),
                e["camera"],
                _when(e["start"]),
                _when(e["end"]) if e["end"] else "now",
                f"{e['total']:,}",
            )
            for e in shifts
        ]
        yield "\n" + table([("shift", "camera", "from", "to", "counted"), *rows])
    if days := summary["days"]:
        heading = "day", "answers", "unknown", "feedback", "right at first", "among the five", "worst pair"
        yield "\n" + table(
            [heading, *(_day_row(each["day"], each) for each in days), _day_row("all", summary)]
        )
    yield from _accuracy_lines(summary["accuracy"], summary["precision"])


def _day_row(name: str, counts: Json) -> tuple[str, ...]:
    score, answers = counts["accuracy"], counts["known"] + counts["unknown"] + counts["empty"]
    shares = (
        f"{e['share']:.1%} ({e['low']:.1%} to {e['high']:.1%})" if e else "-"
        for e in (score["first"], score["offered"])
    )
    pair = next((f"{each['truth']} as {each['best']}" for each in score["pairs"]), "-")
    return name, f"{answers:,}", f"{counts['unknown']:,}", f"{score['feedback']:,}", *shares, pair


def _accuracy_lines(score: Json, precision: Json | None) -> Iterator[str]:
    if not score["feedback"]:
        yield "\nthere is no feedback, so nothing is known of how many answers were right"
    else:
        yield f"\nthe ranges are for 95%, and allow for wrong keys: about {score['wrong_keys']:.0%}"
    for pair in score["pairs"][:_PAIRS]:
        share = f"{pair['count']} of {count(pair['of'], 'sale')} ({pair['low']:.0%} to {pair['high']:.0%})"
        yield f"{pair['truth']} was taken for {pair['best']} in {share}"
    if precision:
        told = {
            "supported": f"as {count(precision['feedback'], 'answer')} with feedback support",
            "too_little": "as there is too little feedback to tell",
            "unreachable": "though by the feedback none gives that",
        }[precision["state"]]
        target = f"{100 * precision['target']:g}%"
        yield f"for {target} precision the threshold is {precision['threshold']:.3f}, {told}"


def _when(seconds: float, more: str = "") -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M" + f":{more}" * bool(more))
