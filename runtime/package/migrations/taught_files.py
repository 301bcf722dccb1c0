"""Version 1 of the taught file, which had one row of statistics for each batch, to the present one."""

from mote_edge.runtime.classes.examples import FIND, LABEL
from mote_edge.runtime.heads.find.summaries import ObjectArrays, find_space
from mote_edge.runtime.package.migrations.object_statistics import present_object_statistics
from mote_edge.runtime.system.types import Arrays, Json


def present_taught_file(index: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    if index["version"] > 1:
        return index, arrays
    present = {f"{LABEL}/settings": arrays["preprocessing"], f"{LABEL}/probes": arrays["probes"]}
    rows = {
        key: part
        for key, part in arrays.items()
        if key.split(".")[0] not in ("objects", "preprocessing", "probes")
    }
    for place in range(len(index["batches"])):
        present |= {f"{place}/{LABEL}/{key}": part[place : place + 1] for key, part in rows.items()}
    for number, _ in enumerate(boxed := index.get("objects", ())):
        prefix = f"objects.{number}."
        own = {key.removeprefix(prefix): part for key, part in arrays.items() if key.startswith(prefix)}
        own = present_object_statistics(own)
        present |= {f"{len(index['batches']) + number}/{FIND}/{key}": part for key, part in own.items()}
        found = ObjectArrays.from_arrays(own)
        present |= {f"{FIND}/{key}": part for key, part in find_space(found.backbone, found.recipe).items()}
    fields = ("name", "class_id", "background", "photos")
    lessons = [
        {"key": each["id"], **{key: each[key] for key in fields}} for each in (*index["batches"], *boxed)
    ]
    return {"backbone": index["backbone"], "lessons": lessons}, present
