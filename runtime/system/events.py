"""Events: what a stream reports besides its frames."""

import time
from typing import Any, TypeAlias

from mote_edge.runtime.system.wording import count

Event: TypeAlias = dict[str, Any]
"""Ready for JSON, with its kind under "event"."""


def event(kind: str, **fields: object) -> Event:
    return {"event": kind, "time": time.time(), **fields}


def describe_event(happened: Event) -> str:
    """Give "source lost: 0: its frames stopped." and the like."""
    if happened["event"] == "taught":
        return f"taught: the device now knows {count(happened['classes'], 'class')}"
    if happened["event"] == "mismatch":
        return (
            f"mismatch: {happened['till']} says {happened['truth']} for what was surely {happened['answer']}"
        )
    subject = happened.get("source") or happened.get("output") or happened.get("bundle")
    answer = (
        happened.get("label")
        or happened.get("state")
        or ("cause" not in happened and happened.get("problem"))
    )
    parts = (happened["event"].replace("_", " "), subject, happened.get("cause"), answer)
    verdict = happened.get("inspection") and describe_verdict(happened["inspection"])
    return ": ".join(str(part) for part in (*parts, verdict) if part)


def describe_verdict(inspection: dict[str, Any]) -> str:
    """Give "REJECT, defect (score 0.71, threshold 0.52)" and the like."""
    words = "pass" if inspection["pass"] else f"REJECT, {inspection['reason'].replace('_', ' ')}"
    if inspection["score"] is None:
        return words
    return f"{words} (score {inspection['score']:.2f}, threshold {inspection['threshold']:.2f})"
