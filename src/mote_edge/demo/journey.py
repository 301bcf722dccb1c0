"""Learn three tasks, stream a clip, and inspect a part."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from mote_edge.demo.drawings import draw_dataset
from mote_edge.demo.inspecting import show_defect
from mote_edge.demo.sample import TEST_PHOTOS, TRAIN_PHOTOS, sample_dataset
from mote_edge.demo.teaching import teach_tasks
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.runtime.classes.database import TAUGHT_FOLDER
from mote_edge.runtime.classes.store import ExampleStore
from mote_edge.runtime.data.images import read_image
from mote_edge.runtime.data.resizing import resize_and_crop
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.integrations.video import AnnotatedVideo, open_video
from mote_edge.runtime.package.manifest import manifest_bytes
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.datasets import cut_into_tasks

_TASKS = 3
_SEED = 1993
_FPS = 10
_CLIP_SIDE = 360
_DEFECT = "defect.jpg"
_MARKER = ".mote-demo"
"""Marks a folder as the demo's, and holds the manifests of what it learned, as it left them."""


def run_demo(data: Path | None, out: Path, backbone: str | None, *, teach: bool = False) -> None:
    if not teach:
        from mote_edge.demo.training import train_tasks  # which needs torch

    sample = None if data is None else sample_dataset(data)
    if backbone or not teach:
        find_backbone(backbone or DEFAULT_BACKBONE)  # fails, if it will, before anything is cleared
    _start_afresh(out, data)
    if sample is None:
        say(f"No photos were given, so the demo draws its own pictures, in {out / 'drawings'}.")
        say("They are easier than photos: try --data with a folder of your own.")
        draw_dataset(out / "drawings", TRAIN_PHOTOS, TEST_PHOTOS)
        sample = sample_dataset(out / "drawings")
    else:
        photos = count(sum(map(len, sample[0].values())), "photo")
        say(f"To stay short, the demo learns from {photos} of {count(len(sample[0]), 'class')} in {data}.")
    train, test = sample
    tasks = cut_into_tasks(train, min(_TASKS, len(train)), _SEED)
    if teach:
        steps = teach_tasks(tasks, test, out, backbone)
    else:
        steps = train_tasks(tasks, test, out, backbone, "Drawn pictures" if data is None else "Your photos")
    for _ in steps:
        (out / _MARKER).write_bytes(_learned(out))
    say("Streaming a clip of unseen pictures through the bundle.")
    _write_clip(test, out / "clip.mp4")
    with (
        closing(Pipeline(out / "bundle")) as pipeline,
        closing(Feeds([SourceSettings(str(out / "clip.mp4"))])) as feeds,
        closing(AnnotatedVideo(out / "annotated.mp4", feeds.all[0].name, live=False)) as video,
    ):
        Stream(feeds, Unchanging(pipeline), [video], StreamSettings()).run()
        if fault := video.poll():
            raise MoteError(f"cannot write {video.name}: {fault}. Check the free space.")
    files = ["annotated.mp4"] + ["accuracy.png"] * (not teach)
    files += [_DEFECT] * show_defect(out / "bundle", out / _DEFECT)
    say(f"Done. See {' and '.join(str(out / name) for name in files)}.")


def _start_afresh(out: Path, data: Path | None) -> None:
    """Clear what an earlier demo wrote, and nothing else."""
    if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
        raise MoteError(f"{out} holds files that are not the demo's. Give --out another folder.")
    if (learned := _learned(out)) and learned != (out / _MARKER).read_bytes():
        raise MoteError(
            f"what {out} knows has changed since the demo made it. Move it, or give --out another folder."
        )
    for name in ("accuracy.png", _DEFECT):
        (out / name).unlink(missing_ok=True)
    for name in ("model", "bundle", "drawings") if data is None else ("model", "bundle"):
        shutil.rmtree(out / name, ignore_errors=True)
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _learned(out: Path) -> bytes:
    taught, version = out / "bundle" / TAUGHT_FOLDER, ""
    with suppress(MoteError), closing((store := ExampleStore(taught)).database):
        version = store.version
    return (manifest_bytes(out / "model") or b"") + (version.encode() or manifest_bytes(taught) or b"")


def _write_clip(test: ClassPhotos, path: Path) -> None:
    """Pan over one photo of each class, for a second each."""
    writer = open_video(path, _FPS, np.empty((_CLIP_SIDE, _CLIP_SIDE, 3), np.uint8))
    try:
        for photos in filter(None, test.values()):
            picture = resize_and_crop(read_image(photos[0].path), _CLIP_SIDE + 2 * _FPS, 1.0)[
                _FPS:-_FPS, :, ::-1
            ]
            for left in range(0, 2 * _FPS, 2):
                writer.write(np.ascontiguousarray(picture[:, left : left + _CLIP_SIDE]))
    finally:
        writer.release()
