"""Sub-labels for a stand-in of Frigate, written from its source (frigate/api/ and its MQTT events)."""

import json

import numpy as np
import pytest

from mote_edge.runtime.integrations import backoff
from mote_edge.runtime.integrations.frigate import PASSWORD, USERNAME
from tests.fake_frigate import FakeFrigate
from tests.miniatures import picture
from tests.servers import certificate, eventually

pytest_plugins = ["tests.stream_fixtures"]


@pytest.fixture
def follow(broker, listen, run, request, monkeypatch):
    """Start Frigate, and a server that follows it."""
    monkeypatch.setattr(backoff, "LONGEST_S", 0.05)
    monkeypatch.setenv(USERNAME, "admin")
    monkeypatch.setenv(PASSWORD, "s3cret")

    def start(tls=None, **settings):
        server = broker()
        heard = listen(server)
        frigate = FakeFrigate(heard.publish, tls)
        request.addfinalizer(frigate.close)
        stream = run(mqtt=server.url, frigate=frigate.url, **settings)
        eventually(lambda: heard.publish("till/trigger") or heard["answers"])
        heard.publish("frigate/events", "not JSON")
        return frigate, stream

    return start


def test_an_object_is_named_and_a_surer_picture_renames_it(follow):
    frigate, stream = follow(frigate_objects=["Cat, dog"])
    frigate.see("0.1-car", "car", picture("red"))
    frigate.see("0.2-face", "dog", picture("red"), sub_label=["Rex", 0.9])
    doubtful = np.hstack([picture("red")[:, :36], picture("blue")[:, 36:]])
    frigate.see("1.5-a", "cat", doubtful)
    eventually(lambda: len(stream.seen.sent) == 2)
    frigate.see("1.5-a", "cat", picture("green"))
    eventually(lambda: frigate.sub_labels.get("1.5-a", [0])[0] == "green")
    frigate.see("1.5-a", "cat", None)  # it has only moved
    frigate.token = "the login has expired"
    frigate.see("2.5-b", "cat", picture("pink"), ended=True)
    eventually(lambda: len(stream.seen.sent) == 4)
    frigate.see("1.5-a", "cat", doubtful)
    eventually(lambda: len(stream.seen.sent) == 5)
    assert {name: label for name, (label, _) in frigate.sub_labels.items()} == {
        "1.5-a": "green",
        "2.5-b": "pink",
    }
    last = [each for each in stream.seen.of("object_labelled") if each["object"] == "1.5-a"][-1]
    assert (last["source"], last["object_label"], last["label"]) == ("frigate/garden", "cat", "green")
    assert (frigate.sub_labels["1.5-a"][1], frigate.logins) == (last["confidence"], 2)
    assert stream.shared.record.picture(last["id"])


def test_an_unknown_object_gets_no_sub_label_and_is_handed_on(follow, pipeline):
    pipeline.decider.threshold = 2
    frigate, stream = follow()
    frigate.see("1.5-a", "cat", picture("red"))
    (sent,) = eventually(lambda: stream.seen.sent)
    assert (sent.source, sent.prediction.state, frigate.sub_labels) == ("frigate/garden", "unknown", {})


def test_a_wrong_password_is_reported_and_the_object_waits(follow):
    frigate, stream = follow()
    frigate.password = "another"
    frigate.see("1.5-a", "cat", picture("red"))
    (failed,) = eventually(lambda: stream.seen.of("output_failed"))
    assert (PASSWORD in failed["cause"], "s3cret" in json.dumps(failed)) == (True, False)
    frigate.password, frigate.unstored = "s3cret", 1
    eventually(lambda: frigate.sub_labels and stream.seen.of("output_restored"))


def test_an_object_that_ends_with_no_snapshot_is_no_error(follow, monkeypatch):
    monkeypatch.setattr("mote_edge.runtime.integrations.frigate._TRIES", 1)
    frigate, stream = follow()
    output = next(each for each in stream.outputs if each.name.startswith("Frigate"))
    frigate.see("1.5-a", "cat", picture("red"), ended=True, saved=False)
    eventually(lambda: frigate.not_found)
    frigate.password, frigate.token = "another", None  # the next object's fault comes after the first is done
    faults = []
    monkeypatch.setattr(
        output, "_log_in", lambda log_in=output._log_in: (faults.append(output.poll()), log_in())
    )
    frigate.see("2.5-b", "cat", picture("red"), ended=True)
    assert eventually(lambda: faults)[0] is None
    frigate.password, frigate.lost = "s3cret", True
    eventually(lambda: "an object was left out" in str(output.poll()))


@pytest.mark.parametrize("pinned", ["its own", "that of its last container", None])
def test_frigates_own_certificate_must_be_named(follow, tmp_path, pinned):
    (own, tls), (earlier, _) = (certificate(tmp_path / name, "/O=FRIGATE/CN=*") for name in "ab")
    frigate, stream = follow(tls, frigate_ca=pinned and (own if pinned == "its own" else earlier))
    frigate.see("1.5-a", "cat", picture("red"))
    if pinned == "its own":
        eventually(lambda: frigate.sub_labels)
    else:
        cause = eventually(lambda: stream.seen.of("output_failed"))[0]["cause"]
        assert all(words in cause for words in ("is refused", "each container", "--frigate-ca"))
        assert frigate.logins == 0
