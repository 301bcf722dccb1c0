"""Names of classes as people type them, in `--only` and in tables of labels."""

import pytest

from mote_edge import MoteError
from mote_edge.runtime.classes.catalogue import KnownClass
from mote_edge.runtime.data.folders import find_classes
from mote_edge.runtime.heads.label.choices import Choices

CLASSES = [KnownClass(*each) for each in enumerate(["apple", "green pear", "a;b", "Milk", "milk"])]


def listed(text):
    in_range = Choices(only=[text]).in_range(CLASSES)
    return [known.name for known, kept in zip(CLASSES, in_range, strict=True) if kept]


@pytest.mark.parametrize(
    "text",
    [
        "apple;green pear",
        "apple\tgreen pear",
        "sep=;\r\napple;\r\n;\r\ngreen pear;",
        " apple \n\n# milk\ngreen pear",
    ],
)
def test_a_list_as_it_is_typed_or_saved(text):
    assert listed(text) == ["apple", "green pear"]


def test_a_name_as_it_stands_wins():
    assert listed("a;b\nMilk, a;b") == ["a;b", "Milk"]


@pytest.mark.parametrize(("text", "cause"), [("APPLE", "'APPLE'.* such as 'apple'"), ("\n", "is empty")])
def test_what_is_not_clear_is_refused(text, cause):
    with pytest.raises(MoteError, match=cause):
        listed(text)


def test_a_table_has_one_class_for_the_spellings_of_a_word(tmp_path, caplog):
    labels = ["APPLE", "apple.", "apple", "a", "A"]
    for number in range(len(labels)):
        (tmp_path / f"{number}.jpg").touch()
    (tmp_path / "labels.csv").write_text("".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels)))
    assert {name: len(paths) for name, paths in find_classes(tmp_path).items()} == {
        "A": 1,
        "a": 1,
        "apple": 3,
    }
    assert "'APPLE' as 'apple'" in caplog.text


def test_an_empty_table_is_named(tmp_path, caplog):
    (tmp_path / "labels.csv").write_text("file,label\n")
    with pytest.raises(MoteError, match=r"labels\.csv lists no photos"):
        find_classes(tmp_path)
    (tmp_path / "images").mkdir()
    assert list(find_classes(tmp_path)) == ["images"]
    assert "labels.csv gives no other labels" in caplog.text
