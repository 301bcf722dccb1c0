"""Sub-labels for a stand-in of Frigate, written from its source (frigate/api/ and its MQTT events)."""

import json
import ssl
import subprocess

import numpy as np
import pytest

from mote_edge.runtime.integrations import backoff
from mote_edge.runtime.integrations.frigate import PASSWORD, USERNAME
from tests.fake_frigate import FakeFrigate
from tests.miniatures import picture
from tests.servers import eventually, program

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
    assert stream.shared.history.picture(last["id"])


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


@pytest.mark.parametrize("pinned", [True, False])
def test_frigates_own_certificate_must_be_named(follow, tmp_path, pinned):
    command = "req -new -newkey rsa:2048 -days 1 -nodes -x509 -subj /O=FRIGATE/CN=* -keyout key -out crt"
    subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    frigate, stream = follow(tls, frigate_ca=tmp_path / "crt" if pinned else None)
    frigate.see("1.5-a", "cat", picture("red"))
    if pinned:
        eventually(lambda: frigate.sub_labels)
    else:
        assert "certificate is refused" in eventually(lambda: stream.seen.of("output_failed"))[0]["cause"]
        assert frigate.logins == 0
