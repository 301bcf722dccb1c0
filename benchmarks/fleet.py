"""examples/fleet in a real Prometheus that watches three devices: python -m benchmarks.fleet DATASET VIDEO

Two devices are taught the same three classes, and one none. The first has the video as its camera, which is
then darkened and unplugged, and the second has a thief. The example's files are used as they are, but for the
addresses and the waiting. Every query of the dashboard is asked too.
"""

import json
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

import yaml
from benchmarks.client import KEY, Client

from mote_edge import Classifier
from mote_edge.first_bundle import ensure_bundle
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.stream.sources.video import VideoSource
from tests.camera_faults import lit, noisy
from tests.servers import HttpCamera, Server, eventually, free_port, get, program

FLEET = Path(__file__).parents[1] / "examples" / "fleet"


class Prometheus(Server):
    def __init__(self, addresses: list[str], folder: Path) -> None:
        settings, rules = (yaml.safe_load((FLEET / e).read_text()) for e in ("prometheus.yml", "alerts.yml"))
        settings["global"] = dict.fromkeys((*settings["global"], "scrape_timeout"), "2s")
        settings["scrape_configs"][0]["static_configs"][0]["targets"] = addresses
        for rule in rules["groups"][0]["rules"]:
            rule.pop("for", None)
            rule["expr"] = rule["expr"].replace("[1d:5m]", "[5m:1s]")
        files = {"prometheus.yml": json.dumps(settings), "alerts.yml": json.dumps(rules), "key.txt": KEY}
        for name, text in files.items():
            (folder / name).write_text(text)
        port = free_port()
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        super().__init__(
            [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"], port, folder
        )

    def ask(self, query: str) -> list[dict]:
        status, body = get(f"http://127.0.0.1:{self.port}/api/v1/query?{urlencode({'query': query})}")
        assert status in (200, 503), body
        return json.loads(body)["data"]["result"] if status == 200 else []

    def firing(self) -> set[str]:
        return {f"{each['metric']['alertname']} at {each['metric']['name']}" for each in self.ask("ALERTS")}

    def expect(self, after: str, *alerts: str) -> None:
        """Wait until some further alerts fire, and print all that do."""
        eventually(lambda: self.firing() >= set(alerts), self.firing)
        print(f"{after}: {', '.join(sorted(self.firing()))}", flush=True)


def main(dataset: Path, video: Path, folder: Path) -> None:
    classes = list(find_classes(dataset / "train").items())
    classes = dict(classes[:: len(classes) // 3][:3])
    ensure_bundle(folder / "three")
    with Classifier(shutil.copytree(folder / "three", folder / "one")) as classifier:
        for name, photos in classes.items():
            classifier.teach(name, photos[:5])
        classifier.export_taught(folder / "one.taught")
    with Classifier(shutil.copytree(folder / "three", folder / "two")) as classifier:
        classifier.install(folder / "one.taught")
    view = next(iter(VideoSource(video).frames())).picture
    with ExitStack() as stack:
        camera = stack.enter_context(closing(HttpCamera(lambda _: noisy(view), 2)))
        commands = {"one": ("stream", "--source", camera.url), "two": ("serve",), "three": ("serve",)}
        devices = []
        for name, command in commands.items():
            flags = "--teach", "--name", name, "--bundle", folder / name, "--state", folder / f"{name}-state"
            devices.append(stack.enter_context(Client(["-m", "mote_edge", *command, *flags])))
        server = Prometheus([each.address for each in devices], folder)
        stack.callback(server.stop)
        server.start()
        server.expect("at the start", "MoteClassesLost at three", "MoteDeviceDiffers at three")
        camera.show = lambda _: lit(view, 0.15)
        server.expect("in the dark", "MoteCameraFault at one")
        stolen, key, _ = classes
        for photo in classes[stolen][5:25]:
            name = devices[1].ask("/classify", photo.read_bytes())["id"]
            devices[1].ask("/feedback", {"id": name, "label": key})
        server.expect("with a thief", "MoteManyMismatches at two")
        for panel in json.loads((FLEET / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$name", ".*").replace("$__rate_interval", "1m")
                series = eventually(lambda query=query: server.ask(query), query)
                print(f"  {panel['title']}: {len(series)} series")
        devices[2].stop()
        camera.plugged = False
        server.expect("unplugged", "MoteDeviceDown at three", "MoteCameraLost at one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
