"""Learning from a till's keys, some of which are wrong, and what they say of its accuracy."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mote_edge import MoteError
from mote_edge.runtime.classes import changes
from mote_edge.runtime.device import feedback
from mote_edge.runtime.device.feedback import Learner, sales_in
from mote_edge.runtime.device.held import Claim, Held
from mote_edge.runtime.device.listing import fingerprint
from mote_edge.runtime.stream.health import checkup
from mote_edge.runtime.stream.record.accuracy import Score, needed_for, threshold_for
from tests.servers import eventually
from tests.shelves import product
from tests.taught import answers, labels, opened, photos, same, stored
from tests.teaching_client import teaching
from tests.till import Till

pytest_plugins = ["tests.stream_fixtures"]
pytestmark = pytest.mark.usefixtures("midday")


@pytest.fixture(scope="module")
def taught_shop(blank, tmp_path_factory):
    with opened(folder := shutil.copytree(blank, tmp_path_factory.mktemp("shop") / "shop")) as classifier:
        for name, colour in {"apple": "red", "lime": "green", "milk": "blue"}.items():
            classifier.teach(name, photos(colour))
    return folder


@pytest.fixture
def shop(taught_shop, tmp_path):
    return shutil.copytree(taught_shop, tmp_path / "shop")


@pytest.fixture
def device(shop):
    with opened(shop) as classifier:
        yield classifier


def learned(classifier):
    catalogue = classifier._pipeline.catalogue
    return {each.name: len(sales) for each in catalogue.classes if (sales := sales_in(each))}


def sale(classifier, picture, key, offers, *, sure=False, answered=True, till="till"):
    """A sale with a given answer, which the miniature's own would make too sure."""
    claim = Claim(key, offers, answered, sure, key not in classifier.labels)
    return replace(Held.of(picture, classifier._pipeline.bundle.preprocessing, till), claim=claim)


def learn(classifier, *sales):
    return classifier._learner.learn(classifier._pipeline, sales)


def test_a_new_name_becomes_a_class_once_sales_agree_even_across_a_restart(shop):
    with opened(shop) as classifier:
        assert {classifier.feedback(each, "jam") for each in photos("pink", 2)} <= {"waiting", "mismatch"}
        assert "jam" not in classifier.labels
    with opened(shop) as classifier:
        assert classifier.feedback(product("pink", 3), "jam") == "learned"
        assert (labels(classifier, "pink"), learned(classifier)) == (["jam"], {"jam": 3})
        assert classifier.feedback(product("pink", 3), "JAM") == "known"
    assert stored(shop)["waiting"] == []


def test_sales_of_unlike_things_make_no_class(device):
    pictures = [product(colour, 50) for colour in ("red", "green", "blue")]
    learn(device, *(sale(device, each, "misc", ["apple"], answered=False) for each in pictures))
    assert "misc" not in device.labels


def test_a_device_with_no_classes_learns_its_first(blank, tmp_path):
    with opened(shutil.copytree(blank, tmp_path / "new")) as classifier:
        for seed in range(3):
            for name, colour in {"apple": "red", "milk": "blue"}.items():
                classifier.feedback(product(colour, seed), name)
        assert labels(classifier, "red", "blue") == ["apple", "milk"]


def test_feedback_never_decides_outright_here_or_on_another_device(device, taught_shop, tmp_path):
    picture = product("red", 70)
    assert learn(device, sale(device, picture, "lime", ["apple", "lime"]))
    device.export_taught(tmp_path / "a.taught")
    with opened(shutil.copytree(taught_shop, tmp_path / "other")) as other:
        other.install(tmp_path / "a.taught")
        assert [each.classify(picture).label for each in (device, other)] == ["apple"] * 2
    device.teach("lime", picture)  # as an operator's word does
    assert (device.classify(picture).label, learned(device)) == ("lime", {})


@pytest.mark.parametrize("key", ["lime", "onion"])
def test_twenty_wrong_keys_in_a_row_change_no_answer(shop, key):
    events = []
    with opened(shop, on_event=events.append) as classifier:
        before = answers(classifier)
        learn(classifier, sale(classifier, product("red", 99), key, ["apple", "lime"], till="python"))
        assert {classifier.feedback(each, key) for each in photos("red", 19, 100)} == {"mismatch"}
        assert (answers(classifier), learned(classifier)) == (before, {})
    assert [(each["event"], each["answer"], each["truth"]) for each in events] == [
        ("mismatch", "apple", key)
    ] * 19


def test_a_run_of_unsure_sales_that_look_like_another_class_waits_too(device):
    before = answers(device)
    for picture in photos("red", 6, 100):
        learn(device, sale(device, picture, "lime", ["apple", "lime"]))
    assert (answers(device), len(device._learner.waiting.all())) == (before, 6)


def test_a_look_alike_becomes_a_class_by_sales_that_are_not_in_a_row(device, monkeypatch):
    monkeypatch.setattr(feedback, "_FAR", np.inf)
    for number, picture in enumerate(photos("pink", 5, 100)):
        assert "pink lady" not in device.labels
        other = sale(device, product("blue", number), "milk", ["milk"])
        learn(device, sale(device, picture, "pink lady", ["apple", "lime"], sure=True), other)
    assert learned(device)["pink lady"] == 5


def test_examples_stay_few_follow_new_packaging_and_leave_undo_alone(device, shop, monkeypatch):
    monkeypatch.setattr(feedback, "MOST_EXAMPLES", 6)
    monkeypatch.setattr(changes, "MOST_UNDOS", 3)
    own, taught = device._pipeline.catalogue.taught.changes, fingerprint(device._pipeline.catalogue)
    for picture in photos("blue", 8, 100):
        device.feedback(picture, "milk")
    assert (learned(device), labels(device, "pink") == ["milk"]) == ({"milk": 6}, False)
    for picture in photos("pink", 9, 100):
        learn(device, sale(device, picture, "milk", ["lime", "apple", "tea", "milk"], answered=False))
    assert [device.classify(product(colour, 900)).label for colour in ("pink", "blue")] == ["milk"] * 2
    assert (device._pipeline.catalogue.taught.changes, fingerprint(device._pipeline.catalogue)) == (
        own,
        taught,
    )
    rows = {table: len(each) for table, each in stored(shop).items()}
    assert [rows[table] for table in ("lessons", "examples", "pictures", "features")] == [4, 24, 24, 24]
    assert (rows["summaries"] <= 5, rows["changes"] <= 5) == (True, True)
    assert same(answers(shop), answers(device))


def test_a_sale_that_fails_to_be_learned_leaves_nothing(device, shop, monkeypatch):
    device.feedback(product("blue", 100), "milk")
    before = stored(shop)
    monkeypatch.setattr(changes.Draft, "commit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        device.feedback(product("blue", 101), "milk")
    assert all(
        stored(shop)[table] == before[table] for table in ("lessons", "examples", "pictures", "features")
    )


def test_a_tills_or_a_days_feedback_is_taken_back(device):
    before = answers(device)
    device.feedback(product("red", 100), "apple", till="one")
    first = answers(device)
    for picture in photos("pink", 3):
        device.feedback(picture, "jam", till="two")
    device.feedback(product("cyan", 1), "tea", till="two")
    assert (device.forget_feedback(day="yesterday"), device.forget_feedback(till="two")) == (0, 3)
    assert (same(answers(device), first), Learner(lambda: device._pipeline.store).waiting.all()) == (True, {})
    assert (device.forget_feedback(day="today"), answers(device)) == (1, before)
    device.undo()
    assert same(answers(device), first)
    with pytest.raises(MoteError, match="say which"):
        device.forget_feedback()
    with pytest.raises(MoteError, match="cannot name a class"):
        device.feedback(product("red", 1), "Unknown")


def test_a_till_over_http(shop, cli, camera):
    camera.show = lambda _: product("red", 200)
    with teaching(shop, camera.url, state=Path("mote-state")) as owner:
        till = Till(owner.stream, (shop / ".taught" / "key").read_text().strip())
        sold = {"id": till.show(product("red", 100))["id"], "label": "Apple"}
        Till(owner.stream)("feedback", sold, status=401)
        till("teach/feedback/remove", {"day": "today"}, status=403)
        till("feedback", {**sold, "id": sold["id"][::-1]}, status=404)
        for wrong in ({"label": ""}, {"label": None}, {"label": "unknown"}, {"till": "\n"}, {"price": 1}):
            till("feedback", sold | wrong, status=400)
        told = {**sold, "label": "apple", "till": "127.0.0.1", "outcome": "right"}
        assert [till("feedback", sold) for _ in range(2)] == [
            told | {"queued": each} for each in (True, False)
        ]
        till.settle()
        assert till("feedback", {"id": till("trigger", {})["id"], "label": "apple"})["till"] == "camera"
        for picture in photos("pink", 3):
            till.settle()
            assert till.sell(picture, 4011, till=2)["outcome"] != "right"
        till.settle()
        assert till.show(product("pink", 900))["label"] == "4011"

        stolen = till.sell(product("green", 100), "milk", till=2)
        (mismatch,) = eventually(
            lambda: [e for e in owner.stream.seen.of("mismatch") if e["truth"] == "milk"]
        )
        assert (mismatch["answer"], mismatch["answer_id"]) == ("lime", stolen["id"])
        till.settle()
        group = owner("/review")["groups"][0]
        assert (group["feedback"]["label"], group["guesses"][:2]) == ("milk", ["milk", "lime"])
        score = till("history/summary")["accuracy"]
        assert (
            score["feedback"],
            score["first"]["agreed"],
            score["offered"]["agreed"],
            score["mismatches"],
        ) == (6, 2, 3, len(owner.stream.seen.of("mismatch")))
        assert {"truth": "milk", "best": "lime", "count": 1}.items() <= score["pairs"][-1].items()
        families = {
            each.name: each.samples for each in text_string_to_metric_families(till("metrics").decode())
        }
        assert [each.value for each in families["mote_accuracy"][:3]] == [
            score["first"][e] for e in ("share", "low", "high")
        ]
        assert "milk was taken for lime in 1 of 1 sale" in cli("history", "--summary").out

        change = owner("", {"label": "lime", "pictures": [group["pictures"][0]["id"]], "force": True})[
            "change"
        ]
        assert (
            till("history?outcome=mismatch&class=lime"),
            [e for e in owner("/review")["groups"] if e["feedback"]],
        ) == ([], [])
        owner("/undo", {"change": change})
        assert [each["id"] for each in till("history?outcome=mismatch&class=lime")] == [stolen["id"]]

        till("feedback", {**sold, "label": "lime"})  # the cashier thinks again
        till.settle()
        assert sold["id"] not in str(sales_in(*owner.pipeline.catalogue.classes))
        taken = owner("/feedback/remove", {"till": "2"})
        assert (taken["examples"], taken["feedback"], till("history?till=2&outcome=feedback")) == (3, 4, [])
        assert "4011" not in [each["label"] for each in till("classes")]
        assert "that of 2 answers" in cli("forget", "--feedback", "--day", "today", "--bundle", shop).out
        eventually(lambda: not [each for each in owner("/review")["groups"] if each["feedback"]])
        assert till("history/summary")["accuracy"]["feedback"] == 0


def test_feedback_after_a_restart_and_over_mqtt(shop, broker, listen):
    server = broker()
    heard, settings = listen(server), {"state": Path("state"), "mqtt": server.url}
    with teaching(shop, **settings) as owner:
        name = Till(owner.stream).show(product("red", 100))["id"]
    with teaching(shop, **settings) as owner:
        replies = heard["feedback/answers"]
        refused = eventually(lambda: heard.publish("till/feedback", b"apple") or replies)[
            0
        ]  # once it listens
        heard.publish("till/feedback", f'{{"id": "{name}", "label": "apple", "till": "one"}}')
        (taken,) = eventually(lambda: [each for each in replies if each["id"]])
        assert ("JSON object" in refused["error"], taken["outcome"]) == (True, "right")
        assert eventually(lambda: sales_in(*owner.pipeline.catalogue.classes))[0].origin == "one"


def test_with_too_little_feedback_the_surest_answers_are_still_given(shop):
    """Six photos cannot give a confidence of 95%."""
    with teaching(shop, for_precision=0.95) as owner:
        answer = Till(owner.stream).show(product("red", 1))
    assert (answer["label"], answer["confidence"] < 0.95) == ("apple", True)


def test_the_threshold_follows_the_feedback_and_says_when_there_is_too_little(shop, monkeypatch, cli):
    monkeypatch.setattr(checkup, "EVERY_S", 0)
    monkeypatch.setattr(Learner, "learn", lambda *_: None)
    blends = [
        (share * product("red", 5) + (1 - share) * product("green", 5)).astype(np.uint8)
        for share in np.linspace(0.3, 0.7, 41)
    ]
    with opened(shop) as classifier:
        doubtful, answer = next(
            (e, a) for e in blends if (a := classifier.classify(e)).label and a.confidence < 0.7
        )
    for first in (True, False):
        with teaching(shop, state=Path("state"), for_precision=0.9) as owner:
            till = Till(owner.stream, owner.secret)
            if first:
                assert (till.show(doubtful)["state"], till.problems()) == ("unknown", [("precision", None)])
                assert "too little feedback" in till("healthz")["cause"]
                for _ in range(needed_for(0.9)):
                    till.sell(doubtful, answer.label)
                eventually(lambda till=till: not till.problems())
            assert till.show(doubtful)["label"] == answer.label
    assert "for 90% precision the threshold is" in cli("history", "--summary", "--state", "state").out
    cli("serve", "--for-precision", "99%").refused("--teach")


@pytest.mark.parametrize("wrong_keys", [0, 0.1])
def test_the_range_holds_the_true_accuracy_and_the_threshold_its_precision(wrong_keys):
    """Each of 40 sites has 800 answers among 80 classes, as often right as their confidence says."""
    random, held, precisions = np.random.default_rng(0), 0, []
    for _ in range(40):
        confidence, score, believed = random.beta(2, 0.3, 800), Score(), []
        for chance in confidence.tolist():
            place = 1 if random.random() < chance else 2
            if random.random() < wrong_keys:
                place = int(random.choice([0, 3], p=[0.95, 0.05]))
            slip = chance >= 0.9 and not place
            score.add("truth", "best", place, chance >= 0.9, slip, 1)
            believed += [(chance, place == 1)] * (not slip)
        first = score.as_json()["first"]
        held += first["low"] <= 2 / 2.3 <= first["high"] and abs(first["share"] - 2 / 2.3) < 0.05
        precisions.append(confidence[confidence >= threshold_for(0.99, believed).value].mean())
    assert (held >= 38, min(precisions) >= 0.98) == (True, True)
    assert threshold_for(0.99, [(0.7, True)] * needed_for(0.99))[:2] == (0.7, "supported")
    assert threshold_for(0.99, [(0.7, True)] * 100)[:2] == (0.99, "too_little")
    assert threshold_for(0.99, [(0.7, True), (0.7, False)] * 1000)[:2] == (0.99, "unreachable")
