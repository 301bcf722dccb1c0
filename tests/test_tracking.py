from collections import Counter

import numpy as np
import pytest

from mote_edge import MoteError
from mote_edge.runtime.data.boxes import areas, inside
from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.heads.find.locating import Located
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.stream.tracking.items import Line

FRAME = np.zeros((100, 100, 3), np.uint8)
MIDDLE = Line.parse("0.5,0,0.5,1")
LABELS = "abc"


class Script:
    """Stands in for a finder, so that a test says what is seen."""

    def __init__(self, confidence=1.0):
        self.confidence, self.closer_looks = confidence, 0
        self.strengths, self.doubts, self._kind_in = [0.8], [], {}

    def show(self, boxes, kinds):
        self.boxes, self.kinds = np.reshape(boxes, (-1, 4)), np.array(kinds, int)
        self._kind_in |= {(box * 100).tobytes(): kind for box, kind in zip(self.boxes, kinds, strict=True)}

    def locate(self, picture, doubt):
        appearances = np.sqrt((np.eye(3)[self.kinds] + 0.5) / 2.5)
        located = Located(self.boxes * 100, np.resize(self.strengths, len(self.boxes)), appearances)
        self.doubts.append(doubt(located))
        return located

    def describe(self, picture, boxes):
        self.closer_looks += len(boxes)
        return np.eye(3)[[self._kind_in[box.tobytes()] for box in boxes]]

    def name(self, box, strength, views):
        best = int(np.sum(views, axis=0).argmax())
        return Found(tuple(box), LABELS[best], "known", best, self.confidence)


def belt(follower, script, events, things=24, speed=0.03):
    """Run things by, with gaps down to none. `events` says what is the matter at a frame."""
    random = np.random.default_rng(1)
    fronts = -np.cumsum(0.15 + random.choice([0, 0, 0.03, 0.2], things))
    kinds, travelled, items, frame = random.integers(3, size=things), 0.0, [], 0
    while travelled + fronts[-1] < 1.5:
        frame += 1
        event = events(frame)
        travelled += speed * ("stop" not in event)
        if "drop" in event:
            continue
        whole = np.array([[x - 0.15, 0.4, x, 0.6] for x in fronts + travelled])
        boxes = inside(whole + random.normal(0, 0.006, whole.shape), 1, 1)
        seen = (areas(boxes) > 0.4 * areas(whole)) & (random.random(things) > 0.05)
        seen &= ("hand" not in event) | (np.abs(whole[:, 0] - 0.42) > 0.2)
        script.show(boxes[seen], kinds[seen])
        items += follower.see(FRAME, frame / 10)[1]
    return items + follower.finish(), [LABELS[kind] for kind in kinds]


EVENTS = {
    "steady": lambda frame: "",
    "a long stop": lambda frame: "stop" * (60 < frame < 130),
    "drop-outs": lambda frame: "drop" * (frame % 50 > 38),
    "a drop-out in a stop": lambda frame: "stop" * (60 < frame < 130) + "drop" * (70 < frame < 125),
    "a stop in a drop-out": lambda frame: "stop" * (65 < frame < 130) + "drop" * (60 < frame < 125),
    "hands": lambda frame: "hand" * (frame % 40 > 28),
    "a hand over a stop": lambda frame: "stop" * (60 < frame < 130) + "hand" * (55 < frame < 78),
}


@pytest.mark.parametrize("line", [None, MIDDLE])
@pytest.mark.parametrize("events", EVENTS)
def test_each_thing_on_a_belt_counts_once(events, line):
    script = Script()
    items, labels = belt(Follower(script, line=line), script, EVENTS[events])
    assert Counter(item.label for item in items) == Counter(labels)
    assert len({item.id for item in items}) == len(items)
    assert {item.direction for item in items} == {"right" if line else None}
    assert script.closer_looks <= 3 * len(labels)


def test_a_name_improves_as_views_add_up():
    script, labels = Script(confidence=0.5), []
    follower = Follower(script)
    for frame, seems in enumerate([1, 1, 1, 2, 2, 0, 2, 1, 2]):
        script.show([0.1 + 0.04 * frame, 0.4, 0.3 + 0.04 * frame, 0.6], [seems])
        labels += [each.label for each in follower.see(FRAME, frame / 5)[0]]
    assert ("".join(labels), follower.finish()[0].label) == ("bbccccc", "c")


def walk(follower, script, xs, y=0.5):
    items = []
    for frame, x in enumerate(xs):
        script.show([x - 0.1, y - 0.1, x + 0.1, y + 0.1], [0])
        items += follower.see(FRAME + frame % 256, frame / 10)[1]
    return items + follower.finish()


def test_crossings_have_a_direction_and_a_tremor_on_the_line_is_none():
    script, there = Script(), np.linspace(0.2, 0.8, 15)
    xs = [*there[:7], *[0.48, 0.52] * 20, *there[7:], *there[::-1]]
    assert [(item.id, item.direction) for item in walk(Follower(script, line=MIDDLE), script, xs)] == [
        (1, "right"),
        (1, "left"),
    ]
    assert not walk(Follower(script, line=Line.parse("0.5, 0, 0.5, 0.3")), script, there)


@pytest.mark.parametrize(("start", "directions"), [(0.48, ["right"]), (0.52, [])])
def test_a_thing_first_seen_on_the_line_counts_if_its_centre_has_yet_to_cross(start, directions):
    script = Script()
    items = walk(Follower(script, line=MIDDLE), script, np.linspace(start, 0.8, 12))
    assert [item.direction for item in items] == directions


def test_an_item_has_its_time_and_picture_and_a_flicker_is_none():
    script = Script()
    (item,) = walk(Follower(script, pictures=True, first_id=7), script, [0.5] * 21)
    assert (item.id, item.seconds, item.picture.shape) == (7, 2, (20, 20, 3))
    assert not walk(Follower(script), script, [0.5] * 2)


def test_a_new_model_keeps_the_tracks_and_names_them_again():
    old, new = Script(), Script()
    old.show([0.4, 0.4, 0.6, 0.6], [0]), new.show([0.4, 0.4, 0.6, 0.6], [1])
    follower = Follower(old)
    results = [follower.see(FRAME, frame / 10) for frame in range(5)]
    follower.use(new)
    results.append(follower.see(FRAME, 0.5))
    assert [(each.track, each.label) for found, _ in results[-2:] for each in found] == [(1, "a"), (1, "b")]
    assert not any(items for _, items in results)
    assert [(item.id, item.label) for item in follower.finish()] == [(1, "b")]


@pytest.mark.parametrize("text", ["", "1,2,3", "0,0,640,480", "0.5,0.5,0.5,0.5", "nan,0,1,1", "a,b,c,d"])
def test_a_bad_line_is_refused(text):
    with pytest.raises(MoteError, match=r"Try 0\.5,0,0\.5,1"):
        Line.parse(text)


COLOURS = np.array([(40, 40, 220), (60, 200, 60), (220, 90, 40), (150, 175, 220)], np.uint8)
"""Of the three kinds, and of a hand."""


def shown(script, boxes, kinds):
    """Show boxes to the script, and draw them on a grey belt."""
    script.show(boxes, kinds)
    picture = np.full((100, 100, 3), 100, np.uint8)
    for (x0, y0, x1, y1), kind in zip(np.rint(100 * script.boxes).astype(int), kinds, strict=True):
        picture[y0:y1, x0:x1] = COLOURS[kind]
    return picture


def fast_belt(follower, script, length, pace, way=1, alike=False, stop=()):
    """Run 20 things by at five frames a second, `pace` of their lengths a frame."""
    random = np.random.default_rng(2)
    gaps = np.full(20, 0.5) if alike else random.choice([0, 0, 0.2, 1.3], 20)
    fronts, kinds = -np.cumsum(length * (1 + gaps)), random.integers(1 if alike else 3, size=20)
    items, slow, frame = [], False, 0
    while fronts[-1] < 2:
        frame += 1
        fronts = fronts + length * pace * random.uniform(0.88, 1) * (frame not in stop)
        whole = np.array([[x - length, 0.4, x, 0.6] for x in (fronts if way > 0 else 1 + length - fronts)])
        boxes = inside(whole + random.normal(0, 0.004, whole.shape), 1, 1)
        seen = areas(boxes) > 0.4 * areas(whole)
        items += follower.see(shown(script, boxes[seen], kinds[seen]), frame / 5)[1]
        slow |= follower.too_slow
    return items + follower.finish(), [LABELS[kind] for kind in kinds], slow


@pytest.mark.parametrize("line", [None, MIDDLE])
@pytest.mark.parametrize(
    ("length", "pace", "more"),
    [
        (0.116, 1, {}),
        (0.116, 1.5, {"way": -1}),
        (0.116, 1.5, {"alike": True}),
        (0.116, 1.5, {"stop": range(9, 20)}),
        (0.3, 1.5, {}),
    ],
)
def test_each_thing_on_a_fast_belt_counts_once_in_its_direction(length, pace, more, line):
    script = Script()
    items, labels, slow = fast_belt(Follower(script, line=line), script, length, pace, **more)
    assert Counter(item.label for item in items) == Counter(labels)
    assert {item.direction for item in items} == {line and ("left" if "way" in more else "right")}
    assert not slow


def test_a_thing_that_passes_the_line_before_it_is_seen_has_crossed_it():
    script = Script()
    items, labels, _ = fast_belt(Follower(script, line=Line(0.15, 0, 0.15, 1)), script, 0.116, 1.5)
    assert [item.direction for item in items] == ["right"] * len(labels)


@pytest.mark.parametrize(("length", "pace"), [(0.116, 2.5), (0.2, 6)])
def test_a_belt_that_is_too_fast_is_noticed(length, pace):
    script = Script()
    assert fast_belt(Follower(script), script, length, pace)[2]


def table(follower, script, *spells):
    """Play spells of (seconds, kind) in one place: None is the bare table, and "hand" hides it."""
    items, labels, frame = [], [], 0
    for seconds, kind in spells:
        for _ in range(round(5 * seconds)):
            picture = shown(
                script, [[0.4, 0.4, 0.6, 0.6]] * (kind is not None), {None: [], "hand": [3]}.get(kind, [kind])
            )
            if kind == "hand":
                script.show([], [])
            objects, counted = follower.see(picture, frame / 5)
            items, frame = items + counted, frame + 1
        labels.append([each.label for each in objects])
    return items + follower.finish(), labels


@pytest.mark.parametrize("between", [(2, None), (0.4, None), (2, "hand"), (0, None)])
def test_a_thing_in_anothers_place_counts_under_its_own_name(between):
    script, kinds = Script(), [0, 1, 0, 2, 1] * 4
    items, labels = table(Follower(script), script, *(spell for e in kinds for spell in ((2, e), between)))
    assert [item.label for item in items] == [each[0] for each in labels[::2]] == [LABELS[e] for e in kinds]
    assert len({item.id for item in items}) == len(kinds)


@pytest.mark.parametrize(("between", "things"), [(None, 2), ("hand", 1)])
def test_a_thing_of_the_same_kind_is_new_only_if_the_place_was_bare(between, things):
    script = Script()
    assert len(table(Follower(script), script, (2, 0), (1, between), (2, 0))[0]) == things


class Doubting(Script):
    """Knows no thing of the third kind."""

    def name(self, box, strength, views):
        found = super().name(box, strength, views)
        return Found(found.box, None, "unknown", None, 0.1) if found.label == "c" else found


@pytest.mark.parametrize(("seconds", "counted"), [(2, ["a"]), (5, ["a", None, "a"])])
def test_an_unknown_thing_shows_at_once_but_counts_only_if_it_outstays_a_hand(seconds, counted):
    script = Doubting()
    items, labels = table(Follower(script), script, (2, 0), (seconds, 2), (2, 0))
    assert ([item.label for item in items], labels) == (counted, [["a"], [None], ["a"]])


@pytest.mark.parametrize("line", [None, MIDDLE])
def test_after_a_cut_weak_boxes_on_the_bare_belt_carry_no_track_on(line):
    script = Script()
    follower, items = Follower(script, line=line), []
    for frame in range(10):
        follower.see(shown(script, [0.2, 0.4, 0.4, 0.6], [0]), frame / 5)
    script.strengths = [0.3]
    for frame in range(20):
        script.show([0.2 + frame / 40, 0.4, 0.4 + frame / 40, 0.6], [1])
        objects, counted = follower.see(np.full_like(FRAME, 170), 2 + frame / 5)
        items += counted
        assert not objects
    assert [item.label for item in items] == ([] if line else ["a"])
    assert not follower.finish()


@pytest.mark.parametrize(("colour", "light", "things"), [(0, 1, 1), (0, 0.6, 1), (2, 1, 2)])
def test_an_unsure_change_of_name_is_a_swap_only_if_the_colours_change_too(colour, light, things):
    script = Script(confidence=0.6)
    follower, items = Follower(script), []
    for frame in range(20):
        later = frame >= 10
        picture = shown(script, [0.4, 0.4, 0.6, 0.6], [colour * later])
        picture[40:60, slice(50, 60) if later else slice(40, 50)] //= 2  # its dark side is turned over
        script.show(script.boxes, [int(later)])
        items += follower.see((picture * light**later).astype(np.uint8), frame / 5)[1]
    assert len(items + follower.finish()) == things


def test_a_sure_thing_is_viewed_once_when_it_is_whole():
    script = Script()
    follower, boxes = Follower(script), []
    for frame in range(15):
        script.show(inside(np.array([[0.04 * frame - 0.16, 0.4, 0.04 * frame + 0.06, 0.6]]), 1, 1), [0])
        boxes += [each.box for each in follower.see(FRAME, frame / 10)[0]]
    assert (script.closer_looks, len(boxes)) == (1, 10)


def test_a_thing_that_is_gone_before_its_turn_is_named_from_its_last_frame():
    script = Script()
    follower = Follower(script)
    for frame in range(3):
        script.show([[x, 0.4, x + 0.2, 0.6] for x in (0.1, 0.4, 0.7)], [0, 1, 2])
        follower.see(FRAME, frame / 10)
    assert script.closer_looks == 1
    assert [item.label for item in follower.finish()] == list(LABELS)


def test_the_dense_pass_is_asked_about_a_new_weak_box_and_a_lost_thing_once_each():
    script, thing, mark, entering = Script(), [0.4, 0.4, 0.6, 0.6], [0.1, 0.1, 0.2, 0.2], [0, 0.7, 0.1, 0.9]
    follower = Follower(script)
    spells = [([thing], 0.8), ([thing, entering], 0.4), ([thing, mark], 0.4), ([], 0.4)]
    for frame in range(4 * len(spells)):
        boxes, script.strengths = spells[frame // 4]
        script.show(boxes, [0] * len(boxes))
        follower.see(FRAME, frame / 10)
    assert np.flatnonzero(script.doubts).tolist() == [8, 12]


def test_tracks_outlast_a_change_of_the_pass_that_gives_their_appearance():
    script = Script()
    follower, locate = Follower(script), script.locate
    script.show([0.4, 0.4, 0.6, 0.6], [0])
    for frame in range(10):
        if frame == 5:
            script.locate = lambda *given: locate(*given)._replace(appearances=np.eye(5)[:1])
        follower.see(FRAME, frame / 10)
    assert [item.id for item in follower.finish()] == [1]


def test_on_a_fast_belt_a_fair_box_that_lies_half_on_a_clear_one_is_no_thing():
    script = Script()
    follower, items, script.strengths = Follower(script), [], [0.8, 0.5]
    for frame in range(7):
        x = 0.03 + 0.1 * frame
        boxes = [[x, 0.4, x + 0.15, 0.6], [x + 0.12, 0.4, x + 0.2, 0.6]][: 1 + (frame > 2)]
        script.show(boxes, [0, 1][: len(boxes)])
        items += follower.see(FRAME, frame / 5)[1]
    assert [item.label for item in items + follower.finish()] == ["a"]
