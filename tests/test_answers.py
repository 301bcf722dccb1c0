"""Every recipe, rule and stored format against the answers in `answers.json`.

A score is the logarithm of a candidate's confidence, which keeps the gaps between unlikely classes.
`python -m tests.test_answers` records the cases that the file lacks, and changes no other.
"""

import json
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from mote_edge import Classifier
from mote_edge.runtime.heads.label.rules import Rule
from tests.conftest import ROOT, an_expert_for_every_task, must
from tests.deliveries import edited
from tests.miniatures import manifest, picture, save_backbone, write_classes
from tests.shelves import product, shelf

ANSWERS = Path(__file__).with_name("answers.json")
FORMATS = ROOT / "tests" / "formats"
RULES = (
    *("class-means", "tuna-select"),
    *("mote", "mote-average", "mote-filter", "mote-confidence", "mote-scs"),
)
RECIPES = {
    "default": ("--size", 128),  # which is fine enough for thinning and the cascade
    "default, full experts": ("--experts", "full"),
    "mote-paper": ("--recipe", "mote-paper"),
    "mote-paper, sequential, limited": (
        "--recipe",
        "mote-paper",
        "--placement",
        "sequential",
        "--max-experts",
        1,
    ),
    "tuna-paper": ("--recipe", "tuna-paper"),
}
ALIGNED = ("its own", "a device's choices", "tuna", "tuna-select")
"""In TUNA, these read a head that is trained on samples along eigenvectors, which differ by CPU."""
STORED = ("1/", "2/", "2/tuna-", "3/", "4/")


def pictures():
    noise = np.random.RandomState(0).randint(256, size=(40, 40, 3)).astype(np.uint8)
    return product("red", 901), product("cyan", 902), picture("yellow", 903), noise


def own_rule(features, knowledge):
    """Read every public array, so that a change to any shows."""
    mean = features.experts[:, : knowledge.experts].mean(axis=1)
    scores = mean @ knowledge.prototypes.T + features.patch_mean @ knowledge.frozen_prototypes.T
    return (scores + np.outer(features.descriptor[:, -1] + features.wide[:, 0], knowledge.owner)) / 1000


def answers(bundle, **settings):
    with Classifier(bundle, backend="onnxruntime", **settings) as classifier:
        return [
            {
                "state": answer.state,
                "confidence": round(answer.confidence, 4),
                "scores": {
                    each.label: round(float(np.log(each.confidence + 1e-30)), 3) for each in answer.top
                },
                "experts": list(answer.experts),
            }
            for answer in map(classifier.classify, pictures())
        ]


def labels(bundle):
    return [known["name"] for task in manifest(bundle)["tasks"] for known in task["classes"]]


def under_every_rule(model, folder):
    def exported(*flags):
        must("export", "build", "--model", model, "--bundle", folder, "--precision", "fp32", *flags)
        return answers(folder)

    def under(rule):
        """Most rules change nothing in a bundle but its manifest."""
        place = folder.with_name(f"{rule.name} {rule.gamma}")
        return answers(edited(folder, place, lambda content: content.update(rule=asdict(rule))))

    found = {"its own": exported(), "a user's": answers(folder, rule=own_rule)}
    found["a device's choices"] = answers(folder, threshold=0.8, exclude=["red"] * ("red" in labels(folder)))
    for name in RULES:
        found[name] = under(Rule(name))
    found["mote, gamma 0.5"] = under(Rule("mote", gamma=0.5))
    # An export fits the first of these to the model, and gives the second one more adapter.
    return found | {name: exported("--rule", name) for name in ("open-set", "tuna")}


def trained(name, folder):
    """A first task that can train a shared adapter, a second, one of a single class, and more photos."""
    backbone, model = save_backbone(folder / "backbone"), ("--model", folder / "model")
    first = {colour: colour for colour in ("red", "green", "blue", "yellow", "pink")}
    flags = (*model, "--device", "cpu", "--epochs", 2)
    must("train", "add", shelf(folder / "1", 12, **first), "--backbone", backbone, *flags, *RECIPES[name])
    second = shelf(folder / "2", 6, seed=200, cyan="cyan", belt="green")
    if name == "default":  # a twin, for which the task's routed expert is asked
        shelf(second, 6, seed=400, teal="cyan")
    with an_expert_for_every_task() if name == "default" else nullcontext():
        must("train", "add", second, "--background", "belt", *flags)
    must("train", "add", shelf(folder / "3", 6, seed=300, rose="red"), *flags)
    must("train", "extend", write_classes(folder / "4", ["yellow"]), *model, "--device", "cpu")
    return under_every_rule(folder / "model", folder / "bundle")


def without_experts(folder):
    backbone, model = save_backbone(folder / "backbone"), ("--model", folder / "model")
    for colour in ("red", "cyan", "yellow"):
        must("train", "add", shelf(folder / colour, 6, **{colour: colour}), "--backbone", backbone, *model)
    assert [task["adapter"] for task in manifest(folder / "model")["tasks"]] == [None] * 3
    return under_every_rule(folder / "model", folder / "bundle")


def stored(prefix, folder):
    """A model with token experts has lost them, so only its bundle still gives the very same scores."""
    model, bundle = (
        shutil.copytree(FORMATS / f"{prefix}{part}", folder / part) for part in ("model", "bundle")
    )
    found = {"its bundle": answers(bundle)}
    if manifest(model)["recipe"]["experts"] == "token":
        return found
    return found | under_every_rule(model, folder / "again")


def random_draws():
    """Other builds of PyTorch draw other numbers from one seed, and so train other adapters."""
    torch.manual_seed(0)
    masked = torch.nn.functional.dropout(torch.randn(1000), 0.1)
    return round(float(masked @ torch.randperm(1000).float()))


CASES = {
    **{name: lambda folder, name=name: trained(name, folder) for name in RECIPES},
    "no experts": without_experts,
    **{f"format {prefix}": lambda folder, prefix=prefix: stored(prefix, folder) for prefix in STORED},
}


@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_recorded_ones(case, tmp_path):
    recorded = json.loads(ANSWERS.read_text())
    if not case.startswith("format") and random_draws() != recorded["random draws"]:
        pytest.skip("this PyTorch draws other random numbers than the one that recorded the answers")
    found = CASES[case](tmp_path)
    assert found.keys() == recorded[case].keys()
    for rule, expected in recorded[case].items():
        for ours, theirs in zip(found[rule], expected, strict=True):
            assert ours["state"] == theirs["state"], rule
            if case.startswith("tuna") and rule in ALIGNED:
                assert ours["confidence"] == pytest.approx(theirs["confidence"], abs=0.05), rule
                continue
            assert ours["experts"] == theirs["experts"], rule
            assert ours["confidence"] == pytest.approx(theirs["confidence"], abs=2e-3), rule
            assert ours["scores"] == pytest.approx(theirs["scores"], abs=0.01), rule


if __name__ == "__main__":
    kept = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {"random draws": random_draws()}
    for missing in [case for case in CASES if case not in kept]:
        with tempfile.TemporaryDirectory() as scratch:
            kept[missing] = CASES[missing](Path(scratch))
    lines = (f"{json.dumps(case)}: {json.dumps(found)}" for case, found in kept.items())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
