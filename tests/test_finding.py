import json
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest

from mote_edge import MoteError
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.models.backbone.checkpoints import find_backbone, find_cnn
from mote_edge.models.backbone.cnn_network import boxes_pass
from mote_edge.runtime.data.boxes import Boxed, overlaps
from mote_edge.runtime.encoder.backends.choice import open_runner
from mote_edge.runtime.encoder.backends.runner import BackendError, RunnerOptions
from mote_edge.runtime.encoder.backends.self_test import self_test
from mote_edge.runtime.encoder.backends.tensorrt.builder import build_engine
from mote_edge.runtime.encoder.backends.tensorrt.library import wrap
from mote_edge.runtime.encoder.backends.whole_graph import whole_graph
from mote_edge.runtime.heads.find.box_regression import CNN, DENSE, Sums
from mote_edge.runtime.heads.find.finder import Finder, ObjectClass
from mote_edge.runtime.heads.find.guessing import guess_boxes
from mote_edge.runtime.heads.find.head import object_passes
from mote_edge.runtime.heads.find.marks import Marks, joined, remembered
from mote_edge.runtime.heads.find.passes import CNN_SIZE, Passes
from mote_edge.runtime.heads.find.pasting import Cutout, compose, cut_out
from mote_edge.runtime.heads.find.scoring import mark, score
from mote_edge.runtime.heads.find.sides import fit_sides, side_targets
from mote_edge.runtime.heads.find.statistics import _turned, add_statistics, object_statistics
from mote_edge.runtime.heads.find.tiles import tile_boxes
from mote_edge.runtime.heads.find.views import Thing, lies_at_any_angle, quarter_turns, view
from mote_edge.runtime.package.bundle import Bundle
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.system.arrays import pack_arrays
from tests.miniatures import COLOURS
from tests.test_real_engines import OPS_OF_10_3

GRAPHS = ("dense", "close", "boxes")
TAUGHT = ("red", "green", "blue")


@pytest.fixture(scope="module")
def finding(bundles):
    return lambda precision="fp32": Bundle.open(bundles("full", precision))


@pytest.fixture(scope="module")
def passes(finding):
    graphs = object_passes(finding()).values()
    dense, close, boxes = (open_runner(each, "onnxruntime", RunnerOptions())[1].run for each in graphs)
    dense_size, close_size, _ = (each.preprocessing.size for each in graphs)
    return Passes(dense, dense_size, close, close_size, boxes)


def discs(things, seed=0, shape=(150, 200), radius=11):
    picture = np.random.default_rng(seed).normal(128, 4, (*shape, 3)).astype(np.uint8)
    for colour, x, y in things:
        cv2.circle(picture, (int(x), int(y)), radius, COLOURS[colour], -1)
    boxes = np.array([(x - radius, y - radius, x + radius, y + radius) for _, x, y in things], float)
    return picture, boxes.reshape(-1, 4), [colour for colour, *_ in things]


def pictures_of(colour, seed=0):
    places = np.random.default_rng(seed).integers(25, (175, 125), (5, 2))
    return [Boxed(*discs([(colour, *place)], seed)[:2], np.array([True])) for place in places]


@pytest.fixture(scope="module")
def classes(passes):
    return [
        ObjectClass(index, colour, "discs", object_statistics(pictures_of(colour, index), passes))
        for index, colour in enumerate(TAUGHT)
    ]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_graphs_match_pytorch_and_hold_no_copy_of_the_weights(finding, name, precision):
    view = finding(precision).for_pass(name)
    with closing(open_runner(view, "onnxruntime", RunnerOptions())[1]) as runner:
        assert self_test(runner, view, name) < {"fp32": 2e-3, "fp16": 2e-2, "int8": 0.15}[precision]
    assert view.graph.stat().st_size < 150_000
    assert len(list(view.folder.glob("backbone-*"))) == 1


def test_the_self_test_catches_a_wrong_graph(finding, passes):
    class Mirrored:
        max_batch, precision = 1, "fp32"

        def run(self, pixels):
            return passes.dense(pixels[:, ::-1].copy())

    with pytest.raises(BackendError, match="failed its self-test"):
        self_test(Mirrored(), finding().for_pass("dense"), "it")


def test_training_reads_the_same_maps_as_a_device(passes, backbone):
    pixels = discs(CROWD, 9, (CNN_SIZE, CNN_SIZE))[0][None]
    spec, weights = find_backbone(str(backbone))
    ours = boxes_pass(Backbone(spec, weights, 224, cnn_file=find_cnn(spec, weights)), "cpu", pixels)
    for name, theirs in passes.cnn(pixels).items():
        assert np.allclose(ours[name], theirs, atol=1e-3)


@pytest.mark.parametrize("name", GRAPHS)
def test_openvino_runs_them(finding, name):
    pytest.importorskip("openvino")
    open_runner(finding().for_pass(name), "openvino", RunnerOptions())[1].close()


@pytest.mark.parametrize("name", GRAPHS)
def test_tensorrt_builds_them(finding, name):
    view = finding("fp16").for_pass(name)
    assert {node.op_type for node in onnx.load_from_string(whole_graph(view)).graph.node} <= OPS_OF_10_3
    assert build_engine(wrap(pytest.importorskip("tensorrt_rtx")), view, RunnerOptions())[0]


def test_a_bundle_without_them_says_so(finding):
    bundle = finding()
    with pytest.raises(MoteError, match="cannot find objects"):
        object_passes(Bundle.described(bundle.folder, bundle.manifest | {"passes": {}}))


CROWD = [("red", 30, 30), ("green", 100, 40), ("blue", 170, 110), ("red", 60, 115), ("blue", 120, 90)]


def test_classes_taught_apart_are_found_together(classes, passes):
    picture, *truth = discs(CROWD, 9)
    found = Finder(classes, passes).find(picture)
    assert score([mark(found, *truth)]).overall[:3] == (1, 1, 1)
    record = json.loads(json.dumps(found[0].as_json()))
    assert list(record) == ["box", "label", "state", "class_id", "confidence", "task"]
    assert not Finder(classes, passes).find(discs([])[0])


def counted(passes):
    """Give passes that list each picture of the dense pass, and that list."""
    runs = []
    return replace(passes, dense=lambda pixels: runs.append(pixels) or passes.dense(pixels)), runs


def without_cnn(arrays):
    return {name: each for name, each in arrays.items() if name not in CNN}


def test_the_cnn_finds_clear_things_and_the_dense_pass_joins_it_in_doubt(classes, passes):
    (passes, runs), (picture, truth, _) = counted(passes), discs(CROWD, 9)
    locate = Finder(classes, passes).locate
    alone = locate(picture)
    assert not runs
    both = locate(picture, lambda _: True)
    assert len(runs) == 1
    assert not np.array_equal(alone.boxes, both.boxes)
    for located in (alone, both):
        assert overlaps(truth, located.boxes).max(axis=1).min() > 0.5
    faint = [cv2.addWeighted(picture, share, discs([])[0], 1 - share, 0) for share in (0.2, 0.3, 0.4, 0.5)]
    doubted = sum(locate(each, lambda _: False).doubtful.any() for each in faint)
    assert list(map(locate, faint))
    assert len(runs) - 1 == doubted > 0


def test_one_class_without_the_cnns_sums_keeps_all_on_the_dense_pass(classes, passes):
    picture, *truth = discs(CROWD, 9)
    older = classes[0]._replace(arrays=without_cnn(classes[0].arrays))
    mixed, plain = Finder([older, *classes[1:]], passes), Finder(classes, replace(passes, cnn=None))
    assert mixed.find(picture) == plain.find(picture)
    assert score([mark(mixed.find(picture), *truth)]).overall.f1 == 1
    for batches in ((older.arrays, classes[0].arrays), (classes[0].arrays, older.arrays)):
        assert add_statistics(*batches).keys() == older.arrays.keys()


def test_things_that_the_cnn_cannot_see_are_left_to_the_dense_pass(passes):
    blank = passes.cnn(np.zeros((1, CNN_SIZE, CNN_SIZE, 3), np.uint8))
    blind = replace(passes, cnn=lambda _: blank)
    red = ObjectClass(0, "red", None, object_statistics(pictures_of("red"), blind))
    assert [each.label for each in Finder([red], blind).find(discs([("red", 90, 70)])[0])] == ["red"]


def test_a_removed_class_is_unknown_or_unseen(classes, passes):
    found = Finder(classes[:2], passes).find(discs(CROWD, 9)[0])
    assert sorted(each.label for each in found if each.state == "known") == ["green", "red", "red"]
    picture, boxes, _ = discs([("blue", 90, 70)])
    finder = Finder(classes[:2], passes)
    thing = finder.name(boxes[0], 1, finder.describe(picture, boxes))
    assert (thing.state, thing.label, thing.class_id) == ("unknown", None, None)


def test_a_class_depends_on_its_pictures_alone(classes, passes):
    assert pack_arrays(object_statistics(pictures_of("red"), passes)) == pack_arrays(classes[0].arrays)


def test_batches_add_up_and_grow_no_larger(classes, passes):
    first, second = classes[0].arrays, classes[2].arrays
    both = add_statistics(first, second)
    assert len(pack_arrays(both)) == len(pack_arrays(first))
    for names in (DENSE, CNN):
        for ours, parts in zip(Sums.stored([both], names), Sums.stored([first, second], names), strict=True):
            assert np.abs(ours - parts).max() < 2e-3 * np.abs(ours).max()
    found = Finder([ObjectClass(0, "either", None, both), classes[1]], passes).find(discs(CROWD, 9)[0])
    assert sorted(each.label for each in found) == ["either"] * 4 + ["green"]


def test_much_background_hides_what_it_shows_and_no_more(classes, passes):
    clutter = [each._replace(boxes=each.boxes[:0], own=each.own[:0]) for each in pictures_of("blue")]
    arrays = object_statistics(clutter, passes)
    background, picture = ObjectClass(9, "tray", None, arrays), discs([("blue", 50, 50), ("red", 130, 90)])[0]
    assert len(Finder(classes, passes).find(picture)) == 2
    assert [each.label for each in Finder(classes + [background] * 320, passes).find(picture)] == ["red"]
    assert add_statistics(arrays, classes[0].arrays).keys() == classes[0].arrays.keys()
    with pytest.raises(MoteError, match="no class has been taught with boxes"):
        Finder([background], passes)


def test_tiles_find_small_things_once(classes, passes):
    things = [(TAUGHT[index % 3], 30 + 55 * index, 40 + 35 * (index % 3)) for index in range(11)]
    picture, *truth = discs(things, shape=(150, 640))
    whole, tiled = (
        score([mark(Finder(classes, passes, n).find(picture), *truth)]).overall.f1 for n in (1, 4)
    )
    assert whole < tiled == 1
    with pytest.raises(MoteError, match="outside 1 to 8"):
        tile_boxes(10, 10, 9)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3)])
def test_any_shape_of_picture_is_taken(classes, passes, shape):
    picture = np.full((*shape, 3), COLOURS["red"], np.uint8)
    boxes = Finder(classes, passes, 2).find(picture).boxes
    assert ((boxes >= 0) & (boxes <= shape[::-1] * 2)).all()
    arrays = object_statistics([Boxed(picture, np.array([[0.0, 0, 1, 1]]), np.array([True]))], passes)
    assert all(np.isfinite(each).all() for each in arrays.values())


def test_the_box_of_a_lone_thing_is_guessed(passes):
    shown = [discs([("red", x, 70)], x, radius=30) for x in (60, 100, 140)]
    boxes = guess_boxes([picture for picture, *_ in shown], passes)
    assert overlaps(boxes, np.vstack([each[1] for each in shown])).diagonal().min() > 0.5


def test_a_taught_background_is_not_guessed(passes):
    picture, boxes, _ = discs([("red", 55, 70), ("blue", 145, 70)], radius=30)
    for other, box in zip((("blue", 145, 70), ("red", 55, 70)), boxes, strict=True):
        assert overlaps(guess_boxes([picture], passes, [discs([other], radius=30)[0]]), box[None]) > 0.5


def test_things_that_pass_are_counted(classes, passes):
    follower, items = Follower(Finder(classes, passes)), []
    for frame in range(55):
        things = [(colour, 7 * frame - 50 * index, 50 + 20 * index) for index, colour in enumerate(TAUGHT)]
        items += follower.see(discs(things, frame)[0], frame / 10)[1]
    assert [item.label for item in items + follower.finish()] == list(TAUGHT)


def bars(angles):
    """Pictures of a red bar, each at an angle."""
    for seed, angle in enumerate(angles):
        picture, corners = discs([], seed)[0], cv2.boxPoints(((100, 75), (90, 24), angle))
        cv2.fillConvexPoly(picture, np.rint(corners).astype(np.int32), COLOURS["red"])
        yield Thing(picture, np.concatenate([corners.min(axis=0), corners.max(axis=0)]).astype(float))


@pytest.mark.parametrize(
    ("angles", "expected"), [(range(38, 50, 2), False), (range(20, 180, 20), True), ((45, 135), False)]
)
def test_the_examples_say_whether_a_class_lies_at_any_angle(angles, expected):
    def close(pixels):  # a backbone that sees where things are, as a random one does not
        small = np.array(
            [cv2.resize(each, (4, 4), interpolation=cv2.INTER_AREA) for each in pixels], np.float32
        )
        return dict.fromkeys(("summary", "tokens"), small.reshape(len(pixels), 1, -1) - 128)

    passes, views = Passes(None, 0, close, 48), [view(each, 48) for each in bars(angles)]
    assert lies_at_any_angle(passes.describe(views), passes.describe(quarter_turns(views))) == expected


def test_a_turned_view_is_framed_by_the_things_outline():
    (slanted,), (level,) = bars([45]), bars([0])
    outlined = slanted._replace(outline=cut_out(*slanted[:2]).outline)
    tight, loose, wanted = (
        (view(thing, 48, angle)[..., 0] > 180).mean()
        for thing, angle in ((outlined, 45), (slanted, 45), (level, 0))
    )
    assert loose < wanted / 2
    assert tight == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("shape", [(150, 200), (100, 300)])
def test_a_turned_picture_keeps_its_boxes_and_a_long_one_its_shape(shape):
    picture, boxes, _ = discs([("red", 40, 30)], shape=shape)
    every = [_turned(Boxed(picture, boxes, np.array([True])), quarters) for quarters in range(4)]
    for turned, (box,), _ in every:
        ys, xs = np.nonzero(turned[..., 1] < 60)
        assert box == pytest.approx([xs.min(), ys.min(), xs.max(), ys.max()], abs=1)
    assert len({each.picture.shape for each in every}) == (2 if shape == (150, 200) else 1)


def test_one_marked_thing_does_not_outweigh_a_batch(classes, passes):
    batch, one = classes[0].arrays, object_statistics(pictures_of("blue")[:1], passes)
    moved, apart = (
        np.linalg.norm(each["means"] - batch["means"]) for each in (add_statistics(batch, one), one)
    )
    assert moved == pytest.approx(apart / 6, rel=0.01)


def test_a_loose_box_is_moved_to_the_sides_of_its_own_thing():
    true = np.array([[0.1, 0.2, 0.4, 0.8], [0.55, 0.3, 0.95, 0.55]])
    loose = true + np.array([[-0.05, 0.1, 0.05, -0.1], [0.06, -0.04, -0.06, 0.04]])
    boxes, clearness = fit_sides(np.vstack([loose, [0.6, 0.75, 0.9, 0.95]]), side_targets(true, 22), 22)
    assert np.abs(boxes[:2] - true).max() < 0.015
    assert clearness[2] < 0.1 < 0.5 < clearness[:2].min()


def test_a_pasted_box_bounds_what_is_left_in_sight():
    square = Cutout(np.full((60, 60, 4), 255, np.uint8), traced=False)
    ground, cut = Boxed(np.zeros((200, 200, 3), np.uint8), np.zeros((0, 4)), np.zeros(0, bool)), 0
    for seed in range(10):
        picture, boxes, pasted = compose(ground, [square], np.random.default_rng(seed))
        assert len(boxes) == len(pasted)
        for x0, y0, x1, y1 in boxes.astype(int):
            cut += abs((x1 - x0) - (y1 - y0)) > 4 and min(x0, y0) > 0 and max(x1, y1) < 200
            picture[y0:y1, x0:x1] = 0
        assert picture.max() < 170  # only soft rims lie outside the boxes
    assert cut


def marked(kind, seed, views=40):
    """Views of things that differ much by their pattern, and in two tokens by their mark."""
    patterns, marks = np.random.default_rng(0).normal(size=(2, 6, 36))
    random = np.random.default_rng(seed)
    tokens = patterns[random.integers(6, size=views), None] + random.normal(0, 0.3, (views, 64, 36))
    for each in tokens:
        each[random.choice([18, 21, 27, 36, 42, 45], 2, replace=False)] = marks[kind]
    return (tokens / 6).astype(np.float32)


def test_a_small_mark_tells_classes_apart_wherever_it_is():
    marks = Marks([remembered(marked(kind, kind)) for kind in range(4)])
    for among in ([3, 0, 2], [1, 3]):
        for place, kind in enumerate(among):
            assert {marks(marks.whitened(view[None]), among).argmax() for view in marked(kind, 9, 10)} == {
                place
            }


def test_kept_tokens_have_no_places_and_batches_share_the_room():
    tokens = marked(0, 0)
    first, second = remembered(tokens), remembered(marked(1, 1))
    assert np.array_equal(first["view_signs"], remembered(tokens[:, ::-1])["view_signs"])
    means = joined(first, second, 0.25)["view_means"]
    assert [(means == each["view_means"]).all(axis=(1, 2)).sum() for each in (first, second)] == [30, 10]
