"""Discovery messages, as a real Mosquitto passes them on."""

from dataclasses import replace

from jinja2 import Environment

from mote_edge.runtime.stream.loop import StreamSettings
from mote_edge.runtime.stream.sources.region import Regions, Roi
from tests.servers import eventually
from tests.streaming import running

pytest_plugins = ["tests.stream_fixtures"]

AWKWARD = '"}} {{ 1 }}\\ 🐈'


def configs(heard):
    return [
        each for topic in list(heard) if topic.startswith("homeassistant/device/") for each in heard[topic]
    ]


def entities(heard):
    found = configs(heard)
    return {each.get("name"): each for each in found[-1]["components"].values()} if found else {}


def test_the_sensors_show_what_the_button_asked_for(broker, listen, run, camera, pipeline):
    pipeline.decider.classes = [
        (replace(known, name=AWKWARD) if known.name == "red" else known, task)
        for known, task in pipeline.classes
    ]
    server = broker()
    heard = listen(server)
    run(camera.url, mqtt=server.url, home_assistant=True, stream=StreamSettings(trigger_only=True))
    found = eventually(lambda: entities(heard))

    def shown(entity):
        messages = heard[entity.get("state_topic", entity.get("topic")).removeprefix("till/")]
        return messages and Environment().from_string(entity["value_template"]).render(
            value_json=messages[-1]
        )

    eventually(
        lambda: [shown(found[name]) for name in ("Label", "Confidence", "Total")] == ["waiting", "None", "0"]
    )
    heard.publish(found["Trigger"]["command_topic"], found["Trigger"]["payload_press"])
    names = ("Label", "Total", f"{AWKWARD} count", "Blue count")
    eventually(lambda: [shown(found[name]) for name in names] == [AWKWARD, "1", "1", "0"])
    assert 30 < float(shown(found["Confidence"])) <= 100
    eventually(lambda: heard[found["Last picture"]["image_topic"].removeprefix("till/")])
    assert shown(found["Label"]["availability"][1]) == "online"
    camera.plugged = False
    eventually(lambda: shown(found["Label"]["availability"][1]) == "offline")

    before = len(configs(heard))
    heard.publish("homeassistant/status", "online")
    eventually(lambda: len(configs(heard)) == before + 1)


def test_old_regions_are_taken_away_and_then_the_device(broker, listen, pipeline, camera, cli):
    server = broker()
    heard, settings = listen(server), {"mqtt": server.url, "home_assistant": True}
    with running(pipeline, camera.url, roi=Regions((Roi(0, 0, 1, 1, "a"), Roi(0, 0, 1, 1, "b"))), **settings):
        eventually(lambda: "B label" in entities(heard) and heard["picture/b"])
    old = configs(heard)[-1]["components"]
    assert len({each["unique_id"] for each in old.values()}) == len(old) == 2 * (5 + 6)
    with running(pipeline, camera.url, **settings):
        stubs = {key: {"platform": each["platform"]} for key, each in old.items()}
        eventually(lambda: any(stubs.items() <= each["components"].items() for each in configs(heard)))
        eventually(lambda: None not in entities(heard))

    heard.publish("till/other", "someone else's", retain=True)
    assert cli("stream", "--mqtt", server.url, "--home-assistant-remove").status == 0
    eventually(lambda: configs(heard)[-1] == "")
    late = listen(server)
    late.publish("end", "")
    assert set(eventually(lambda: late.get("end") and late)) == {"other", "end"}
    server.stop()
    cli("stream", "--mqtt", server.url, "--home-assistant-remove").refused(
        "nothing was removed", "cannot reach"
    )
