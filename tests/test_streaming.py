"""The loop: events, batches, the gate, a change of bundle, and the settings file."""

from contextlib import closing

import numpy as np
import pytest

from mote_edge import read_image
from mote_edge.runtime.device.pipeline import Pipeline
from mote_edge.runtime.stream.loop import Stream, StreamSettings
from mote_edge.runtime.stream.model import Unchanging
from mote_edge.runtime.stream.sources.feeds import Feeds
from mote_edge.runtime.stream.sources.settings import SourceSettings
from mote_edge.runtime.stream.stillness import StillGate
from tests.conftest import must, process, without
from tests.miniatures import write_classes, write_video
from tests.servers import eventually
from tests.streaming import Collected

pytest_plugins = ["tests.stream_fixtures"]

ITEMS = ["red"] * 8 + ["blue"] + ["red"] * 3 + ["green"] * 6 + ["red"] * 6


def test_events_come_among_the_frames_or_alone(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ITEMS)
    flags = ("stream", "--source", video, "--bundle", bundle, "--steady", 0.25)
    records = cli(*flags, "--json").records
    assert [each["label"] for each in records if "event" not in each] == ITEMS
    events = cli(*flags, "--json", "--events-only").records
    assert [(each["event"], each["frame"], each["label"], each["previous"]) for each in events] == [
        ("label_changed", 3, "red", None),
        ("label_changed", 14, "green", {"label": "red", "state": "known"}),
        ("label_changed", 20, "red", {"label": "green", "state": "known"}),
    ]
    frame, event = records[3:5]
    shared = ("frame", "source", "time", "bundle", "label", "state", "class_id", "confidence", "task")
    own = {"event": "label_changed", "previous": None, "lasted": None, "id": event["id"], "sequence": 1}
    own["position"] = pytest.approx(0.3)
    assert event == {**own, **{name: frame[name] for name in shared}}
    assert [(each["sequence"], each["lasted"]) for each in events[1:]] == [
        (2, pytest.approx(1.1)),
        (3, pytest.approx(0.6)),
    ]
    assert len({each["id"] for each in (event, *events)}) == 4
    assert cli(*flags, "--events-only", "--steady", 0.7).out == f"label changed: {video}: red\n"


def test_sources_share_a_batch_and_keep_their_own_answers(bundle, tmp_path, monkeypatch):
    colours = {
        str(write_video(tmp_path / f"{name}.mp4", [name] * 6)): name for name in ("red", "blue", "cyan")
    }
    batches, output = [], Collected()
    with closing(Pipeline(bundle)) as pipeline, closing(Feeds(list(map(SourceSettings, colours)))) as feeds:
        run, pipeline.decider.exit = pipeline.runner.run, None

        def slowly(pixels):
            batches.append(len(pixels))
            eventually(lambda: all(feed.frame or feed.ended for feed in feeds.all))
            return run(pixels)

        monkeypatch.setattr(pipeline.runner, "run", slowly)
        Stream(feeds, Unchanging(pipeline), [output], StreamSettings(max_frames=17)).run()
    assert (sum(batches), batches[1:5]) == (17, [3] * 4)
    assert {(each.source, each.prediction.label) for each in output.frames} == set(colours.items())
    assert sorted((each["source"], each["label"]) for each in output.events) == sorted(colours.items())


def test_the_gate_spares_the_engine_and_changes_no_event(cli, bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", ["red"] * 25 + ["blue"] * 5)
    flags = ("--source", video, "--bundle", bundle, "--steady", 0.25)
    records = cli("stream", *flags, "--json", "--skip-still").records
    frames = [each for each in records if "event" not in each]
    assert [each["frame"] for each in frames if not each.get("still")] == [
        0,
        3,
        20,
        25,
        27,
    ]  # events are confirmed
    assert [each["label"] for each in frames] == ["red"] * 25 + ["blue"] * 5
    assert [(each["frame"], each["label"]) for each in records if "event" in each] == [
        (3, "red"),
        (27, "blue"),
    ]


def test_the_gate_ignores_noise_and_sees_a_small_item_and_a_slow_drift():
    gate, random = StillGate(8), np.random.default_rng(0)

    def still(level, item=False):
        pixels = (level + random.normal(0, 10, (224, 224, 3))).astype(np.uint8)
        pixels[100:114, 100:114] += np.uint8(60 * item)
        return gate.is_still(pixels, 0, "bundle")

    assert [still(100), still(100), still(100, item=True), still(100)] == [False, True, False, False]
    assert not all(still(level) for level in range(100, 112))


def test_a_change_of_bundle_passes_the_gate_and_is_no_change_of_label(bundles, tmp_path):
    output = Collected()
    with closing(Pipeline(bundles(tasks=2))) as old, closing(Pipeline(bundles())) as new:
        label = old.classes[0][0].name
        video = write_video(tmp_path / "a.mp4", [label] * 12)

        class Swapping:
            pipeline = old

            def poll(self):
                if len(output.frames) == 6 and self.pipeline is old:
                    self.pipeline = new
                    return [{"event": "model_updated"}]
                return []

        with closing(Feeds([SourceSettings(str(video))])) as feeds:
            Stream(feeds, Swapping(), [output], StreamSettings(still_levels=8)).run()
    assert [each.bundle for each in output.frames] == [old.bundle.id] * 6 + [new.bundle.id] * 6
    assert [each.frame.index for each in output.frames if not each.still] == [0, 3, 6]
    assert [each["event"] for each in output.events] == ["label_changed", "model_updated"]


def test_settings_come_from_a_file_and_typed_flags_win(cli, bundle, tmp_path):
    red, blue = (write_video(tmp_path / f"{name}.mp4", [name] * 9) for name in ("red", "blue"))
    lines = [f"source = ['{red}', '{blue}']", f"bundle = '{bundle}'", "json = true", "events_only = true"]
    lines += ["steady = 0.5", "skip-still = true", "window = false", "threads = 1"]
    settings = tmp_path / "till.toml"
    settings.write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    def events(*flags):
        return sorted((each["label"], each["frame"]) for each in cli("stream", *flags).records)

    assert events("--config", settings) == [("blue", 5), ("red", 5)]
    assert events("--steady=0.3", "--config", settings, "--source", red) == [("red", 3)]  # 0.3 is the default


def test_a_tilde_in_the_settings_is_the_home_folder(cli, bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_video(tmp_path / "a.mp4", ["red"])
    (tmp_path / "a.toml").write_text("source = '~/a.mp4'\njsonl = '~/a.jsonl'")
    assert cli("stream", "--bundle", bundle, "--config", tmp_path / "a.toml").status == 0
    assert '"red"' in (tmp_path / "a.jsonl").read_text()


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("sorce = '0'", ('unknown key, "sorce"', 'mean "source"')),
        ("[camera]\nsize = 3", ('unknown key, "camera"',)),
        ("config = 'other.toml'", ('unknown key, "config"',)),
        ("source = rtsp://user:s3cret@camera", ("is not TOML", "line 1")),
        ("max-frames = 0", ('wrong "max-frames"', "whole number")),
        ("json = 'yes'", ("true or false",)),
        ("csv = ['a', 'b']", ("one value",)),
        ("[[source]]\nurl = 'a'", ('wrong "source"',)),
        ("roi = [0, 0, 5, 5]", ('wrong "roi"', "X,Y,WIDTH,HEIGHT")),
        ("", ("no source",)),
    ],
)
def test_settings_that_are_wrong(cli, tmp_path, text, phrases):
    (tmp_path / "a.toml").write_text(text)
    result = cli("stream", "--config", tmp_path / "a.toml")
    result.refused(*phrases)
    assert "s3cret" not in result.err


def test_an_outputs_missing_extra_is_named_and_the_base_needs_none(bundle, tmp_path, refusing_port):
    video = write_video(tmp_path / "a.mp4", ["red"])
    bare = (
        *without("paho", "aiohttp", "prometheus_client", "pyModbusTCP", "httpx2"),
        "stream",
        "--source",
        video,
        "--bundle",
        bundle,
    )
    assert process(*bare, "--json").records[0]["label"] == "red"
    process(*bare, "--http", 0).refused('pip install ".[http]"')
    process(*bare, "--modbus", refusing_port).refused('pip install ".[modbus]"')
    process(*bare, "--webhook", f"http://127.0.0.1:{refusing_port}").refused('pip install ".[webhook]"')
    process(*bare, "--mqtt", f"127.0.0.1:{refusing_port}").refused('pip install ".[mqtt]"')


def test_empty_and_unknown_scenes_are_states_and_only_the_unknown_is_saved(cli, backbone, tmp_path):
    model, bundle, scenes = tmp_path / "model", tmp_path / "bundle", ["green", "red", "green", "red", "blue"]
    training = ("--model", model, "--backbone", backbone, "--epochs", 1, "--device", "cpu")
    must("train", "add", write_classes(tmp_path / "items", ["red", "blue"]), *training)
    must("train", "add", write_classes(tmp_path / "counter", ["green"]), "--background=green", *training)
    must("export", "build", "--model", model, "--bundle", bundle)
    video = write_video(tmp_path / "a.mp4", [scene for scene in scenes for _ in range(10)])
    (tmp_path / "a.toml").write_text(f"except = ['blue']\nsave-unknown = '{tmp_path / 'unsure'}'")
    flags = (
        "--source",
        video,
        "--bundle",
        bundle,
        "--json",
        "--events-only",
        "--config",
        tmp_path / "a.toml",
    )
    assert [(each["state"], each["label"]) for each in cli("stream", *flags).records] == [
        *[("empty", None), ("known", "red")] * 2,
        ("unknown", None),
    ]
    (saved,) = (tmp_path / "unsure").iterdir()
    assert read_image(saved).mean((0, 1)).argmax() == 0  # blue


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        ("--http-host till1.local", "--http"),
        ("--save-quota 1", "--save-unknown"),
        ("--mqtt-ca a.pem", "--mqtt"),
        ("--mqtt-cert a.pem", "--mqtt"),
        ("--home-assistant", "--mqtt"),
        ("--home-assistant-remove", "--mqtt"),
        ("--home-assistant-prefix a", "--home-assistant"),
        ("--frigate a", "--mqtt"),
        ("--frigate-ca a.pem", "--frigate"),
        ("--frigate-topic a", "--frigate"),
        ("--frigate-objects cat", "--frigate"),
        ("--trigger-only", "--http or --mqtt or --modbus"),
        ("--trigger-timeout 1", "--http"),
        ("--trigger-delay 0", "--http"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(cli, tmp_path, flags, missing):
    result = cli("stream", "--source", tmp_path, *flags.split())
    result.refused(f"{flags.split()[0]} does nothing without {missing}")
