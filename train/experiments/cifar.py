"""CIFAR-100 through torchvision, written out as the class folders that everything else reads."""

import shutil
from pathlib import Path

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.progress import progress

CIFAR100 = "torchvision:cifar100"
_FOLDER = Path("data/cifar100")


def cifar100_folders() -> Path:
    """Fetch and unpack it once. Its class names sort as its labels do, which the papers' order needs."""
    if _FOLDER.is_dir():
        return _FOLDER
    from torchvision.datasets import CIFAR100 as Archive

    unfinished = _FOLDER.with_name(".cifar100")
    shutil.rmtree(unfinished, ignore_errors=True)
    for split in ("train", "test"):
        try:
            photos = Archive(_FOLDER.parent, train=split == "train", download=True)
        except (OSError, RuntimeError) as error:
            raise MoteError(
                f"cannot fetch CIFAR-100: {error}. Offline, put {Archive.filename} in {_FOLDER.parent}."
            ) from error
        with progress(f"unpacking CIFAR-100 {split}", len(photos)) as advance:
            for index, (image, label) in enumerate(photos):
                folder = unfinished / split / photos.classes[label]
                folder.mkdir(parents=True, exist_ok=True)
                image.save(folder / f"{index}.png")
                advance(1)
    return unfinished.rename(_FOLDER)
