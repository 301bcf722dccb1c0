import numpy as np
import pytest

from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.scoring import mark, score


def found(box, label, confidence=0.9, track=None):
    state, class_id = ("known", ord(label)) if label else ("unknown", None)
    return Found(tuple(map(float, box)), label, state, class_id, confidence, track=track)


def test_figures_of_a_worked_example():
    left, right = (0, 0, 10, 10), (20, 0, 30, 10)
    truth = np.array([left, right], float), ["a", "b"]
    scores = score(
        [
            mark(Objects([found(left, "a"), found(right, "b"), found((50, 0, 60, 9), None)]), *truth),
            mark(Objects([found(left, "a", 0.8), found(left, "a", 0.7), found(right, None)]), *truth),
            mark(Objects(), np.zeros((0, 4)), []),
        ]
    )
    assert scores.classes == {"a": (0.8, 1, 0.5, 2), "b": (2 / 3, 51 / 101, 0.5, 2)}
    assert scores.overall == pytest.approx((0.75, 76 / 101, 2 / 3, 4))


@pytest.mark.parametrize("seed", range(6))
def test_map50_is_pycocotools(seed):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    random, marked, true, answers = np.random.default_rng(seed), [], [], []

    def entry(image, box, name, **more):
        x, y, width, height = map(float, (*box[:2], *(box[2:] - box[:2])))
        return {"image_id": image, "category_id": ord(name), "bbox": [x, y, width, height], **more}

    for image in range(8):
        corners = random.integers(20, size=(random.integers(7), 2))
        boxes = np.hstack([corners, corners + random.integers(8, 14, corners.shape)]).astype(float)
        names = random.choice(list("abc"), len(boxes)).tolist()
        picks = random.integers(max(len(boxes), 1), size=(400 if image == 3 else 6) * bool(names))
        guesses = [
            (boxes[i] + random.integers(-2, 3, 4), random.choice([names[i], *"ad"], p=(0.8, 0.1, 0.1)).item())
            for i in picks
        ]
        things = Objects(found(*guess, round(random.random(), 1)) for guess in guesses)  # with ties
        marked.append(mark(things, boxes, names))
        true += [entry(image, *each, iscrowd=0, area=100) for each in zip(boxes, names, strict=True)]
        answers += [entry(image, np.array(each.box), each.label, score=each.confidence) for each in things]
    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(8)],
        "categories": [{"id": ord(name)} for name in "abcd"],
        "annotations": [{**each, "id": index} for index, each in enumerate(true, 1)],
    }
    truth.createIndex()
    theirs = cocoeval.COCOeval(truth, truth.loadRes(answers), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert score(marked).overall.map50 == pytest.approx(theirs.stats[1], abs=1e-9)


def test_objects_convert_to_supervision():
    supervision = pytest.importorskip("supervision")
    things = Objects([found((1, 2, 30, 40), "a", track=4), found((5, 5, 9, 9), None, 0.1, track=6)])
    detections = things.to_supervision()
    assert detections.xyxy.tolist() == things.boxes.tolist()
    assert (detections.class_id.tolist(), detections.tracker_id.tolist()) == ([97, -1], [4, 6])
    assert detections["class_name"].tolist() == ["a", "unknown"]
    assert Objects([found((1, 2, 3, 4), "a")]).to_supervision().tracker_id is None
    assert len(Objects().to_supervision()) == 0
    assert supervision.BoxAnnotator().annotate(np.zeros((50, 50, 3), np.uint8), detections[:1]).any()
