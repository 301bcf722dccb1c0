"""A stream with --teach on a thread, and a client of its routes."""

import threading
from contextlib import closing, contextmanager

import cv2
import urllib3
import yaml
from jsonschema import Draft202012Validator

from mote_edge.runtime.device.pipeline import Setup
from mote_edge.runtime.device.watching import Watcher
from mote_edge.runtime.stream.output import SentPicture
from tests.conftest import ROOT
from tests.servers import eventually
from tests.streaming import answer, running

SETUP = Setup("onnxruntime", 1)
DESCRIBED = yaml.load((ROOT / "runtime/web/openapi.yaml").read_text(), yaml.CSafeLoader)


class Device:
    """Call it with a path under /teach. Every reply is checked against openapi.yaml."""

    def __init__(self, stream, folder):
        self.stream, self.folder = stream, folder
        self.secret = (folder / ".taught" / "secret").read_text().strip()
        self.described = DESCRIBED

    @property
    def pipeline(self):
        return self.stream.shared.model.serving.pipeline

    def __call__(self, path, body=None, status=200):
        method = "get" if body is None else "post"
        sent = {"body": body} if isinstance(body, bytes | None) else {"json": body}
        headers = {"Authorization": f"Bearer {self.secret}"}
        url = f"{self.stream.page}teach{path}"
        reply = urllib3.request(method.upper(), url, headers=headers, retries=False, timeout=60, **sent)
        assert reply.status == status, reply.data
        route = "/pictures/{id}" if path.startswith("/pictures/") else path.partition("?")[0]
        responses = self.described["paths"][f"/teach{route}"][method]["responses"]
        response = responses.get(str(status)) or responses[f"{status // 100}XX"]
        if "$ref" in response:
            response = self.described["components"]["responses"][response["$ref"].rpartition("/")[2]]
        if not (schema := response["content"][reply.headers["Content-Type"].partition(";")[0]].get("schema")):
            return reply.data
        Draft202012Validator({**schema, "components": self.described["components"]}).validate(reply.json())
        return reply.json()

    def hold(self, pictures):
        return [self("/pictures", cv2.imencode(".png", each)[1].tobytes())["picture"] for each in pictures]

    def teach(self, label, pictures):
        return self("", {"label": label, "pictures": self.hold(pictures), "force": True})

    def send(self, pictures, source="frigate/door"):
        """As Frigate's output does. Waits until the review has considered them."""
        queue = next(each for each in self.stream.outputs if each.name == "review")
        for picture in pictures:
            taken = threading.Event()
            queue._relay._handle = lambda item, taken=taken: (queue._consider(item), taken.set())
            self.stream.shared.sent.append(SentPicture(source, 0, picture, "", answer("unknown")))
            assert taken.wait(60)

    def groups(self):
        reply = eventually(lambda: not (reply := self("/review"))["waiting"] and reply)
        return [[each["id"] for each in group["pictures"]] for group in reply["groups"]]


@contextmanager
def teaching(folder, *sources, setup=SETUP, port=0, watch=False, trust=(), **outputs):
    """Serve a folder as `stream --teach` does."""
    with (
        closing(Watcher(folder, setup, follow_store=True, watch=watch, trust=trust)) as watcher,
        running(watcher, *sources, teach=True, bundle=folder, http=("127.0.0.1", port), **outputs) as stream,
    ):
        yield Device(stream, folder)
