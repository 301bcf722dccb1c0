"""Setting up a running device through its routes: what takes effect, what is refused, and what is kept."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
import segno
import tomli
from pymodbus.client import ModbusTcpClient

from mote_edge import pack_update
from mote_edge.cli import output_options
from mote_edge.cli.backup import saved_settings
from mote_edge.runtime.stream.counting import Counting, ItemCounter
from mote_edge.runtime.stream.resetting import ShiftClock
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.sources import cameras
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.sources.source import Frame
from mote_edge.runtime.stream.tracking.items import Line
from mote_edge.runtime.web import invitation, server
from mote_edge.runtime.web.routes import Access
from mote_edge.runtime.web.secret import KEY, Secrets
from tests.conftest import must
from tests.discs import scene
from tests.miniatures import picture
from tests.parts import STAIN, plate
from tests.servers import HttpCamera, Receiver, eventually, free_port, get, post, program
from tests.sites import serving
from tests.streaming import showing
from tests.taught import opened

pytest_plugins = ["tests.stream_fixtures"]

PASSWORD = "hunter2%23"


def with_login(url):
    return url.replace("//", f"//admin:{PASSWORD}@")


def slow_camera(show):
    return closing(HttpCamera(show, fps=10))


def halves(number):
    return np.hstack([picture("green", number), picture("blue", number)])


def test_cameras_come_and_go_while_another_keeps_its_connection_and_its_totals(tmp_path, bundle):
    asked = []

    def red(number):
        asked.append(number)
        return picture("red", number)

    with slow_camera(red) as till, slow_camera(halves) as shelf, serving(tmp_path, bundle) as site:
        totals, seen = site.stream.shared.totals, site.stream.seen
        site.change(source=[till.url], source_name=["till"])
        site.labels("till", "red")
        both = {"source": [till.url, shelf.url], "source_name": ["till", "shelf"]}
        site.change(**both, roi=["none", "left=0,0,0.5,1;right=0.5,0,0.5,1"])
        site.labels("left", "green")
        site.labels("right", "blue")
        site.refuses("does not fit", roi=["none", "0,0,5000,5000"])
        site.change(roi=["none", "greens=0,0,0.5,1"], source_name=["scale", "shelf"])
        site.labels("greens", "green")
        assert {name: shift.totals["counts"] for name, shift in totals.shifts.items()} == {
            "scale": {"red": 1},
            "greens": {"green": 1},
        }
        site.change(threshold=1)
        eventually(lambda: json.loads(get(f"{site.stream.page}current")[1])["state"] == "unknown")
        reply = site.change(
            threshold=None, source=[till.url], source_name=["scale"], roi=None, except_=["blue"]
        )
        assert [each["label"] for each in reply["classes"] if not each["offered"]] == ["blue"]
        site.labels("scale", "red")
        figures = get(f"{site.stream.page}metrics")[1].decode()
        assert [line for line in figures.splitlines() if line.startswith("mote_source_up")] == [
            'mote_source_up{source="scale"} 1.0'
        ]
        assert (asked.count(0), seen.of("source_lost")) == (1, [])
        assert seen.of("settings_changed")[0]["settings"] == ["source", "source-name"]
        site.change(source=None, source_name=None)
        assert post(f"{site.stream.page}trigger")[0] == 404


def test_only_cameras_and_good_values_are_taken_and_a_typed_flag_wins(tmp_path, bundle, silent_port):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "settings.toml").write_text(
        "# aisle 3\nsteady = 2\ntrigger_delay = 1  # to settle\n"
    )
    Path("red").touch()
    with serving(tmp_path, bundle, "--steady", 0) as site:
        photo = str(tmp_path / "state" / "settings.toml")
        pipeline = "videotestsrc ! fakesink"
        for source in (
            photo,
            f"file://{photo}",
            f"concat:{photo}",
            pipeline,
            "/dev/null",
            "~",
            ".",
            "udp://x",
        ):
            site.refuses("not a camera", source=[source])
        site.refuses("not a camera", source=["/dev/v4l/by-id/../../null-video-index0"])
        site.refuses("no valid host", source=["rtsp://admin:a#b@127.0.0.1/"])
        for key in ("jsonl", "bundle", "config", "trust", "http", "source_ca"):
            site.refuses("cannot be set here", **{key: "x"})
        for name in (photo, "red", "no such class"):
            site.refuses("name of a class", only=[name])
        site.refuses("from 0 to 1", threshold=7, trigger_delay=3)
        site.refuses("text in quotes", roi=[{"x": 1}])
        assert "Unicode" in site("/settings", b'{"settings": {"mqtt": "\\ud800"}}', 400)["error"]
        site.refuses("00:00 to 23:59", shift_end=["24:00"])
        site.refuses("without --find", line=["0,0,1,1"])
        site.refuses("and not up", find=True, line=["0.5,0,0.5,1,up"])
        site.refuses("mqtt://HOST", mqtt="http://x")
        site.refuses("http://", webhook="file:///x")
        site.refuses("another port", modbus=f"127.0.0.1:{silent_port}", threshold=0.9)
        site.refuses("--steady was typed", steady=1)
        site("/settings", {"settings": {}, "version": "earlier"}, 409)
        reply = site.change(trigger_delay=0.5)
        assert (reply["fixed"], reply["settings"]["steady"], reply["threshold"]) == (["steady"], "0", 0.3)
        assert site.file.read_text() == "# aisle 3\nsteady = 2\ntrigger_delay = 0.5  # to settle\n"
        assert stat.S_IMODE(site.file.stat().st_mode) == 0o600
        key = (site.folder / ".taught" / "key").read_text().strip()
        assert (
            post(f"{site.stream.page}teach/settings", {"settings": {}}, Authorization=f"Bearer {key}")[0]
            == 403
        )


def test_a_change_that_cannot_be_saved_is_taken_back(tmp_path, bundle, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with serving(tmp_path, bundle) as site:
        monkeypatch.setattr("mote_edge.cli.site_settings.replacing", full)
        site.change(507, threshold=0.9, modbus=free_port())
        reply = site("/settings")
        assert (reply["threshold"], reply["links"], reply["settings"]) == (0.3, {}, {})


def test_each_link_is_turned_on_tested_and_turned_off(
    tmp_path, bundle, broker, listen, refusing_port, caplog
):
    (tmp_path / "users").touch(0o600)
    subprocess.run([program("mosquitto_passwd"), "-b", tmp_path / "users", "admin", "hunter2#"], check=True)
    mqtt, posted, port = broker("password_file users"), [], free_port()
    heard, hook = (
        listen(mqtt),
        Receiver(lambda *request: posted.append(json.loads(request[3])) or (204, b"", {})),
    )
    guarded = with_login(f"mqtt://127.0.0.1:{mqtt.guarded}/till")
    with closing(hook), slow_camera(showing("red")) as till, serving(tmp_path, bundle) as site:
        site.change(mqtt=guarded.replace("hunter", "x"), webhook=f"http://127.0.0.1:{refusing_port}/a")
        for kind, phrase in {"mqtt": "the user and the password", "webhook": "cannot reach it"}.items():
            reply = site("/settings/test", {"link": kind})
            assert (reply["ok"], phrase in reply["result"]) == (False, True)
        site.change(mqtt=guarded, webhook=f"{hook.url}/hunter2", modbus=port)
        shown = site.change(source=[with_login(till.url)], source_name=["a"])
        site.labels("a", "red")
        assert [site("/settings/test", {"link": kind})["ok"] for kind in shown["links"]] == [True] * 3
        eventually(lambda: heard["test"] and heard["current/a"][-1]["label"] == "red")
        eventually(
            lambda: {"test", "settings_changed", "label_changed"} <= {each["event"] for each in posted}
        )
        with ModbusTcpClient("127.0.0.1", port=port) as plc:
            assert plc.read_input_registers(1).registers == [1]
        assert "127.0.0.1 connected" in site("/settings")["links"]["modbus"]["state"]

        site.change(
            **{key: shown["settings"][key] for key in ("mqtt", "webhook", "source")}, source_name=["b"]
        )
        assert (site.saved["mqtt"], site.saved["source"]) == (guarded, [with_login(till.url)])
        eventually(lambda: heard["current/a"][-1] == "" and heard["current/b"])
        site.refuses("password again", source=[shown["settings"]["source"][0] + "2"])
        site.refuses("password again", mqtt=shown["settings"]["mqtt"].replace("127.0.0.1", "localhost"))
        assert site.change(mqtt=None, webhook=None, modbus=None)["links"] == {}
        eventually(lambda: heard["status"][-1] == "offline")
        failed, restored = (site.stream.seen.of(kind) for kind in ("output_failed", "output_restored"))
        assert len(failed) == len(restored)
        assert "hunter2" not in str([shown, site.stream.seen.events, caplog.text, posted, dict(heard)])


def test_a_backup_makes_an_empty_device_the_same_but_for_its_passwords(
    tmp_path, bundle, blank, refusing_port
):
    def answer(site):
        reply = post(f"{site.stream.page}classify", cv2.imencode(".png", picture("yellow", 7))[1].tobytes())[
            1
        ]
        return {name: reply[name] for name in ("label", "confidence", "top")}

    with slow_camera(showing("red")) as till:
        settings = {"source": [with_login(till.url)], "source_name": ["till"], "roi": ["0.1,0.1,0.8,0.8"]}
        settings |= {"shift_end": ["06:00"], "except_": ["blue"], "modbus": free_port()}
        with serving(tmp_path / "a", bundle, "--threshold", 0.4) as first:
            first.teach("lemon", [picture("yellow", number) for number in range(5)])
            shown = first.change(**settings, webhook=f"http://127.0.0.1:{refusing_port}/hunter2")
            file, expected = first("/backup"), answer(first)
            with serving(tmp_path / "c", blank) as beside:  # where the Modbus port is taken
                assert "left out Modbus" in beside("/restore", file)["notes"][0]
                assert set(shown["settings"]) - set(beside.saved) == {"modbus"}
        with zipfile.ZipFile(BytesIO(file)) as archive:
            assert not any(b"hunter2" in archive.read(name) for name in archive.namelist())
        with serving(tmp_path / "b", blank) as second:
            assert [note[:23] for note in second("/restore", file)["notes"]] == [
                "give the password again"
            ] * 2
            restored = second("/settings")
            assert [restored[key] for key in ("settings", "classes")] == [shown["settings"], shown["classes"]]
            assert (answer(second), set(restored["links"])) == (expected, {"modbus"})
            assert (
                "password is missing" in eventually(lambda: second.stream.seen.of("source_lost"))[0]["cause"]
            )
            second.change(source=settings["source"])
            second.labels("till", "red")
            assert len(second("/restore", file)["notes"]) == 1  # it keeps the password that it has

    must("backup", "--bundle", second.folder, "--config", second.file, "--out", "b.backup")
    must("restore", "b.backup")
    assert saved_settings(None).describe()["settings"] == shown["settings"]


def test_an_update_is_installed_and_rolled_back(tmp_path, releases):
    pack_update(releases / "first", releases / "second", update := tmp_path / "a.update")
    with serving(tmp_path, releases / "first") as site:
        first = site("/settings")["device"]["bundle"]
        assert "no previous bundle" in site("/rollback", {}, 400)["error"]
        assert "that file" in site("/update", update.read_bytes()[:-99], 400)["error"]
        assert site("/update", update.read_bytes())["classes"] == 4
        assert site.change(threshold=0.5)["device"]["previous"] == first
        assert (site("/rollback", {})["bundle"], site("/settings")["threshold"]) == (first, 0.5)


def test_it_starts_again_with_a_camera_unplugged_and_a_listed_class_forgotten(tmp_path, blank):
    with serving(tmp_path, blank) as site:
        for name, colour in {"apple": "red", "lime": "green", "plum": "blue"}.items():
            site.teach(name, [picture(colour, number) for number in range(3)])
        site.change(except_=["apple", "lime"], source=["/dev/v4l/by-id/unplugged-video-index0"])
        for name in ("lime", "plum"):
            site("/forget", {"label": name})
    with serving(tmp_path, blank) as site:
        assert "plugged in" in eventually(lambda: site.stream.seen.of("source_lost"))[0]["cause"]
        assert site("/settings")["classes"] == [{"label": "apple", "offered": True}]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_of_a_write_leaves_the_old_settings_or_the_new(tmp_path):
    (file := tmp_path / "site.toml").write_text("threshold = 0.1\n")
    site, found = saved_settings(file), []
    site.change({"steady": 1})

    def die_at(step, steps):
        def count(frame, kind, called):
            if kind == "c_return" and called.__name__ in (
                "open",
                "write",
                "close",
                "__exit__",
                "fstat",
                "replace",
            ):
                steps.append(called)
                if len(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(count)

    for step in range(1, 100):
        if not (child := os.fork()):
            try:
                die_at(step, [])
                site._save("threshold = 0.9\nsteady = 1\n")
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1]
        found.append(tomli.loads(file.read_text()))
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}
        if not killed:
            break
    assert len(found) > 8
    assert {(each["threshold"], each["steady"]) for each in found[:-1]} == {(0.1, 1), (0.9, 1)}
    assert list(tmp_path.iterdir()) == [file]


def test_a_shift_that_ended_while_it_was_off_ends_at_the_start_and_a_new_time_does_not_reach_back(
    monkeypatch,
):
    now, ends = time.time(), [(datetime.now() - timedelta(hours=1)).time()]
    shared = Shared(Feeds([SourceSettings("/dev/unplugged")], patient=True).all)
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: now - 7200)
        shared.totals.begin("camera", finds=True)
    shared.totals.add("camera", "nut")
    ShiftClock(shared, ends).poll()
    assert not shared.reported
    shared.record.keep("shift ends", {**shared.record.kept["shift ends"], "since": now - 7200})
    for _ in range(2):
        ShiftClock(shared, ends).poll()
    assert [each.event["counts"] for each in shared.reported] == [{"nut": 1}]
    assert shared.totals.record("camera")["since"] == pytest.approx(now - 3600, abs=5)


def test_a_line_with_a_direction_counts_each_thing_once_and_only_that_way(finding_bundle):
    there = list(range(65, 140, 8))
    with opened(finding_bundle) as classifier:
        finding, counted = classifier._pipeline.finding(), {}
        for way in (None, "right"):
            counter, counted[way] = ItemCounter(Counting(Line(0.5, 0, 0.5, 1), way=way), following=True), []
            for step, x in enumerate(there + there[::-1] + there):
                items = counter.see(finding, Frame(step, 0, scene([("red", x, 70)], step), step / 10))
                counted[way] += [each.direction for each in items]
    assert counted == {None: ["right", "left", "right"], "right": ["right"]}


def test_usb_cameras_are_listed_by_an_address_that_lasts(tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "DEVICES", devices := tmp_path / "dev")
    monkeypatch.setattr(cameras, "DESCRIPTIONS", listed := tmp_path / "class")
    for folder in (listed, devices / "v4l" / "by-id"):
        folder.mkdir(parents=True)
    for number, (bus, index) in enumerate([("usb1", 0), ("usb1", 1), ("usb2", 0), ("codec", 0)]):
        (place := tmp_path / bus / f"video{number}").mkdir(parents=True)
        (place / "index").write_text(f"{index}\n")
        (place / "name").write_text(f"Webcam {number}: Webcam\n")
        (listed / place.name).symlink_to(place)
    (link := devices / "v4l" / "by-id" / "usb-webcam-video-index0").symlink_to("../../video0")
    assert cameras.usb_cameras() == [
        {"name": "Webcam 0", "address": str(link)},
        {"name": "Webcam 2", "address": str(devices / "video2")},
    ]


@pytest.mark.parametrize("terminal", [True, False])
def test_the_first_start_is_open_to_a_phone_and_only_a_terminal_gets_the_code(
    tmp_path, blank, monkeypatch, capsys, caplog, terminal
):
    caplog.set_level("INFO")
    monkeypatch.setattr(output_options, "DEFAULT_PORT", port := free_port())
    monkeypatch.setattr(server, "network_address", lambda: "192.0.2.7")
    monkeypatch.setattr(invitation.sys.stderr, "isatty", lambda: terminal, raising=False)
    with serving(tmp_path, blank, http=()) as site:
        assert [get(f"{site.stream.page}{path}")[0] for path in ("classes", "teach/settings")] == [200, 401]
    secret = site.secret.replace("-", "")
    assert (f"open http://192.0.2.7:{port}/" in caplog.text, secret in caplog.text) == (True, False)
    rows = [line[8:-4] for line in capsys.readouterr().err.splitlines() if line.startswith("\x1b")]
    light = [[each in half for each in row] for row in rows for half in ("█▀", "█▄")]
    code = segno.make_qr(f"http://192.0.2.7:{port}/#secret={secret}").matrix_iter()
    assert light[:-1] == ([[not dark for dark in row] for row in code] if terminal else [])

    secrets = Secrets(site.folder, loopback=False, teach=True, local=True)
    assert [secrets.access("", peer) for peer in ("127.0.0.1", "192.0.2.8")] == [Access.KEY, Access.ANYONE]
    monkeypatch.setenv(KEY, "a key for the proxy")
    assert (
        Secrets(site.folder, loopback=False, teach=True, local=True).access("", "127.0.0.1") is Access.ANYONE
    )


def test_inspection_is_turned_on_and_off_and_leaves_no_verdict_behind(tmp_path, inspecting_bundle):
    def shows(finds, inspects):
        def state():
            frame = json.loads(get(f"{site.stream.page}page/state")[1])["views"][0]["frame"]
            return frame and ("objects" in frame, "inspection" in frame)

        eventually(lambda: state() == (finds, inspects), state)

    stained = slow_camera(lambda number: plate("red", 100 + number % 2, STAIN))
    with stained as camera, serving(tmp_path, inspecting_bundle) as site:
        site.change(source=[camera.url])
        for finds, inspects in ((False, True), (False, False), (True, True), (True, False)):
            site.change(find=finds, inspect=inspects)
            shows(finds, inspects)
