"""What a backend needs to know of a bundle: its ONNX file, and which pass of it to run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.system.arrays import read_arrays
from mote_edge.runtime.system.errors import DamagedError, MoteError
from mote_edge.runtime.system.types import Arrays, Json

_Self = TypeVar("_Self", bound="BundleGraph")


@dataclass(frozen=True, kw_only=True)
class BundleGraph:
    folder: Path
    precision: str
    expert_kind: str
    backbone: str
    """The SHA-256 of the weights that it was made from."""
    weights_file: str
    preprocessing: Preprocessing
    graph: Path
    """Its name holds its hash, and it names its weights' files by theirs."""
    full_pass_id: str
    input_name: str
    output_names: dict[str, str]
    """What the graph gives, each with the graph's own name for it."""
    probe_files: tuple[str, str]
    """The self-test's pictures, and the features that they must give."""
    passes: dict[str, Json]
    """The manifest's entry for each pass but the full one, such as "small", "experts" and "boxes"."""
    function: str | None = None
    """The function of the graph's file that is to be run. None is the graph itself."""
    int8_function: str | None = None
    """The same pass in int8, which a CPU may run in place of an fp32 one."""
    takes_experts: bool = False
    """Whether this is the experts' pass, which has a second input."""
    may_be_mapped: bool = True
    """False where others may overwrite its files, which must then be read into memory."""

    def for_pass(self: _Self, name: str) -> _Self:
        """Give one of `passes` as a graph of its own, which any backend can run."""
        entry = self.passes[name]
        return replace(
            self,
            preprocessing=replace(self.preprocessing, size=entry["size"]),
            output_names=entry["outputs"],
            probe_files=(entry["probe"]["inputs"], entry["probe"]["outputs"]),
            function=entry["function"],
            int8_function=entry["int8"],
            takes_experts=name == "experts",
        )

    def in_int8(self: _Self) -> _Self | None:
        function = self.int8_function
        return replace(self, precision="int8", function=function, int8_function=None) if function else None

    @property
    def graph_id(self) -> str:
        """A hash of what is run, and of its weights."""
        return self.function or self.full_pass_id

    @property
    def routed(self) -> bool:
        """Whether its experts are a pass of their own, which a picture takes only when it needs one."""
        return self.expert_kind == "routed"

    def arrays(self, name: str) -> Arrays:
        try:
            return read_arrays(self.folder / name)
        except ValueError as error:
            raise self.damaged(f"{name} cannot be read ({error})") from error

    def damaged(self, cause: str) -> MoteError:
        return DamagedError(f"the bundle in {self.folder} is damaged: {cause}. {IF_DAMAGED}")


IF_DAMAGED = "Copy it again, or make it anew with `mote-edge export build`."
