"""Fine-tune DETR on a scene set's teach/ for some CPU time, and score it as benchmarks/finding.py does.

python benchmarks/detector_peer.py SCENES/food [--minutes 30] [--size 320] [--threads 2] [--pictures N]

Times are summed over the cores.
It starts from COCO's weights. The ResNet is frozen, and it is shown the same kind of pasted scenes as our
heads are. A detector learns one more class by training again, so that takes the whole time. Its threshold is
the best on pasted scenes of teach/.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from transformers import DetrForObjectDetection

from mote_edge.runtime.data.box_folders import Scene, boxed_photos, read_scenes
from mote_edge.runtime.data.boxes import around, centres, sizes
from mote_edge.runtime.data.resizing import resize
from mote_edge.runtime.heads.find.found import Found, Objects
from mote_edge.runtime.heads.find.pasting import compose, cut_out
from mote_edge.runtime.heads.find.scoring import mark, score

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
BATCH = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pictures", type=int, help="use only so many of each folder, to try the script")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    teach, test = (
        [scene for _, scene in read_scenes(boxed_photos(options.scenes / part)[: options.pictures])]
        for part in ("teach", "test")
    )
    names = sorted({name for scene in teach for name in scene.names})
    things = [
        (cut_out(scene.picture, box), name)
        for scene in teach
        for box, name in zip(scene.boxes, scene.names, strict=True)
    ]
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", num_labels=len(names), ignore_mismatched_sizes=True
    )
    model.model.backbone.requires_grad_(False)

    def pasted() -> Scene:
        while True:
            ground = teach[random.integers(len(teach))]
            picture, boxes, which = compose(ground.teaching(""), [cutout for cutout, _ in things], random)
            if len(boxes) == len(ground.boxes) + len(which):  # none was pushed out of view
                return Scene(picture, boxes, [*ground.names, *(things[index][1] for index in which)])

    def pixels(scenes: list[Scene]) -> torch.Tensor:
        batch = torch.from_numpy(np.stack([resize(scene.picture, options.size) for scene in scenes]))
        return ((batch / 255 - MEAN) / STD).permute(0, 3, 1, 2)

    def target(scene: Scene) -> dict[str, torch.Tensor]:
        boxes = np.hstack([centres(scene.boxes), sizes(scene.boxes)]) / (scene.picture.shape[1::-1] * 2)
        labels = torch.tensor([names.index(name) for name in scene.names], dtype=torch.long)
        return {"class_labels": labels, "boxes": torch.tensor(boxes, dtype=torch.float32)}

    @torch.no_grad()
    def detect(scene: Scene) -> Objects:
        output = model(pixels([scene]))
        chances, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = around(*np.split(output.pred_boxes[0].numpy(), 2, axis=1)) * (scene.picture.shape[1::-1] * 2)
        rows = zip(boxes.tolist(), labels.tolist(), chances.tolist(), strict=True)
        return Objects(Found(tuple(box), names[label], "known", label, chance) for box, label, chance in rows)

    def figures(scenes: list[Scene], answers: list[Objects], threshold: float):
        kept = (Objects(each for each in found if each.confidence >= threshold) for found in answers)
        return score([mark(found, *scene[1:]) for found, scene in zip(kept, scenes, strict=True)]).overall

    trained = [each for each in model.parameters() if each.requires_grad]
    head = [*model.class_labels_classifier.parameters()]
    rest = [each for each in trained if all(each is not part for part in head)]
    optimiser = torch.optim.AdamW([{"params": rest}, {"params": head}], weight_decay=1e-4)
    model.train()
    start, steps = time.process_time(), 0
    while (done := (time.process_time() - start) / (60 * options.minutes)) < 1:
        for group, rate in zip(optimiser.param_groups, (1e-4, 1e-3), strict=True):
            group["lr"] = rate * min(1, (steps + 1) / 20, 3 * (1 - done))
        batch = [
            pasted() if random.random() < 0.7 else teach[random.integers(len(teach))] for _ in range(BATCH)
        ]
        model(pixels(batch), labels=list(map(target, batch))).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 0.1)
        optimiser.step()
        optimiser.zero_grad()
        steps += 1
    model.eval()
    checks = [pasted() for _ in range(options.pictures or 40)]
    answers = list(map(detect, checks))
    threshold = max(np.arange(1, 20) / 20, key=lambda each: figures(checks, answers, each).f1)
    start = time.process_time()
    answers = list(map(detect, test))
    result = {"steps": steps, "minutes": options.minutes, "threshold": threshold}
    result["ms_per_picture"] = 1000 * (time.process_time() - start) / len(test)
    result |= figures(test, answers, threshold)._asdict() | {"map50": figures(test, answers, 0).map50}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
