"""Photos whose meaning is at one side, in their handedness, or in 2% of a fixed scene."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from mote_edge import Classifier, ModelFolder, MoteError, read_image
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.network import Network
from mote_edge.models.recipe import RECIPES
from mote_edge.runtime.data.folders import find_photos
from mote_edge.runtime.data.preprocessing import Preprocessing
from mote_edge.runtime.data.resizing import Whole, resize
from mote_edge.runtime.heads.label.framing import choose_framing
from mote_edge.runtime.heads.label.mirroring import mirror_pairs
from mote_edge.runtime.stream.stillness import StillGate
from mote_edge.train.data.augmentation import Augmentation
from tests.hard_scenes import arrow, at_one_side, noisy, write_set, yard
from tests.miniatures import manifest, picture, write_classes, write_photo
from tests.scenes import scene, shared, write_clip

PREPROCESSING = Preprocessing(32, 0.875, (0.5,) * 3, (0.5,) * 3)
COLOURS, STATES = ("blue", "red"), ("open", "shut")


def wide(colour, seed, thirds=(0, 2)):
    return at_one_side(picture(colour, seed)[:, :48], seed, thirds)


def mean_colour(pixels):
    return pixels.mean(axis=(1, 2))


@pytest.fixture
def add(cli, backbone, tmp_path):
    def run(photos, *flags):
        return cli(
            "train",
            "add",
            photos,
            "--model",
            tmp_path / "model",
            "--backbone",
            backbone,
            "--epochs",
            1,
            *flags,
        )

    return run


def test_wide_photos_are_seen_whole_in_training_and_in_the_stream(cli, add, tmp_path):
    bundle, test = tmp_path / "bundle", write_set(tmp_path / "test", wide, COLOURS, 5, seed=500)
    assert (
        "sees every picture whole"
        in add(write_set(tmp_path / "a", wide, COLOURS, 12), "--export", bundle).err
    )
    assert manifest(bundle)["preprocessing"]["framing"] == "whole"
    assert cli("eval", test, "--bundle", bundle, "--json").records[0]["accuracy"] == 1
    records = cli("stream", "--source", test, "--bundle", bundle, "--json").records
    assert [each["top"][0]["label"] for each in records if "top" in each] == ["blue"] * 5 + ["red"] * 5
    add(write_classes(tmp_path / "b", ["pink"]), "--framing", "centre").refused("--framing whole")


@pytest.mark.parametrize(("framing", "draw"), [("centre", wide), ("whole", picture)])
def test_the_flag_wins_over_the_photos(add, tmp_path, framing, draw):
    add(write_set(tmp_path / "a", draw, COLOURS, 6), "--framing", framing, "--export", tmp_path / "bundle")
    assert manifest(tmp_path / "bundle")["preprocessing"]["framing"] == framing


def test_a_model_that_takes_the_centre_says_what_later_photos_need(add, tmp_path):
    assert "central square" not in add(write_classes(tmp_path / "a", ["green", "pink"])).err
    assert "another --model with --framing whole" in add(write_set(tmp_path / "b", wide, COLOURS, 6)).err
    assert manifest(tmp_path / "model")["recipe"]["framing"] == "centre"


def at_the_edge(colour, seed):
    frame = noisy(np.full((90, 160, 3), 120), seed)
    frame[20:68, :32] = picture(colour, seed)[:, :32]
    return frame[:, ::-1].copy() if seed % 2 else frame


def amid_clutter(colour, seed):
    frame = np.full((48, 240, 3), np.random.default_rng(seed).integers(256, size=3), np.uint8)
    frame[:, 96:144] = picture(colour, seed)[:, :48] // 4
    return frame


@pytest.mark.parametrize(
    ("draw", "names", "photos", "framing"),
    [
        (picture, COLOURS, 10, "centre"),
        (lambda _, seed: scene(seed), COLOURS, 10, "centre"),
        (lambda *each: picture(*each)[:24, :24], COLOURS, 4, "square"),
        (lambda *each: picture(*each)[:, :48], COLOURS, 4, "centre"),
        (at_the_edge, COLOURS, 12, "whole"),
        (wide, COLOURS[:1], 1, "whole"),
        (amid_clutter, COLOURS, 16, "centre"),
        (lambda *each: wide(*each).view(Whole), COLOURS, 4, "centre"),
        (lambda *each: yard(*each, (0.05, 0.1)), STATES, 1, "whole"),
        (lambda *each: yard(*each, (0.85, 0.7), "faint"), STATES, 3, "whole"),
        (yard, STATES, 3, "centre"),
    ],
)
def test_the_framing_that_photos_need(draw, names, photos, framing):
    sample = [[draw(name, 100 * place + seed) for seed in range(photos)] for place, name in enumerate(names)]
    assert choose_framing(sample, PREPROCESSING, mean_colour) == framing


def test_the_square_framing_keeps_all_of_the_short_side_and_its_shape():
    frame = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    assert (replace(PREPROCESSING, framing="square")(frame) == frame[:, 8:40, ::-1]).all()


@pytest.mark.parametrize(
    ("names", "flags", "mirrored"),
    [
        (("left", "right"), (), False),
        (("left", "right"), ("--mirror", "yes"), True),
        (COLOURS, (), True),
        (COLOURS, ("--mirror", "no"), False),
    ],
)
def test_which_tasks_get_mirrored_views(add, tmp_path, monkeypatch, names, flags, mirrored):
    def draw(name, seed):
        return (
            picture(name, seed)
            if name in COLOURS
            else noisy(scene(1)[:, :: 1 if name == "left" else -1], seed)
        )

    seen, apply, ramp = [], Augmentation.apply, np.tile(np.arange(64, dtype=np.uint8)[:, None], (48, 1, 3))

    def watched(self, photo, size, seed):
        view = apply(self, ramp, size, seed)
        seen.append(view[0, 0, 0] > view[0, -1, 0])
        return apply(self, photo, size, seed)

    monkeypatch.setattr(Augmentation, "apply", watched)
    result = add(write_set(tmp_path / "a", draw, names, 8), "--experts", "full", *flags)
    assert (len(seen) > 10, any(seen)) == (True, mirrored)
    assert ("left and right look like mirror images" in result.err) == (not mirrored and not flags)


def test_the_real_backbone_sees_that_arrows_mirror_each_other_and_groceries_do_not(dinov2):
    backbone = Backbone(*dinov2, 84, RECIPES["default"].reading)
    network = Network(backbone)
    judge = backbone.preprocessing, lambda pixels: network.features(pixels, None).descriptor
    arrows = [
        [arrow(way, 100 * place + seed) for seed in range(8)] for place, way in enumerate(("left", "right"))
    ]
    assert mirror_pairs(arrows, *judge) == [(0, 1)]
    milks = sorted(shared("grocery/train").glob("Arla*"))[:3]
    sample = [[read_image(path)[20:281] for path in find_photos(each)[:12:2]] for each in milks]
    assert (mirror_pairs(sample, *judge), choose_framing(sample, *judge)) == ([], "centre")


@pytest.mark.parametrize("kind", ["bars", "faint"])
def test_a_small_gate_is_kept_and_seen(cli, tmp_path, kind):
    frames = [yard(state, seed, kind=kind, light=0) for state in STATES * 2 for seed in range(4)]
    assert (
        cli("capture", "gate", "--source", write_clip(tmp_path / "a.mp4", frames), "--out", tmp_path).status
        == 0
    )
    assert len(find_photos(tmp_path / "gate")) == 2
    gate = StillGate(8)
    assert [gate.is_still(resize(each, 224), 0, "") for each in frames] == [False, True, True, True] * 4


def test_a_small_gate_is_learned_and_only_a_true_copy_is_warned_of(add, tmp_path):
    def draw(state, seed):
        return yard(state, seed, (0.05, 0.1), "faint", light=0)

    photos = write_set(tmp_path / "a", draw, STATES, 6)
    assert "two classes" not in add(photos, "--export", tmp_path / "bundle").err
    with Classifier(tmp_path / "bundle") as classifier:
        assert [classifier.classify(draw(state, 77)).top[0].label for state in STATES] == list(STATES)
    copy = cv2.resize(read_image(photos / "open" / "0.jpg"), (320, 180), interpolation=cv2.INTER_AREA)
    write_photo(photos / "open" / "copy.jpg", copy).rename(photos / "shut" / "copy.jpg")
    warned = [
        line for line in add(photos, "--model", tmp_path / "other").err.splitlines() if "two classes" in line
    ]
    assert warned
    assert all("copy.jpg" in line for line in warned)


def test_python_takes_the_same_settings(backbone, tmp_path):
    ModelFolder(tmp_path / "model", backbone=backbone, epochs=0, framing="whole", mirror="no").add(
        write_classes(tmp_path / "a", COLOURS)
    )
    assert {"framing": "whole", "mirror": "no"}.items() <= manifest(tmp_path / "model")["recipe"].items()
    with pytest.raises(MoteError, match="centre, square, whole"):
        ModelFolder(tmp_path, framing="all")


def test_unknown_frames_keep_both_states_of_a_gate_once(cli, blank, tmp_path):
    for seed, state in enumerate(("open", "shut", "open", "shut")):
        write_photo(tmp_path / "frames" / f"{seed}.png", yard(state, seed))
    cli("stream", "--source", tmp_path / "frames", "--bundle", blank, "--save-unknown", tmp_path / "unsure")
    assert len(list((tmp_path / "unsure").glob("*.jpg"))) == 2
