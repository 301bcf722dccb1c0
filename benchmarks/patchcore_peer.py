"""anomalib's PatchCore, with its defaults, on the photos of benchmarks/inspection.py.

    python -m venv peer && peer/bin/pip install anomalib==2.7.0
    peer/bin/python benchmarks/patchcore_peer.py PARTS [--threads 2] [--time-only]

A part's time is from a decoded photo to its score and map. It is given each part's product, and does not have
to recognise it.
"""

import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from pathlib import Path

import numpy as np
import torch
from anomalib.data.utils import read_image
from anomalib.models import Patchcore
from sklearn.metrics import roc_auc_score

TIMED = 10


def measure(folder: Path, settings: Namespace) -> tuple[float, float]:
    """Give the AUROC, and a part's mean milliseconds."""
    peer = Patchcore(backbone=settings.backbone, post_processor=False, evaluator=False, visualizer=False)
    model, prepared = peer.model, peer.pre_processor.transform
    good, test = sorted(folder.glob("train/good/*")), sorted(folder.glob("test/*/*"))
    model.train().feature_extractor.eval()
    for path in good[:1] if settings.time_only else good:
        tokens = model(prepared(read_image(path, as_tensor=True))[None])
    if settings.time_only:  # a bank of the right size, as the time does not depend on what is in it
        size = int(len(good) * len(tokens) * peer.coreset_sampling_ratio)
        model.memory_bank, test = torch.rand(size, tokens.shape[1]), test[:: len(test) // TIMED]
    else:
        peer.fit()
    model.eval()
    clock, scores, seconds = time.process_time if settings.threads == 1 else time.perf_counter, [], []
    for path in test:
        picture, start = read_image(path, as_tensor=True), clock()
        scores.append(float(model(prepared(picture)[None]).pred_score))
        seconds.append(clock() - start)
    ranking = np.nan if settings.time_only else roc_auc_score([e.parent.name != "good" for e in test], scores)
    return ranking, 1000 * float(np.mean(seconds[1:]))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="PARTS")
    parser.add_argument("--backbone", default="wide_resnet50_2")
    parser.add_argument("--threads", type=int, default=2, help="with 1, it goes by the processor's time")
    parser.add_argument("--time-only", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    results = []
    with torch.no_grad():
        for each in sorted(each for each in arguments.folder.iterdir() if (each / "test").is_dir()):
            results.append(measure(each, arguments))
            print("{:<12} auroc {:.1%}  {:.0f} ms".format(each.name, *results[-1]), flush=True)
    print("{:<12} auroc {:.1%}  {:.0f} ms".format("mean", *np.mean(results, axis=0)))
