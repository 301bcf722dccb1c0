"""Stand-ins for the tests of streams."""

from mote_edge import Candidate, Prediction
from mote_edge.runtime.stream.outputs.output import Labelled, Output
from mote_edge.runtime.stream.sources.source import Frame
from tests.miniatures import picture


def showing(colour):
    return lambda number: picture(colour, number)


def answer(name, **others):
    """A prediction of a class, "unknown" or "empty", with the confidences of other classes."""
    known = name not in ("unknown", "empty")
    shares = {{"unknown": "nearest", "empty": "nothing"}.get(name, name): 1 - sum(others.values()), **others}
    top = tuple(Candidate(*each) for each in sorted(shares.items(), key=lambda each: -each[1]))
    if known:
        return Prediction(name, "known", 0, top[0].confidence, "task", top)
    return Prediction(None, name, None, top[0].confidence, None, top)


def labelled(name="red", image=None, index=0, fps=10, roi=None):
    image = picture("red") if image is None else image
    frame = Frame(index, 1.7e9 + index / 10, image, index / 10, fps, roi=roi)
    return Labelled("camera", frame, "bundle", answer(name), None, 0.01)


class Collected(Output):
    name = "collected"

    def __init__(self):
        self.frames, self.events = [], []
        self.write, self.announce = self.frames.append, self.events.append
