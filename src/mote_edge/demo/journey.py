"""Learn three tasks, export after each, and stream a clip."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np

from mote_edge.demo.drawings import draw_dataset
from mote_edge.demo.plot import plot_accuracy
from mote_edge.demo.sample import TEST_PHOTOS, TRAIN_PHOTOS, sample_dataset
from mote_edge.export.writer import export_bundle
from mote_edge.models.backbone.checkpoints import find_backbone
from mote_edge.models.backbone.spec import DEFAULT_BACKBONE
from mote_edge.runtime.media.images import read_image
from mote_edge.runtime.media.resizing import resize_and_crop
from mote_edge.runtime.serving.pipeline import Pipeline
from mote_edge.runtime.store.manifest import MANIFEST
from mote_edge.runtime.stream.loop import Stream, StreamSettings, Unchanging
from mote_edge.runtime.stream.outputs.video import AnnotatedVideo, open_video
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import say
from mote_edge.runtime.system.wording import count
from mote_edge.train.data.checking import ClassPhotos
from mote_edge.train.data.datasets import cut_into_tasks
from mote_edge.train.sequence import learn_sequence
from mote_edge.train.trainer import TrainOptions, training

_TASKS = 3
_FPS = 10
_CLIP_SIDE = 360
_MARKER = ".mote-demo"
"""Marks a folder as the demo's, and holds the manifest of the model as the demo left it."""


def run_demo(data: Path | None, out: Path, backbone: str | None) -> None:
    sample = None if data is None else sample_dataset(data)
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
    options, steps = TrainOptions(backbone=backbone), []
    with training(out / "model", options) as trainer:
        for step in learn_sequence(
            trainer, cut_into_tasks(train, min(_TASKS, len(train)), options.seed), test
        ):
            shutil.copyfile(out / "model" / MANIFEST, out / _MARKER)
            export_bundle(trainer.model, out / "bundle")
            names = ", ".join(known.name for known in step.task.classes)
            say(f"{step.task.name}: learned {names}, and exported")
            if step.accuracy:
                unseen = count(step.test_photos, "unseen picture")
                say(f"  {step.accuracy['default']:.0%} right on {unseen} of all classes so far")
            steps.append(step)
    plot_accuracy(steps, "Drawn pictures" if data is None else "Your photos", out / "accuracy.png")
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
    say(f"Done. See {out / 'annotated.mp4'} and {out / 'accuracy.png'}.")


def _start_afresh(out: Path, data: Path | None) -> None:
    """Clear what an earlier demo wrote, and nothing else."""
    if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
        raise MoteError(f"{out} holds files that are not the demo's. Give --out another folder.")
    manifest = out / "model" / MANIFEST
    if manifest.exists() and manifest.read_bytes() != (out / _MARKER).read_bytes():
        raise MoteError(
            f"{out / 'model'} has changed since the demo made it. Move it, or give --out another folder."
        )
    for name in ("model", "drawings") if data is None else ("model",):
        shutil.rmtree(out / name, ignore_errors=True)
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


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
