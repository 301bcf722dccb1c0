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
    return ": ".join(str(part) for part in parts if part)
