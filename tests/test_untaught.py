"""What `eval` says of photos that were never taught."""

import shutil

from mote_edge.evaluation.measuring import Answer, FolderAnswers, auroc
from mote_edge.evaluation.thresholds import Trade, trade_at, trade_for
from tests.conftest import must
from tests.shelves import shelf


def test_the_threshold_for_a_precision_counts_labels_on_untaught_photos():
    taught = [Answer("a", "a", 0.95, False), Answer("a", "a", 0.8, False), Answer("a", "b", 0.4, False)]
    answered = FolderAnswers(
        taught, untaught=[Answer("x", "a", 0.85, False), Answer("x", "belt", 0.99, False, True)]
    )
    assert trade_at(answered, 0.5) == Trade(0.5, 2 / 3, 1, 0.5, 2 / 3)
    assert [trade_for(answered, each).threshold for each in (0.5, 0.6, 0.99)] == [0, 0.4001, 0.8501]
    answered.untaught.append(Answer("x", "a", 1.0, False))
    assert trade_for(answered, 0.99) is None


def test_auroc_counts_a_tie_half():
    assert auroc([0.9, 0.5], [0.5, 0.1]) == 3.5 / 4


def test_untaught_folders_are_measured_and_backgrounds_are_one_answer(cli, blank, tmp_path):
    device = shutil.copytree(blank, tmp_path / "device")
    taught = shelf(shelf(tmp_path / "taught", 6, apple="red", belt="green"), 6, 30, tray="green")
    must("teach", taught, "--bundle", device, "--background", "belt", "--background", "tray")
    test = shelf(
        tmp_path / "test", 6, 100, apple="red", belt="green", tray="green", tomato="red", cloth="green"
    )
    (test / "apple" / "broken.jpg").write_text("no")
    flags = ("eval", test, "--bundle", device, "--for-precision", "99%")
    (result,) = cli(*flags, "--threshold", 0, "--json", "--html", tmp_path / "page.html").records
    assert (result["images"], result["accuracy"], result["not_learned"]) == (18, 1, ["cloth", "tomato"])
    assert (result["untaught_images"], result["untaught_rejected"], result["untaught_auroc"] > 0.5) == (
        12,
        0.5,
        True,
    )
    page = (tmp_path / "page.html").read_text()
    assert (
        page.count("is tomato<br>called apple"),
        "broken.jpg" in page,
        "<th>untaught rejected" in page,
    ) == (6, True, True)
    strict = cli(*flags, "--threshold", 1, "--html", tmp_path / "page.html").out
    assert "untaught       100.00% of 12 photos rejected" in strict
    assert "is apple<br>rejected, and most like apple" in (tmp_path / "page.html").read_text()
    assert cli("classify", test / "apple" / "100.png", "--bundle", device, "--threshold", 1).out.endswith(
        "  unknown\n"
    )
