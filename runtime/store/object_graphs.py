"""A bundle's graphs for finding objects, each as a bundle of its own that any backend can run."""

from dataclasses import replace
from typing import Literal

from mote_edge.runtime.store.bundle import BUNDLE, Bundle
from mote_edge.runtime.system.errors import MoteError


def object_graph(bundle: Bundle, name: Literal["dense", "close"]) -> Bundle:
    if not bundle.manifest.get("object_graphs"):
        raise MoteError(
            f"the bundle in {bundle.folder} is from an earlier release, and cannot find objects. Export it "
            "again with `mote-edge export build`, or teach another --bundle."
        )
    with BUNDLE.parsing(bundle.folder):
        entry = bundle.manifest["object_graphs"][name]
        probes = entry["probe"]["inputs"], entry["probe"]["outputs"]
        if unlisted := {entry["file"], *probes} - set(bundle.manifest["files"]):
            raise BUNDLE.damaged(bundle.folder, f"{min(unlisted)} has no checksum")
        return replace(
            bundle,
            preprocessing=replace(bundle.preprocessing, size=entry["size"]),
            graph=bundle.folder / entry["file"],
            output_names={output: output for output in entry["outputs"]},
            probe_files=probes,
        )
