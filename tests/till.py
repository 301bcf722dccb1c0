"""A till that sends pictures to a stream, and says what they were."""

import json

import cv2
import urllib3
from jsonschema import Draft202012Validator

from tests.servers import eventually
from tests.teaching_client import DESCRIBED


class Till:
    """Every JSON reply is checked against openapi.yaml."""

    def __init__(self, stream, token=""):
        self.stream, self.token = stream, token

    def __call__(self, path, body=None, status=200):
        method = "get" if body is None else "post"
        sent = {"body": body} if isinstance(body, bytes | None) else {"json": body}
        headers = {"Authorization": f"Bearer {self.token}"}
        reply = urllib3.request(method.upper(), self.stream.page + path, headers=headers, timeout=60, **sent)
        assert reply.status == status, reply.data
        if reply.headers["Content-Type"] != "application/json":
            return reply.data
        described = DESCRIBED["paths"].get(f"/{path.partition('?')[0]}", {}).get(method)
        if described and (response := described["responses"].get(str(status))):
            if "$ref" in response:
                response = DESCRIBED["components"]["responses"][response["$ref"].rpartition("/")[2]]
            schema = response["content"]["application/json"]["schema"]
            Draft202012Validator({**schema, "components": DESCRIBED["components"]}).validate(reply.json())
        return json.loads(reply.data)

    def show(self, picture):
        return self("classify", cv2.imencode(".png", picture)[1].tobytes())

    def sell(self, picture, key, **more):
        return self("feedback", {"id": self.show(picture)["id"], "label": key, **more})

    def settle(self):
        """Wait until all feedback has been learned from."""
        feedback = next(each for each in self.stream.outputs if each.name == "feedback")
        eventually(lambda: not feedback.queued)
        assert feedback.poll() is None

    def problems(self):
        return [(each["problem"], each["source"]) for each in self("healthz")["problems"]]
