"""Bring the manifest of a model or a bundle from versions 1 to 4 to version 5, in memory.

The stored manifest is left as it is: checksums, signatures, ids and updates are all of that one.
"""

from pathlib import Path

from mote_edge.runtime.system.arrays import read_arrays
from mote_edge.runtime.system.types import Arrays, Json

VERSION = 5

_CLASSES_A_FILE = 4
_RULE: Json = {"gamma": None}
_RECIPE: Json = {
    # Stored since version 2
    "placement": "parallel",
    "max_experts": None,
    "warm_start": False,
    "least_photos": 0,
    "most_photos": None,
    "held_out": False,
    "photos_at_once": None,
    "stretch": 1.0,
    "crop_fraction": None,
    "optimiser": "adamw",
    "learn_scale": False,
    "margin": 0.0,
    "orthogonality": 0.0,
    "alignment_epochs": None,
    # Since version 3
    "shared_epochs": 0,
    "smooth_positions": False,
    "centre_means": False,
    "thinning": False,
    "expert_blocks": None,
    # Since version 4
    "framing": "centre",
    "cascade": False,
    "colours": False,
    "corners": True,
    "routed": False,
    "turn": 0.0,
    "mirror": "yes",
    "further_views": 0,
}
"""What a model did before its recipe had each setting."""


def present_model(stored: Json) -> Json:
    """Give a model's manifest as the present version has it."""
    if stored["version"] == VERSION:
        return stored
    model = {"head": None, "history": [], "precision": "fp32", **stored}
    return model | {
        "version": VERSION,
        "recipe": _RECIPE | model["recipe"] | {"rule": _RULE | model["recipe"]["rule"]},
        "tasks": _tasks(model),
        "history": [{"photos": {}, **change, "tasks": _tasks(change)} for change in model["history"]],
    }


def present_bundle(stored: Json) -> Json:
    """Give a bundle's manifest as the present version has it."""
    if stored["version"] == VERSION:
        return stored
    bundle = {"head": None, "passes": {}, "routed": False, "auto_precision": False, **stored}
    return bundle | {
        "version": VERSION,
        "preprocessing": {"framing": "centre", **bundle["preprocessing"]},
        "graph": {"id": bundle["graph"]["file"], "int8": None, **bundle["graph"]},
        "passes": {name: {"int8": None, **entry} for name, entry in bundle["passes"].items()},
        "rule": _RULE | bundle["rule"],
        "tasks": _tasks(bundle),
    }


def model_arrays(file: Path) -> Arrays:
    """Read one of a model's files. Those written before version 4 are safetensors, and stay so."""
    if file.suffix == ".npz":
        return read_arrays(file)
    from safetensors.numpy import load_file  # a device has no models, and may not have this

    return load_file(file)


def _tasks(holder: Json) -> list[Json]:
    return [
        {"shared_adapter": None, **task}
        | {"classes": list(map(_class, task["classes"])), "statistics": _file_of_each_class(task)}
        for task in holder["tasks"]
    ]


def _class(known: Json) -> Json:
    return {
        "id": known["id"],
        "name": known["name"],
        "background": known.get("background", False),
        "former_names": known.get("former_names", []),
        "lessons": known.get("batches", []),
        "heads": {"find": known["objects"]} if known.get("objects") else {},
    }


def _file_of_each_class(task: Json) -> list[str]:
    """Before version 4, a task could name one file for all its classes, or each of its files once."""
    files, groups = task["statistics"], [known["id"] // _CLASSES_A_FILE for known in task["classes"]]
    if len(files) == len(groups):
        return list(files)
    if len(files) == 1:
        return [files[0]] * len(groups)
    file_of_group = dict(zip(sorted(set(groups)), files, strict=True))
    return [file_of_group[group] for group in groups]
