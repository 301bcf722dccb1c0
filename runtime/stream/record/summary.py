"""The record in figures: counts by hour, by class and by shift, and accuracy by day."""

from collections import Counter, defaultdict
from datetime import tzinfo
from functools import cache

from mote_edge.runtime.stream.record.accuracy import Score
from mote_edge.runtime.stream.record.database import kept_values
from mote_edge.runtime.stream.record.queries import Query, moment_at
from mote_edge.runtime.stream.record.tallies import QUARTER_S, read_shifts
from mote_edge.runtime.system.types import Json

STATES = ("known", "unknown", "empty")
MOST_SHIFTS = 200


def summarise(query: Query, zone: tzinfo | None = None) -> Json:
    """Hours and days are those of `zone`, by default this machine's."""

    @cache
    def hour_and_day(quarter: int) -> tuple[float, str]:
        moment = moment_at(quarter * QUARTER_S, zone)
        return moment.replace(minute=0).timestamp(), moment.date().isoformat()

    hours: dict[float, Counter[str]] = defaultdict(Counter)
    days: dict[str, Counter[str]] = defaultdict(Counter)
    for quarter, state, count in query.counted("quarter, state"):
        hour, day = hour_and_day(quarter)
        hours[hour][state] += count
        days[day][state] += count
    whole, scores = Score(), defaultdict[str, Score](Score)
    for quarter, truth, best, *rest in query.counted("quarter, truth, best, place, sure, slip", "till != ''"):
        for score in (whole, scores[hour_and_day(quarter)[1]]):
            score.add(query.present(truth), query.present(best), *rest)
    labels, cameras, events, tills = (Counter[str]() for _ in range(4))
    shifts = Counter[int]()
    for label, camera, kind, till, shift, count in query.counted("label, camera, event, till, shift"):
        for counts, key in ((labels, query.present(label)), (cameras, camera), (events, kind), (tills, till)):
            counts[key] += count
        shifts[shift] += count
    parts = [
        (hour_and_day(quarter)[0], query.present(label), verdict, count)
        for quarter, label, verdict, count in query.counted("quarter, label, verdict", "verdict != ''")
    ]
    kept = kept_values(query.connection)
    return {
        "device": kept.get("device"),
        "retention": kept.get("retention"),
        **_states(sum(days.values(), Counter())),
        "classes": _most_first(labels),
        "cameras": _most_first(cameras),
        "events": _most_first(events),
        "tills": _most_first(tills),
        "accuracy": whole.as_json(),
        "precision": kept.get("precision"),
        "hours": [{"start": start, **_states(hours[start])} for start in sorted(hours)],
        "days": [
            {"day": day, **_states(days[day]), "accuracy": scores[day].as_json()} for day in sorted(days)
        ],
        "shifts": _shifts(query, shifts),
        "parts": _yields(parts),
    }


def score_of(query: Query) -> Score:
    score = Score()
    for truth, best, *rest in query.counted("truth, best, place, sure, slip", "till != ''"):
        score.add(query.present(truth), query.present(best), *rest)
    return score


def _shifts(query: Query, chosen: Counter[int]) -> list[Json]:
    """List those that reach into the time, with their whole totals and their number of chosen entries."""
    since, until, equal = query.chosen.since, query.chosen.until, query.chosen.equal
    condition = f"""id IN (SELECT id FROM shifts WHERE start < ? AND coalesce(end, ?) >= ?
        AND coalesce(?, id) = id ORDER BY id DESC LIMIT {MOST_SHIFTS})"""
    shifts = read_shifts(query.connection, condition, until, since, since, int(equal.get("shift", 0)) or None)
    return [
        {
            "shift": shift.id,
            "camera": shift.view,
            "start": shift.start,
            "end": shift.end,
            **shift.renamed(query.names).totals,
            "chosen": chosen[shift.id],
        }
        for shift in shifts
        if chosen[shift.id] or equal.get("camera", shift.view) == shift.view
    ]


def _yields(parts: list[tuple[float, str, str, int]]) -> Json:
    """Add up rows of an hour, a label, a verdict and a count. Unknown parts have no product."""
    whole, products, hours = (
        Counter[str](),
        defaultdict[str, Counter[str]](Counter),
        defaultdict[tuple[float, str], Counter[str]](Counter),
    )
    for hour, label, verdict, count in parts:
        for counts in (whole, products[label], hours[hour, label]):
            counts[verdict] += count

    def fields(counts: Counter[str]) -> Json:
        return {
            "passed": counts["pass"],
            "rejected": counts["reject"],
            "yield": counts["pass"] / counts.total() if counts else None,
        }

    return {
        **fields(whole),
        "products": [{"label": label or None, **fields(products[label])} for label in sorted(products)],
        "hours": [
            {"start": hour, "label": label or None, **fields(hours[hour, label])}
            for hour, label in sorted(hours)
        ],
    }


def _states(counts: Counter[str]) -> Json:
    return {"entries": counts.total(), **{state: counts[state] for state in STATES}}


def _most_first(counts: Counter[str]) -> dict[str, int]:
    return {name: count for name, count in counts.most_common() if name}
