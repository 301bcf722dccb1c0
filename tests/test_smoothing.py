import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mote_edge import Candidate
from mote_edge.runtime.stream.smoothing import Smoother
from tests.streaming import answer

APPLE, PEAR, EMPTY, UNKNOWN = map(answer, ("apple", "pear", "empty", "unknown"))
MOSTLY_APPLE, MOSTLY_PEAR = answer("apple", pear=0.45), answer("pear", apple=0.45)
NOTHING_LIKE_IT = replace(UNKNOWN, confidence=0.01, top=(Candidate("apple", 0.01),))
BARELY_EMPTY, BARELY_APPLE = answer("empty", apple=0.45), answer("apple", nothing=0.45)
NEARLY_EMPTY = replace(UNKNOWN, confidence=0.29, top=(Candidate("nothing", 0.29),))


def changes(predictions, fps=10, seconds=0.3):
    smoother = Smoother(seconds)
    return [
        (index, smoother.steady.label or smoother.steady.state)
        for index, prediction in enumerate(predictions)
        if smoother.update(prediction, index / fps)
    ]


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([EMPTY] * 10 + [APPLE] * 10 + [EMPTY] * 10, "empty apple empty"),
        ([APPLE] * 10 + [EMPTY] * 4 + [APPLE] * 10, "apple empty apple"),
        ([APPLE] * 10 + [NOTHING_LIKE_IT] * 4 + [APPLE] * 10, "apple unknown apple"),
        ([APPLE] * 10 + [PEAR] * 10, "apple pear"),
        ([APPLE] * 10 + [UNKNOWN] * 10 + [EMPTY] * 10, "apple unknown empty"),
        ([APPLE] * 10 + [PEAR, EMPTY, UNKNOWN] + [APPLE] * 10, "apple"),
        ([EMPTY] * 10 + [answer("hand"), PEAR] + [APPLE] * 10, "empty apple"),
        ([APPLE] * 5 + [APPLE, PEAR] * 200, "apple"),
        ([APPLE] * 5 + [APPLE, UNKNOWN] * 200, "apple"),
        ([MOSTLY_APPLE] * 10 + ([MOSTLY_PEAR] * 20 + [MOSTLY_APPLE] * 20) * 5, "apple"),
        ([APPLE] * 10 + [answer("pear", apple=0.3)] * 20, "apple pear"),
        ([APPLE] * 10 + [answer("unknown", apple=0.9)] * 20, "apple unknown"),
        ([APPLE] * 10 + [answer(str(number)) for number in range(30)], "apple unknown"),
        ([APPLE] * 10 + [answer(str(number), pear=0.45) for number in range(30)], "apple unknown"),
        ([APPLE] * 10 + [answer(str(n), pear=0.45) for n in range(300)] + [EMPTY] * 4, "apple unknown empty"),
        ([APPLE] * 10 + ([BARELY_EMPTY] * 5 + [BARELY_APPLE] * 5) * 10, "apple"),
        ([EMPTY] * 10 + ([BARELY_APPLE] * 5 + [BARELY_EMPTY] * 5) * 10, "empty"),
        ([EMPTY] * 10 + [BARELY_APPLE] * 12 + [BARELY_EMPTY] * 12, "empty apple empty"),
        ([EMPTY] * 10 + ([NEARLY_EMPTY] * 4 + [EMPTY] * 6) * 10, "empty"),
        ([answer("apple", **dict.fromkeys("abcd", 0.19))] * 5, "apple"),
    ],
)
def test_one_item_is_one_change(predictions, expected):
    assert [name for _, name in changes(predictions)] == expected.split()


@pytest.mark.parametrize(("fps", "frames"), [(100, 30), (30, 9), (10, 3), (2, 2), (0.1, 2)])
def test_a_plain_change_takes_the_stated_time_and_at_least_two_frames(fps, frames):
    assert changes([EMPTY] * 100 + [APPLE] * 100, fps)[1] == (99 + frames, "apple")


def test_zero_seconds_reports_every_change():
    assert changes([APPLE, APPLE, PEAR, EMPTY], seconds=0) == [(0, "apple"), (2, "pear"), (3, "empty")]


@given(st.lists(st.sampled_from(["apple", "pear", "unknown"]), max_size=8), st.integers(0, 99))
def test_items_between_empty_scenes_survive_wrong_frames(items, seed):
    shown = ["empty", *(name for item in items for name in (item, "empty"))]
    predictions, chance = [], random.Random(seed)
    for name in shown:
        second = [answer(name)] * 30
        for place in chance.sample(range(30), 4):
            second[place] = chance.choice([APPLE, PEAR, EMPTY, UNKNOWN])
        predictions += second
    assert [name for _, name in changes(predictions, fps=30)] == shown
