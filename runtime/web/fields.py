"""Reading a request's JSON object, with a clear refusal for each wrong field."""

import json
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import web

from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.web.bodies import read_body

_T = TypeVar("_T")
_LARGEST = 64 << 10
_KINDS = {
    str: "a text",
    bool: "true or false",
    int: "a whole number",
    list: "a list of ids",
    dict: "an object",
}


async def read_json(request: web.Request) -> object:
    """Give the body's value: an empty object if there is no body, and None if it is not JSON."""
    body = await read_body(request, _LARGEST)
    with suppress(ValueError, RecursionError):
        return json.loads(body.strip() or "{}")
    return None


class Fields:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    @classmethod
    async def read(cls, request: web.Request, *names: str) -> "Fields":
        values = await read_json(request)
        if not (isinstance(values, dict) and set(values) <= set(names)):
            raise MoteError(f"send a JSON object with no fields but {', '.join(names)}.")
        return cls(values)

    def unchecked(self, name: str) -> object:
        return self._values.get(name)

    def optional(self, name: str, kind: type[_T]) -> _T | None:
        return None if self._values.get(name) is None else self.required(name, kind)

    def required(self, name: str, kind: type[_T]) -> _T:
        value = self._values.get(name)
        texts = not isinstance(value, list) or all(isinstance(each, str) for each in value)
        if not (isinstance(value, kind) and texts):
            raise MoteError(f"{name} must be {_KINDS[kind]}.")
        return value
