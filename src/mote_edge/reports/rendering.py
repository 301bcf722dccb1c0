"""Reports as one HTML file that needs no network. They need the `report` extra."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

_STYLE = {"text.parse_math": False, "font.size": 9}  # so that a class called $5$ stays text


def render(template: Path, **values: object) -> str:
    """Fill a template, which may extend "page.html". Every value is escaped."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return pages.get_template(template.name).render(values)


def chart(draw: Callable[[Figure], object], width: float, height: float) -> str:
    """Draw a figure of that many inches, and give it as the `src` of an image."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type,unused-ignore]
        warnings.filterwarnings("ignore", "Glyph")  # text stays text, so the browser's fonts draw it
        figure = Figure((width, height), layout="constrained")
        draw(figure)
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(buffer, format="svg", metadata={"Date": None})
    return embedded(buffer.getvalue(), "image/svg+xml")


def embedded(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
