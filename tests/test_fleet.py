"""The alerts and the dashboard of examples/fleet. benchmarks/fleet.py runs them in a real Prometheus."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from mote_edge.runtime.stream.health.problems import ANSWER_PROBLEMS, CAMERA_PROBLEMS, DEVICE_PROBLEMS
from mote_edge.runtime.system.events import event
from tests.conftest import ROOT
from tests.servers import eventually
from tests.shelves import product
from tests.taught import opened, photos
from tests.teaching_client import teaching
from tests.till import Till

pytest_plugins = ["tests.stream_fixtures"]
pytestmark = pytest.mark.usefixtures("midday")

FLEET = ROOT / "examples" / "fleet"


def test_devices_that_were_taught_alike_say_so_and_give_every_series_that_is_asked_for(blank, camera):
    with opened(one := shutil.copytree(blank, "one")) as classifier:
        classifier.teach("apple", photos("red"))
        classifier.teach("milk", photos("blue"))
        classifier.export_taught("one.taught")
    with opened(two := shutil.copytree(blank, "two")) as classifier:
        classifier.install("one.taught")
    with teaching(Path(one), camera.url, name="one") as first, teaching(Path(two), name="two") as second:
        till = Till(first.stream, first.secret)
        for key in ("apple", "milk"):
            till.sell(product("red", 100), key)
        till.settle()
        assert till("healthz")["device"] == Till(second.stream)("healthz")["device"] | {"name": "one"}
        first.stream.shared.report(event("output_failed", output="mqtt", cause="it is away"))
        eventually(lambda: first.stream.seen.of("output_failed"))
        samples = [
            e for each in text_string_to_metric_families(till("metrics").decode()) for e in each.samples
        ]
    rules = yaml.safe_load((FLEET / "alerts.yml").read_text())["groups"][0]["rules"]
    panels = json.loads((FLEET / "dashboard.json").read_text())["panels"]
    alerts = " ".join(rule["expr"] for rule in rules)
    queries = " ".join([alerts, *(target["expr"] for panel in panels for target in panel["targets"])])
    for name, labels in set(re.findall(r"((?:mote|process)_\w+)(\{.*?\})?", queries)):
        wanted = {key: text for key, text in re.findall(r'(\w+)="(.*?)"', labels) if key != "job"}
        assert any(each.name == name and wanted.items() <= each.labels.items() for each in samples), name
    watched = "|".join(re.findall(r'problem=~"(.*?)"', alerts)).split("|")
    assert sorted(watched) == sorted((*CAMERA_PROBLEMS, *DEVICE_PROBLEMS, *ANSWER_PROBLEMS))
