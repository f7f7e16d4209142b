"""A self-contained HTML page of text, tables and plots."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import jinja2
from matplotlib.figure import Figure

from bness import __version__
from bness.support import checksums
from bness.support.files import printable


def save_figure(figure: Figure, target: Path | io.BytesIO, kind: str, dpi: int = 110) -> None:
    """Write a figure as ``png`` or ``pdf``."""
    signed = {"Creator": f"bness {__version__}", "CreationDate": None} if kind == "pdf" else {}
    # Matplotlib hides the cause of a failed write, so it writes to memory.
    image = target if isinstance(target, io.BytesIO) else io.BytesIO()
    figure.savefig(image, format=kind, dpi=dpi, metadata=signed)
    if isinstance(target, Path):
        target.write_bytes(image.getvalue())


class Page:
    """Blocks in the order that they are added. All text is escaped."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, object]] = []

    def _add(self, **block: object) -> Self:
        self._blocks.append(block)
        return self

    def heading(self, text: str) -> Self:
        return self._add(kind="heading", text=text)

    def text(self, text: str) -> Self:
        return self._add(kind="text", text=text)

    def warning(self, text: str) -> Self:
        return self._add(kind="warning", text=text)

    def table(
        self, columns: Sequence[str], rows: Iterable[Sequence[object]], caption: str = ""
    ) -> Self:
        return self._add(kind="table", columns=columns, rows=list(rows), text=caption)

    def figure(self, figure: Figure, caption: str) -> Self:
        image = io.BytesIO()
        save_figure(figure, image, "png")
        encoded = base64.b64encode(image.getvalue()).decode()
        width = round(figure.get_figwidth() * 88)
        return self._add(kind="figure", image=encoded, width=width, text=caption)

    def write(self, path: Path) -> None:
        loader = jinja2.PackageLoader("bness.report", ".")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
        html = template.render(
            title=self.title, blocks=self._blocks, version=__version__, checksum=checksums.BLANK
        )
        path.write_text(printable(html), encoding="utf-8")
        checksums.fill(path)
