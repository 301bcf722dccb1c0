"""The record: what it keeps, for how long, and through which faults."""

import csv
import errno
import io
import json
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mote_edge import Candidate
from mote_edge.runtime.stream.record import database, pictures, record, writer
from mote_edge.runtime.stream.record.entries import Truth
from mote_edge.runtime.stream.record.queries import Filter, Query, pages
from mote_edge.runtime.stream.record.record import Record
from mote_edge.runtime.stream.record.summary import summarise
from mote_edge.runtime.stream.record.writer import RecordSettings
from mote_edge.runtime.system.events import event
from tests.conftest import ROOT
from tests.miniatures import picture, write_video
from tests.servers import Receiver, eventually
from tests.shelves import product
from tests.streaming import running, showing
from tests.taught import opened, photos
from tests.till import Till

pytest_plugins = ["tests.stream_fixtures"]
pytestmark = pytest.mark.usefixtures("midday")

NOON = (time.time() // 86_400 - 1.5) * 86_400
"""In UTC, a day or two ago."""


def add(kept, label, when=NOON, camera="belt", image=None):
    """Count a thing, as the loop does."""
    kept.totals.begin(camera, finds=True)
    answer = {"label": label, "state": "known" if label else "unknown", "confidence": 0.8, "time": when}
    top = [Candidate(label or "apple", 0.8), Candidate("pear", 0.1)]
    added = kept.add(
        event("item", source=camera, **answer), image, camera, top, kept.totals.add(camera, label)
    )
    kept.tidy()
    return added


def listed(kept, **chosen):
    kept.writer.flush(60)
    return [each for page in pages(kept.writer.reading, Filter.parse(chosen)) for each in page]


def summary_of(kept, zone=None, **chosen):
    kept.writer.flush(60)
    with kept.writer.reading() as connection:
        return summarise(Query(connection, Filter.parse(chosen, zone)), zone)


def test_a_cameras_answers_pictures_and_shifts_outlive_a_kill(start, run, camera, cli):
    flags = "--source", camera.url, "--http", 0, "--steady", 0, "--events-only"
    first = Till(start(*flags))
    red = first.stream.next(event="label_changed", label="red")
    assert first("counts/reset", b"")["counts"] == {"red": 1}
    first.stream.next(event="counts_reset")
    camera.show = showing("blue")
    blue = first.stream.next(event="label_changed", label="blue")
    asked, posted = first("trigger", {"request": "sale-17"}), first.show(picture("green"))
    name = first("healthz")["device"]["name"]
    eventually(lambda: posted["id"] in cli("history", "--json").out)
    first.stream.stop(signal.SIGKILL)

    entries = {each["id"]: each for each in cli("history", "--json", "--outcome", "answered").records}
    assert list(entries) == [red["id"], blue["id"], asked["id"], posted["id"]]
    assert entries[blue["id"]].items() >= blue.items()
    assert [len(each["top"]) for each in entries.values()] == [5] * 4
    assert [each["shift"] for each in entries.values()] == [1, 2, None, None]
    modes = {path.stat().st_mode & 0o077 for path in (Path("mote-state"), *Path("mote-state").rglob("*"))}
    assert modes == {0}

    second = Till(run(camera.url, record=True))
    eventually(lambda: second.stream.seen.of("label_changed"))
    events = second("events")
    assert [each["sequence"] for each in events] == list(range(1, len(events) + 1))
    assert (events[0], second(f"events?after={red['sequence']}")[0]["event"]) == (red, "counts_reset")
    shown = cv2.imdecode(np.frombuffer(second(f"events/{posted['id']}/picture"), np.uint8), cv2.IMREAD_COLOR)
    assert (shown.mean(axis=(0, 1)).argmax(), second("counts")["counts"]) == (1, {"blue": 2})
    shifts = second("history/summary")["shifts"]
    assert [(each["counts"], bool(each["end"])) for each in shifts] == [
        ({"red": 1}, True),
        ({"blue": 2}, False),
    ]
    assert second("healthz")["device"]["name"] == name
    said = cli("history", "--summary").out
    assert (name in said, "keeps entries for 30 days, with pictures within 500 MB" in said) == (True, True)
    assert "trigger answered: camera: blue" in cli("history", "--event", "trigger_answered").out


def test_the_state_of_the_last_release_comes_along_whole(pipeline, camera, tmp_path):
    """It was left by a kill, so most of it lies in the write-ahead log."""
    state = shutil.copytree(ROOT / "tests/formats/4/state", tmp_path / "state")
    stored, taken = json.loads((ROOT / "tests/formats/4/state-answers.json").read_text()), []
    with closing(
        Receiver(lambda *asked: (taken.append(json.loads(asked[-1])), (204, b"", {}))[1])
    ) as receiver:
        for _ in range(2):
            with running(pipeline, webhook=receiver.url, state=state) as stream:
                stream.shared.report(event("test"))
                eventually(lambda: stream.seen.events and taken[-1:] == stream.seen.events)
                views = stored["counts"]["views"]
                assert {view: stream.shared.totals.record(view) for view in views} == views
    assert [each["id"] for each in taken[:-2]] == stored["events"]
    assert [each["sequence"] for each in taken] == list(range(1, len(taken) + 1))
    assert not list(state.glob("state.sqlite*"))


_THINGS = st.tuples(
    st.floats(0, 4000),
    st.sampled_from(["apple", "lime", None]),
    st.sampled_from(["a", "b"]),
    st.sampled_from(["", "apple", "pear"]),
)


@settings(max_examples=25)
@given(st.lists(_THINGS, max_size=30), st.floats(-100, 4000), st.floats(0, 4000))
def test_counts_agree_with_the_entries_whatever_has_been_tallied(things, start, length):
    """The times are in no order, as with a clock that was set, and the chosen time cuts the quarters."""
    with pytest.MonkeyPatch.context() as patch, closing(Record()) as kept:
        patch.setattr(writer, "_TALLY_EVERY", 4)
        for place, (when, label, camera, truth) in enumerate(things):
            entry = kept.entry(add(kept, label, NOON + when, camera)["id"])
            if place % 3 == 0:
                kept.writer.flush(60)
            for told in ("lime", truth) if truth else ():
                kept.set_truth(entry, Truth(told, "till", told == entry.best))
        since, until = NOON + start, NOON + start + length
        span = {"since": repr(since), "until": repr(until)}
        chosen = [each for each in things if since <= NOON + each[0] < until]
        summary = summary_of(kept, **span)
        assert summary["classes"] == Counter(label for _, label, _, _ in chosen if label)
        assert sum(each["entries"] for each in summary["hours"]) == len(listed(kept, **span)) == len(chosen)
        assert summary["accuracy"]["feedback"] == sum(bool(each[3]) for each in chosen)
        wrong = [e for e in chosen if e[2] == "a" and e[3] and e[3] != (e[1] or "apple")]
        narrow = {**span, "camera": "a", "outcome": "wrong"}
        assert summary_of(kept, **narrow)["entries"] == len(listed(kept, **narrow)) == len(wrong)
        shifts = {each["camera"]: each["total"] + each["unknown"] for each in summary_of(kept)["shifts"]}
        assert shifts == Counter(each[2] for each in things)


def test_days_and_hours_are_those_of_the_zone():
    nepal = timezone(timedelta(hours=5, minutes=45))
    midnight = datetime.now(nepal).replace(hour=0, minute=0, second=0, microsecond=0)
    with closing(Record()) as kept:
        for seconds in (-1, 0, 3599, 3600):
            add(kept, "apple", midnight.timestamp() + seconds)
        hours = summary_of(kept, nepal, day=midnight.date().isoformat())["hours"]
        assert [(each["start"] - midnight.timestamp(), each["known"]) for each in hours] == [
            (0, 2),
            (3600, 1),
        ]
        assert [each["known"] for each in summary_of(kept, nepal)["days"]] == [1, 3]


def test_history_gives_json_and_csv_in_which_a_name_stays_text(blank, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mote_edge.runtime.stream.record.queries.PAGE", 2)
    with opened(folder := shutil.copytree(blank, tmp_path / "shop")) as classifier:
        classifier.teach("=1+1", photos("red"))
        classifier.teach('müsli, "fine"', photos("blue"))
        with running(classifier._watcher, state=Path("mote-state")) as stream:
            till = Till(stream)
            ids = [till.show(product(colour, 900))["id"] for colour in ("red", "blue", "red", "red", "red")]
            assert [each["id"] for each in till("history")] == ids
            assert [each["id"] for each in till("history?class=%3D1%2B1&limit=3&before=5")] == [
                ids[0],
                *ids[2:4],
            ]
            assert (
                till("history?until=1h"),
                till("history?camera=other"),
                len(till("history?day=today")),
            ) == ([], [], 5)
            sent = till("history?format=csv").decode("utf-8-sig")
            for wrong in (
                "clas=x",
                "day=31.3.",
                "since=soon",
                "outcome=good",
                "limit=0",
                "shift=x",
                "offset=9999",
                "format=xls",
            ):
                till(f"history?{wrong}", status=400)
            classifier.rename("=1+1", "apple")
            eventually(lambda: till("history/summary?class=%3D1%2B1")["classes"] == {"apple": 4})
    rows = list(csv.DictReader(io.StringIO(sent)))
    assert [row["label"] for row in rows[:2]] == ["'=1+1", 'müsli, "fine"']
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert cli("history", "--csv").out == sent.replace("'=1+1", "apple")
    assert cli("history", "--csv", "out.csv", "--class", "apple", "--limit", 1).status == 0
    assert [row["id"] for row in csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())] == ids[
        -1:
    ]
    cli("history", "--state", folder).refused("no record", "--state")
    cli("history", "--since", "last week").refused("not a time")


def test_old_entries_and_pictures_give_way_and_their_counts_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "MOST_EVENTS", 1)
    wanted = RecordSettings(tmp_path / "state", days=3, quota=100_000)
    with closing(Record(wanted)) as kept:
        add(kept, "lime", time.time() + 10**8)  # by a clock that was wrong
        old = [add(kept, "apple", NOON - 3 * 86_400) for _ in range(3)]
    for _ in range(3):  # each run may write one quota
        with closing(Record(wanted)) as kept:
            new = []
            for seed in range(60):
                new.append(add(kept, "lime", time.time(), image=picture("red", seed)))
                kept.writer.flush(60)
            add(kept, "lime", time.time())
    with closing(Record(wanted)) as kept:
        assert [kept.entry(each["id"]) for each in old] == [None] * 3
        assert (
            summary_of(kept)["classes"] == kept.totals.record("belt")["counts"] == {"apple": 3, "lime": 184}
        )
        assert (kept.picture(new[0]["id"]), kept.picture(new[10]["id"])[:2]) == (None, b"\xff\xd8")
    files = list((tmp_path / "state" / "pictures").iterdir())
    assert 80_000 < sum(each.stat().st_size for each in files) <= 100_000
    pictures.PictureFiles(tmp_path / "state", 100_000).delete(before=time.time() + 1)
    assert not any(each.exists() for each in files)


def test_no_more_than_a_quota_of_pictures_is_written_in_a_day(tmp_path):
    files, jpeg = pictures.PictureFiles(tmp_path, 100_000), b"\xff\xd8" + bytes(4996) + b"\xff\xd9"
    places = [files.add(number, jpeg) for number in range(1, 31)]
    assert [bool(each.size) for each in places] == [True] * 20 + [False] * 10
    assert pictures.read_picture(tmp_path, places[19]) == jpeg


@pytest.mark.parametrize("how", ["flag", "settings file", "the device's own choice"])
def test_pictures_can_be_kept_out(cli, bundle, how, tmp_path):
    folder, flags = shutil.copytree(bundle, tmp_path / "device"), ["--no-record-pictures"]
    if how == "settings file":
        Path("a.toml").write_text("record-pictures = false\n")
        flags = ["--config", "a.toml"]
    elif how != "flag":
        flags = []
        cli("teach", "--no-keep-pictures", "--bundle", folder)
    video = write_video(Path("a.mp4"), ["red"] * 5)
    assert (
        cli("stream", "--source", video, "--bundle", folder, "--record", "--name", "till 1", *flags).status
        == 0
    )
    assert not list(Path("mote-state").rglob("*.mjpeg"))
    (summary,) = cli("history", "--summary", "--json").records
    assert (summary["known"], summary["device"], summary["retention"]["picture_mb"]) == (1, "till 1", 0)


def test_a_stalled_and_then_full_disk_holds_up_nothing_and_the_totals_come_through(run, camera, monkeypatch):
    stalled, full, save = threading.Event(), [True], writer.Writer._save

    def failing(self, writes):
        assert stalled.wait(60)
        if full:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, writes)

    for name, value in {"MOST_WAITING": 5, "_RETRY_S": 0.01}.items():
        monkeypatch.setattr(writer, name, value)
    monkeypatch.setattr(writer.Writer, "_save", failing)
    till = Till(stream := run(camera.url, state=Path("state")))
    for colour in ("blue", "red") * 3:
        camera.show = showing(colour)
        eventually(
            lambda colour=colour: stream.seen.events[-1:] and stream.seen.events[-1].get("label") == colour
        )
    assert till(f"events/{till('trigger', {})['id']}/picture").startswith(b"\xff\xd8")
    stalled.set()
    assert eventually(lambda: stream.seen.of("output_failed"))[0]["cause"] == "No space left on device"
    assert till("healthz")["ok"]
    full.clear()
    eventually(
        lambda: [each["counts"] for each in till("history/summary")["shifts"]] == [{"red": 4, "blue": 3}]
    )
    eventually(lambda: stream.seen.of("output_restored"))


def test_on_a_disk_that_is_really_full_pictures_make_room_for_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "RESERVE", 0)
    monkeypatch.setattr(writer, "_RETRY_S", 0.01)
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        with closing(Record(RecordSettings(disk / "state"))) as kept:
            noise = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
            for _ in range(5):
                add(kept, "apple", image=noise)
            kept.writer.flush(60)
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(2 << 20))
            last = [add(kept, "lime") for _ in range(20)][-1]
            eventually(lambda: listed(kept)[-1]["id"] == last["id"])
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("running_meanwhile", [False, True])
def test_a_damaged_or_deleted_record_is_begun_again(tmp_path, caplog, running_meanwhile):
    wanted, file = RecordSettings(tmp_path), tmp_path / database.FILE
    kept = Record(wanted, "till-1")
    add(kept, "apple")
    if running_meanwhile:
        kept.writer.flush(60)
        file.unlink()
    else:
        kept.close()
        file.write_text("my notes" * 500)
        kept = Record(wanted, "till-1")
        assert (tmp_path / database.DAMAGED_COPY).read_text().startswith("my notes")
    add(kept, "lime")
    assert [each["label"] for each in listed(kept)] == ["lime"]
    kept.tidy()
    kept.close()
    with closing(Record(wanted)) as again:
        counts = {"lime": 1, **({"apple": 1} if running_meanwhile else {})}
        assert (again.device, again.totals.record("belt")["counts"]) == ("till-1", counts)
    assert "A new record is begun" in caplog.text


def test_only_a_folder_that_was_asked_for_stops_a_stream(run, cli, caplog):
    run(record=True)
    second = run(record=True)
    assert (second.shared.record.settings.folder, "in memory alone" in caplog.text) == (None, True)
    assert Till(second)("history/summary")["retention"] is None
    cli("serve", "--http", 0, "--state", "mote-state").refused("its own --state")
    cli("serve", "--http", 0, "--state", "other", "--no-record").refused("--no-record")
    with closing(Record(RecordSettings(Path("later")))):
        pass
    with closing(sqlite3.connect("later/record.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    cli("serve", "--http", 0, "--state", "later").refused("later release")
    cli("history", "--state", "later").refused("later release")


def test_ctrl_c_while_the_writer_starts_loses_nothing_and_starts_no_second(tmp_path, monkeypatch):
    kept, written, starts = writer.Writer(RecordSettings(tmp_path)), [], []
    start = threading.Thread.start

    def interrupted(thread):
        starts.append(threading.Timer(0.1, start, [thread]))  # the thread is on its way, and has no id yet
        start(starts[-1])
        if len(starts) == 1:
            raise KeyboardInterrupt

    kept.put(written.append)
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kept.wake()
    kept.close()
    assert (len(written), len(starts)) == (1, 1)
