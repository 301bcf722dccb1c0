"""The parts of Frigate's API and MQTT events that mote-edge uses, written from Frigate's source."""

import json
import re
import secrets
import time

import cv2
import numpy as np

from tests.servers import Receiver


class FakeFrigate(Receiver):
    def __init__(self, publish, tls=None, port=0):
        self.password, self.token, self.logins = "s3cret", None, 0
        self.sub_labels, self._objects, self._publish = {}, {}, publish
        self.lost, self.not_found = False, []
        self.unstored = 0
        """How many sub-labels it refuses, as for an object that is not in its database yet."""
        super().__init__(self._answer, port, tls)

    def see(self, name, kind, snapshot, *, ended=False, sub_label=None, saved=True):
        """Tell of an object, newly pictured unless `snapshot` is None. Unless `saved`, its end erases it."""
        change = "end" if ended else "update" if name in self._objects else "new"
        if snapshot is not None:
            self._objects[name] = {"picture": snapshot, "time": time.time()}
        self._objects[name]["ended"] = ended
        self._objects[name]["gone"] = ended and not saved
        told = {
            **{"id": name, "camera": "garden", "label": kind, "false_positive": False},
            "has_snapshot": saved,
            "snapshot": {"frame_time": self._objects[name]["time"]},
            "sub_label": sub_label or self.sub_labels.get(name),
        }
        self._publish("frigate/events", json.dumps({"type": change, "before": told, "after": told}))

    def _answer(self, method, path, headers, body):
        if (method, path) == ("POST", "/api/login"):
            if json.loads(body) != {"user": "admin", "password": self.password}:
                return 401, b'{"message": "Login failed"}', {}
            self.token, self.logins = secrets.token_hex(), self.logins + 1
            return 200, b"", {"Set-Cookie": f"frigate_token={self.token}; HttpOnly; Path=/; SameSite=lax"}
        if not self.token or headers["Cookie"] != f"frigate_token={self.token}":
            return 401, b"", {}
        name, part, query = re.fullmatch(r"/api/events/([^/]+)/([\w.]+)\??(.*)", path).groups()
        seen = self._objects[name]
        if seen["gone"] or self.lost:
            self.not_found.append(name)
            return 404, b'{"success": false, "message": "Event not found"}', {}
        if (method, part) == ("POST", "sub_label"):
            label, score = (json.loads(body)[key] for key in ("subLabel", "subLabelScore"))
            if len(label) > 100 or not 0 < score <= 1 or headers["Content-Type"] != "application/json":
                return 422, b"", {}
            if self.unstored:
                self.unstored -= 1
                return 404, b"", {}
            self.sub_labels[name] = [label, score]
            return 200, b'{"success": true}', {}
        cropped = part == "thumbnail.jpg" or (
            not seen["ended"] and {"crop=1", "bbox=0"} <= set(query.split("&"))
        )
        shown = seen["picture"] if cropped else np.pad(seen["picture"], ((0, 400), (0, 400), (0, 0)))
        cache = "private, max-age=31536000" if seen["ended"] else "no-store"
        return 200, cv2.imencode(".jpg", shown)[1].tobytes(), {"Cache-Control": cache}
