"""Trying another rule on an experiment's saved features."""

import runpy
import traceback
from pathlib import Path
from typing import Any

from mote_edge.runtime.encoder.features import Features
from mote_edge.runtime.heads.label.own_rule import Knowledge, OwnRule
from mote_edge.runtime.heads.label.rules import Rule
from mote_edge.runtime.package.staging import writing
from mote_edge.runtime.system.errors import MoteError
from mote_edge.train.experiments.folder import scored_runs
from mote_edge.train.experiments.methods import WITHOUT_TASKS_EXPERTS, Row
from mote_edge.train.experiments.saved import SavedRun
from mote_edge.train.experiments.scoring import score_row
from mote_edge.train.experiments.settings import METHODS


def rescore(out: Path, rule: str | None, gamma: float | None, method: str | None) -> list[str]:
    """Score a named rule, or FILE.py:FUNCTION, on one method's runs or on all that it suits.

    The new rows are kept with the others. Gives their names.
    """
    runs = [
        run
        for run in scored_runs(out)
        if (run.name == METHODS[method] if method else run.name not in WITHOUT_TASKS_EXPERTS)
    ]
    if not runs:
        wanted = f"of {method}" if method else "that has experts"
        raise MoteError(f"{out} has no finished run {wanted}. Make one with `mote-edge experiment run`.")
    own = load_rule(rule) if rule and (":" in rule or rule.endswith(".py")) else None
    if own and gamma is not None:
        raise MoteError("--gamma is for the rule mote. Leave it out.")
    scored, refusals = [], []
    with writing(out):
        for run in runs:
            saved = SavedRun(run)
            try:
                decide = own or _named_rule(saved, rule, gamma)
            except MoteError as refusal:  # it may suit another run
                refusals.append(refusal)
                continue
            label = Path(str(rule)).name if own else (rule or saved.model.recipe.rule.name)
            label += "" if gamma is None else f", gamma {gamma:g}"
            row = Row(f"{label} on {run.name}", f"{label} on {run.name}", "Rescored", decide)
            scored.append((run, row.name, score_row(row, saved)))
        if not scored:
            raise refusals[0]
        for run, name, result in scored:
            run.update("rows.json", {name: result})
    return list(dict.fromkeys(name for _, name, _ in scored))


def _named_rule(saved: SavedRun, name: str | None, gamma: float | None) -> Rule:
    rule = saved.model.recipe.rule.changed(name, gamma)
    if rule.method.universal and not saved.has_universal:
        raise MoteError(f"the run {saved.folder.name} has no universal adapter. Try --rule tuna-select.")
    return rule


def load_rule(name: str) -> OwnRule:
    """Find FILE.py:FUNCTION. Its faults are reported by their line."""
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise MoteError(f"there is no file {file or name} with a function. Give --rule FILE.py:FUNCTION.")
    try:
        rule = runpy.run_path(file).get(function)
    except Exception as error:
        raise _fault(file, error) from error
    if not callable(rule):
        raise MoteError(f"{file} has no function {function}. Define `{function}(features, knowledge)` there.")

    def guarded(features: Features, classes: Knowledge) -> Any:
        try:
            return rule(features, classes)
        except Exception as error:
            raise _fault(file, error) from error

    return guarded


def _fault(file: str, error: Exception) -> MoteError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f"{file}, line {lines[-1]}" if lines else file
    return MoteError(f"the rule failed in {place}: {type(error).__name__}: {error}")
