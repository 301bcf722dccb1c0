"""What a device can say of each product that it inspects."""

from collections.abc import Iterator

from mote_edge.runtime.classes.device_catalogue import DeviceClass
from mote_edge.runtime.classes.examples import INSPECT, Example
from mote_edge.runtime.device.device import Device
from mote_edge.runtime.device.good_parts import inspect_head
from mote_edge.runtime.heads.inspect.head import kind_of
from mote_edge.runtime.heads.inspect.product import Product
from mote_edge.runtime.heads.inspect.summaries import key_of
from mote_edge.runtime.system.types import Json
from mote_edge.runtime.system.wording import count

LOOKS_DEFECTIVE = "looks defective beside the other good parts"
_ENOUGH = 20


def product_states(device: Device, owner: DeviceClass) -> list[Json]:
    """Give one for a class's whole pictures, and one for its things in boxes, where it has those."""
    return [
        {
            "label": owner.name,
            "class_id": owner.known.id,
            "find": thing,
            "good": len(product.good.counts),
            "defects": len(product.defects.counts),
            "tiles": product.tiles,
            "any_angle": bool(product.good.photos["turned"].any()),
            "sensitivity": product.threshold.sensitivity,
            "threshold": round(product.threshold.value, 4),
            "false_alarms": product.threshold.false_alarms,
            "scores": product.threshold.good.round(4).tolist(),
            "report": list(_in_words(owner.name, product)),
        }
        for thing, product in inspect_head(device).products(owner).items()
    ]


def odd_parts(device: Device, owner: DeviceClass) -> list[Example]:
    """List the good examples that the others would reject, the worst first."""
    scores = {
        key: score
        for product in inspect_head(device).products(owner).values()
        for key, score in zip(product.good.photos["key"].tolist(), product.threshold.good, strict=False)
        if score > product.threshold.from_good
    }
    good = (each for lesson in owner.lessons for each in lesson.examples_for(INSPECT) if not kind_of(each)[0])
    return sorted((e for e in good if key_of(e.key) in scores), key=lambda each: -scores[key_of(each.key)])


def _in_words(name: str, product: Product) -> Iterator[str]:
    threshold, good, defects = product.threshold, len(product.good.counts), len(product.defects.counts)
    taught = count(good, "good part") + f" and {count(defects, 'defect')}" * bool(defects)
    angle = ", at any angle" * bool(product.good.photos["turned"].any())
    yield f"{name} is inspected against {taught}{angle}: the threshold is {threshold.value:.3f}"
    more = f" Teach {_ENOUGH} or more." * (good < _ENOUGH)
    if good == 1:
        yield f"one photo promises nothing, so that threshold is a guess.{more}"
    else:
        yield (
            f"it would reject {threshold.rejected} of those {good}, each left out in turn. So many photos "
            f"can promise no fewer than {threshold.false_alarms:.0%} false alarms.{more}"
        )
    if threshold.usual < threshold.from_good:
        cost = threshold.rejected - int(
            (threshold.good > threshold.value * threshold.from_good / threshold.usual).sum()
        )
        lower = 1 - threshold.usual / threshold.from_good
        yield f"the defects lower the threshold by {lower:.0%}, which costs {cost} of the {good} good parts"
    if missed := int((threshold.defects <= threshold.value).sum()):
        yield (
            f"{missed} of the defects would still pass, being too like the good parts. Raise the "
            "sensitivity, or show the defect better: closer, or in other light"
        )
