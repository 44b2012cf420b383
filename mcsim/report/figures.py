"""The parts of the page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from mcsim.plot.style import PANEL_INCHES
from mcsim.report.text import TextTable


@dataclass(frozen=True)
class Picture:
    title: str
    uri: str


@dataclass
class Section:
    title: str
    about: str = ""
    tables: list[TextTable] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


def picture(title: str, draw: Callable[..., Any], data: Any, /, **options: Any) -> Picture:
    """One panel, as narrow as a phone. The page sets panels side by side where there is room."""
    figure = Figure(PANEL_INCHES, layout="constrained")
    draw(data, figure.add_subplot(), **options)
    return rendered(title, figure)


def rendered(title: str, figure: Figure) -> Picture:
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "mcsim"}):
        figure.savefig(
            image, format="svg", dpi=160, metadata=dict.fromkeys(("Date", "Creator", "Type"))
        )
    return Picture(
        title, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    )
