"""Stand-ins for the tests of streams."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

from mote_edge import Candidate, Prediction
from mote_edge.outputs import OutputSettings, open_outputs
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.output import Labelled, Output, StreamEndedError
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Frame
from tests.miniatures import picture
from tests.servers import eventually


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
        self.frames, self.events, self.sent, self.ended = [], [], [], False
        self.write, self.announce, self.write_sent = self.frames.append, self.events.append, self.sent.append

    def poll(self):
        if self.ended:
            raise StreamEndedError

    def of(self, kind):
        return [each for each in self.events if each["event"] == kind]


@contextmanager
def running(pipeline, *sources, roi=None, stream=None, **outputs):
    """A stream on a thread, with HTTP and the `outputs` of `OutputSettings`, once it gives frames.

    `pipeline` may also be a `Watcher`.
    """
    serving = pipeline if hasattr(pipeline, "poll") else Unchanging(pipeline)
    wanted = OutputSettings(**{"json": True, "events_only": True, "http": ("127.0.0.1", 0), **outputs})
    seen = Collected()
    with closing(Feeds([SourceSettings(each, roi, timeout=30, frozen_after=0) for each in sources])) as feeds:
        shared = Shared(feeds.all)
        with open_outputs(wanted, feeds, shared) as opened:
            loop = Stream(feeds, serving, [*opened, seen], stream or StreamSettings(0), shared)
            thread = ThreadPoolExecutor(1)
            ran = thread.submit(loop.run)
            server = next(each for each in opened if each.name == "http")
            try:
                eventually(
                    lambda: shared.model.serving and all(each.frame for each in shared.boards.values())
                )
                page = f"http://127.0.0.1:{server.port}/"
                yield SimpleNamespace(page=page, server=server, shared=shared, seen=seen, outputs=opened)
            finally:
                seen.ended = True
                thread.shutdown()
                ran.result()
