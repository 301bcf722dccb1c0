"""The demo's inspection: it learns good gears, and is shown one with a crack."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from mote_edge.demo.drawings import gear_in_a_fixture
from mote_edge.runtime.data.images import as_jpeg
from mote_edge.runtime.data.sheets import GREEN, RED, draw_box
from mote_edge.runtime.data.teaching_photos import Photo
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.device.teacher import Teaching, teach
from mote_edge.runtime.heads.inspect.heat import draw_inspection
from mote_edge.runtime.heads.inspect.surface import PASS
from mote_edge.runtime.integrations.console import describe_inspection
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.system.progress import say

_GOOD = 12


def show_defect(folder: Path, out: Path) -> bool:
    """Give whether the bundle can inspect. The gears are taught apart, so that it stays as it is."""
    if PASS not in (bundle := Bundle.open(folder)).passes:
        return False
    say(f"Inspecting: it learns {_GOOD} drawings of good gears, and is then shown two more.")
    random, pictures = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as apart, closing(Pipeline(bundle, folder=Path(apart))) as pipeline:
        good = [Photo(gear_in_a_fixture(random), "a drawing") for _ in range(_GOOD)]
        teach(pipeline, {"brass gear": good}, Teaching(inspect=True, new=True))
        for words, cracked in (("a good one", False), ("one with a crack", True)):
            pictures.append(picture := gear_in_a_fixture(random, cracked=cracked))
            verdict, _ = pipeline.inspect(picture, pipeline.classify(picture))
            say(f"  {words}:{describe_inspection(verdict)}")
            draw_inspection(picture, verdict)
            draw_box(picture, np.array(verdict.box), *(("pass", GREEN) if verdict else ("REJECT", RED)))
    out.write_bytes(as_jpeg(np.hstack(pictures)))
    return True
