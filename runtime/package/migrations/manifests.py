"""Bring the manifest of a model or a bundle from versions 1 to 4 to version 5, in memory.

The stored manifest is left as it is: checksums, signatures, ids and updates are all of that one.
"""

from pathlib import Path

from mote_edge.runtime.package.migrations.object_statistics import present_object_statistics
from mote_edge.runtime.system.arrays import read_arrays
from mote_edge.runtime.system.types import Arrays, Json

VERSION = 5

_CLASSES_A_FILE = 4
_AS_OPEN_SET: dict[str, Json] = {
    "whitened-sum": {"routed": False, "balanced": False, "rejection": None},
    "calibrated": {"routed": False, "rejection": "class token"},
    "routed": {"rejection": "class token"},
    "open-set": {},
}
"""Each earlier default rule, as the settings with which "open-set" gives the same answers."""
_RULE: Json = {
    "routed": True,
    "balanced": True,
    "rejection": "five measures",
    "cautious": False,
    "eager": False,
    "patient": False,
    "fitted": True,
    "gamma": None,
}
_ROUTED_WEIGHT = 0.5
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
    # Since version 4
    "framing": "centre",
    "cascade": False,
    "colours": False,
    "corners": True,
    "turn": 0.0,
    "mirror": "yes",
    "further_views": 0,
    # Since version 5
    "small_size": 160,
}
"""What a model did before its recipe had each setting."""
_ROUTED_TRAINING: Json = {"experts": "routed", "held_out": True, "least_photos": 3, "most_photos": 200}


def present_model(stored: Json) -> Json:
    """Give a model's manifest as the present version has it."""
    if stored["version"] == VERSION:
        return stored
    model = {"head": None, "history": [], "precision": "fp32", "cnn_file": None, **stored}
    # Token experts are gone. Their tasks keep their prototypes, as tasks that never had an expert do.
    dropped = {"adapter": None} if model["recipe"]["experts"] == "token" else {}

    def tasks(holder: Json) -> list[Json]:
        return [_task(task) | dropped for task in holder["tasks"]]

    return model | {
        "version": VERSION,
        "recipe": _recipe(model["recipe"]),
        "tasks": tasks(model),
        "history": [{"photos": {}, **change, "tasks": tasks(change)} for change in model["history"]],
    }


def present_bundle(stored: Json) -> Json:
    """Give a bundle's manifest as the present version has it. Its graph holds its experts, of any kind."""
    if stored["version"] == VERSION:
        return stored
    bundle = {"head": None, "passes": {}, "auto_precision": False, **stored}
    return bundle | {
        "version": VERSION,
        "experts": "routed" if bundle.get("routed") else bundle["experts"],
        "preprocessing": {"framing": "centre", **bundle["preprocessing"]},
        "graph": {"id": bundle["graph"]["file"], "int8": None, **bundle["graph"]},
        "passes": {name: {"int8": None, **entry} for name, entry in bundle["passes"].items()},
        "rule": _rule(bundle["rule"]),
        "tasks": list(map(_task, bundle["tasks"])),
    }


def model_arrays(file: Path) -> Arrays:
    """Read one of a model's files. Those written before version 4 are safetensors, and stay so."""
    if file.suffix == ".npz":
        return present_object_statistics(read_arrays(file))
    from safetensors.numpy import load_file  # a device has no models, and may not have this

    return load_file(file)


def _recipe(stored: Json) -> Json:
    kept = {key: value for key, value in stored.items() if key not in ("views", "expert_blocks", "routed")}
    recipe = _RECIPE | kept | {"rule": _rule(stored["rule"])}
    if stored.get("routed"):
        return recipe | {"experts": "routed"}
    if stored["experts"] == "token" and stored["name"] in ("default", "token-experts"):
        rule = recipe["rule"] | {"routed": True, "expert_weight": _ROUTED_WEIGHT}
        return recipe | _ROUTED_TRAINING | {"name": "default", "rule": rule}
    return recipe | {"experts": "full"}


def _rule(stored: Json) -> Json:
    if stored["name"] in _AS_OPEN_SET:
        return _RULE | stored | _AS_OPEN_SET[stored["name"]] | {"name": "open-set"}
    return _RULE | stored | {"expert_weight": _ROUTED_WEIGHT}  # which no other rule reads


def _task(task: Json) -> Json:
    classes, files = list(map(_class, task["classes"])), _file_of_each_class(task)
    return {"shared_adapter": None, **task, "classes": classes, "statistics": files}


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
