from collections import Counter

import numpy as np
import pytest

from mote_edge import MoteError
from mote_edge.runtime.data.boxes import areas, inside
from mote_edge.runtime.heads.find.found import Found
from mote_edge.runtime.stream.tracking.following import Follower
from mote_edge.runtime.stream.tracking.items import Line

FRAME = np.zeros((100, 100, 3), np.uint8)
MIDDLE = Line.parse("0.5,0,0.5,1")
LABELS = "abc"


class Script:
    """Stands in for a finder, so that a test says what is seen."""

    def __init__(self, confidence=1.0):
        self.confidence, self.closer_looks = confidence, 0

    def show(self, boxes, kinds):
        self.boxes, self.kinds = np.reshape(boxes, (-1, 4)), np.array(kinds, int)

    def locate(self, picture, least):
        return self.boxes * 100, np.full(len(self.boxes), 0.8), np.sqrt((np.eye(3)[self.kinds] + 0.5) / 2.5)

    def describe(self, picture, boxes):
        self.closer_looks += len(boxes)
        kinds = self.kinds[[np.abs(self.boxes * 100 - box).sum(axis=1).argmin() for box in boxes]]
        return np.eye(3)[kinds]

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
        labels += [each.label for each in follower.see(FRAME, frame / 10)[0]]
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
