"""Reading the picture that a request brings."""

from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import cast

from aiohttp import BodyPartReader, web

from mote_edge.runtime.data.image_headers import read_header
from mote_edge.runtime.data.images import decode_image
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Picture
from mote_edge.runtime.web.bodies import in_time, read_body, too_large
from mote_edge.runtime.web.routes import LARGEST_BODY, RefusedError, request_key

MOST_PIXELS = 64_000_000
_MOST_PARTS = 16
_FORM = request_key("form")
_Form = tuple[list[tuple[bytes, str | None]], dict[str, str]]


@dataclass(frozen=True)
class Upload:
    data: bytes
    name: str | None
    fields: dict[str, str]

    def picture(self) -> Picture:
        if read_header(self.data).pixels > MOST_PIXELS:
            message = f"the picture has over {MOST_PIXELS:,} pixels. Send a smaller one."
            raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        return decode_image(self.data, Path(self.name or "the picture"))


async def read_upload(request: web.Request) -> Upload:
    """Read a picture that is the whole body, or a form's one file."""
    if request.content_type != "multipart/form-data":
        return Upload(await read_body(request), None, {})
    files, fields = await read_form(request)
    if len(files) != 1:
        raise MoteError(f"the form has {len(files)} pictures. Send one, as in `curl -F image=@photo.jpg`.")
    return Upload(*files[0], fields)


async def read_form(request: web.Request) -> _Form:
    """Give a form's files and its other fields. They are kept, as the guard reads some forms first."""
    if _FORM not in request:
        request[_FORM] = await in_time(_read_form(request))
    return cast(_Form, request[_FORM])


async def _read_form(request: web.Request) -> _Form:
    files: list[tuple[bytes, str | None]] = []
    fields: dict[str, str] = {}
    form = await request.multipart()
    for _ in range(_MOST_PARTS):
        if not isinstance(part := await form.next(), BodyPartReader):
            return files, fields
        data = bytearray()
        while not part.at_eof():
            data += await part.read_chunk(1 << 18)
            if request.content.total_bytes > LARGEST_BODY:
                raise too_large(LARGEST_BODY)
        if part.filename is not None or part.name in ("image", "file"):
            files.append((bytes(data), part.filename))
        else:
            fields[part.name or ""] = data.decode(errors="replace")
    raise MoteError(f"the form has over {_MOST_PARTS - 1} fields. Send the picture alone.")
