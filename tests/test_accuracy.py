"""The default recipe on the real default backbone and real photos."""

import shutil

from tests.conftest import must
from tests.scenes import shared

RECORDED = 0.783
"""What commit 2f2be38 scored."""


def test_accuracy_stays_within_two_points(cli, dinov2, tmp_path):
    """Every third product, of which many look alike, from twelve photos each, in three tasks."""
    grocery = shared("grocery")
    for product in sorted((grocery / "train").iterdir())[::3]:
        folder, photos = tmp_path / "data" / product.name, sorted(product.iterdir())
        folder.mkdir(parents=True)
        for photo in photos[:: max(1, len(photos) // 12)][:12]:
            (folder / photo.name).symlink_to(photo)
        shutil.copytree(grocery / "test" / product.name, tmp_path / "test" / product.name)
    model, bundle = ("--model", tmp_path / "model"), ("--bundle", tmp_path / "bundle")
    must("train", "sequence", tmp_path / "data", "--tasks", 3, "--size", 84, "--device", "cpu", *model)
    must("export", "build", *model, *bundle)
    (result,) = cli("eval", tmp_path / "test", *bundle, "--backend", "onnxruntime", "--json").records
    assert result["accuracy"] >= RECORDED - 0.02
