"""Molecules, drawn by RDKit over a disc for each atom."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from walkwise._drawing import scale
from walkwise._drawing.names import printable, shortened
from walkwise._errors import InvalidArgumentError
from walkwise._extras import require

require("Drawing a molecule", "rdkit")

from rdkit import Chem  # noqa: E402
from rdkit.Chem import rdDepictor  # noqa: E402
from rdkit.Chem.Draw import rdMolDraw2D  # noqa: E402
from rdkit.Geometry import Point2D  # noqa: E402

Size = tuple[int, int]

_BOND = 1.5  # in RDKit's coordinates
_LONGEST_BOND, _LEGEND, _LINE = 46, 60, 18  # in pixels
_DISC, _HALO = 0.34, 0.5  # in bonds
_TITLE_WIDTH = 36  # in characters, for the narrowest picture
# RDKit's −1 for no maximum makes it complain on standard error whenever a size is set.
_LARGEST_FONT = 1000


class Depiction:
    """A molecule fitted into `size` pixels, of which the top `header` stay free.

    Attributes:
        centres: ``[atoms, 2]``, from the top left corner.
        bond: The length of a bond.
    """

    def __init__(
        self, mol: Any, size: Size | None = None, *, numbered: bool = False, header: int = 0
    ) -> None:
        flat = Chem.Mol(mol)
        flat.UpdatePropertyCache(strict=False)
        rdDepictor.Compute2DCoords(flat)
        _side_by_side(flat)
        # Added hydrogens would be atoms without a node.
        self._mol = rdMolDraw2D.PrepareMolForDrawing(flat, addChiralHs=False)
        points = self._mol.GetConformer().GetPositions()[:, :2] if flat.GetNumAtoms() else [[0, 0]]
        low, high = np.min(points, 0) - 1.1 * _BOND, np.max(points, 0) + 1.1 * _BOND
        zoom = _LONGEST_BOND / _BOND
        if size is None:
            width, height = np.ceil((high - low) * zoom).clip((320, 0), 1600).astype(int).tolist()
            size = width, height + header
        self.size, self._numbered = size, numbered
        room = np.array(size) - [0, header]
        self.bond = _BOND * min(zoom, *(room / (high - low)).tolist())
        self._middle = (low + high + [0, header * _BOND / self.bond]) / 2
        self.centres = np.array(size) / 2 + (points - self._middle) * [1, -1] * self.bond / _BOND

    def skeleton(self) -> str:
        """The bonds and symbols alone, as an SVG with no background."""
        drawer = rdMolDraw2D.MolDraw2DSVG(*self.size)
        self.draw(drawer)
        return _finished(drawer)

    def draw(self, drawer: Any, zoom: int = 1) -> None:
        options = drawer.drawOptions()
        options.useBWAtomPalette()  # colour means relevance only
        options.clearBackground = options.prepareMolsBeforeDrawing = False
        options.addAtomIndices, options.padding = self._numbered, 0
        options.bondLineWidth = zoom * float(np.clip(self.bond / 26, 0.8, 1.8))
        options.baseFontSize, options.annotationFontScale = 0.55, 0.6
        options.maxFontSize = _LARGEST_FONT
        half = np.array(self.size) / 2 * _BOND / self.bond
        corners = Point2D(*self._middle - half), Point2D(*self._middle + half)
        drawer.SetScale(zoom * self.size[0], zoom * self.size[1], *corners)
        drawer.DrawMolecule(self._mol)


def molecule_svg(mol: Any, values: Sequence[float] | None = None, **options: Any) -> str:
    """An ``<svg>`` element, which can stand alone or inside a page. `_painted` has the options."""
    return _finished(_painted(rdMolDraw2D.MolDraw2DSVG, mol, values, **options))


def molecule_png(mol: Any, values: Sequence[float] | None = None, **options: Any) -> bytes:
    drawer = _painted(rdMolDraw2D.MolDraw2DCairo, mol, values, zoom=2, **options)
    drawer.FinishDrawing()
    return bytes(drawer.GetDrawingText())


def _finished(drawer: Any) -> str:
    drawer.FinishDrawing()
    text: str = drawer.GetDrawingText()
    return text[text.index("<svg") :]


def _side_by_side(mol: Any) -> None:
    """Moves the parts of a salt apart. RDKit leaves no room for their discs."""
    conformer, left = mol.GetConformer(), 0.0
    points = conformer.GetPositions()
    for part in map(list, Chem.GetMolFrags(mol)):
        low, high = points[part].min(0), points[part].max(0)
        points[part] += [left - low[0], -(low[1] + high[1]) / 2, 0]
        left += high[0] - low[0] + 1.5 * _BOND
    for atom, point in enumerate(points.tolist()):
        conformer.SetAtomPosition(atom, point)


def _painted(
    canvas: Any,
    mol: Any,
    values: Sequence[float] | None,
    *,
    marked: Sequence[int] = (),
    limit: float | None = None,
    size: Size | None = None,
    legend: bool = True,
    numbered: bool = False,
    note: str = "",
    title: str = "",
    zoom: int = 1,
) -> Any:
    """Draws on a new drawer of the class `canvas`.

    Args:
        values: One for each atom, coloured on the scale from −`limit` to `limit`.
        marked: Atoms that get a halo.
        size: In pixels, with the legend. None fits the molecule.
        note: A line about the marked atoms, for the legend.
        zoom: Dots for each pixel.
    """
    if values is not None and len(values) != mol.GetNumAtoms():
        raise InvalidArgumentError(
            f"there are {len(values)} values for a molecule of {mol.GetNumAtoms()} atoms"
        )
    footer = (_LEGEND + _LINE * bool(note)) if legend and values is not None else 0
    heading = textwrap.wrap(_ascii(shortened(printable(title), 200)), _TITLE_WIDTH)
    header = _LINE * len(heading) + 8 * bool(heading)
    shown = Depiction(mol, size and (size[0], size[1] - footer), numbered=numbered, header=header)
    width, height = shown.size
    drawer = canvas(*(zoom * side for side in (width, height + footer, width, height)))
    pen = _Pen(drawer, zoom)
    pen.box((0, 0), (width, height + footer), "#ffffff")
    inside = set(map(int, marked))
    for bond in mol.GetBonds():
        if inside.issuperset(ends := [bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]):
            pen.band(shown.centres[ends], 0.7 * _HALO * shown.bond, scale.CHOSEN)
    for atom in inside:
        pen.disc(shown.centres[atom], _HALO * shown.bond, scale.CHOSEN)
    if values is not None:
        limit = limit or scale.limit_of(values)
        for centre, value in zip(shown.centres, values, strict=True):
            pen.disc(centre, _DISC * shown.bond, scale.fill(float(value), limit))
    shown.draw(drawer, zoom)
    for at, line in enumerate(heading):
        pen.text((width / 2, _LINE * (at + 1)), line, 14, scale.INK)
    if footer and limit:
        _legend(pen, width / 2, height, limit, note)
    return drawer


def _legend(pen: "_Pen", middle: float, top: float, limit: float, note: str) -> None:
    half, steps = min(100.0, 0.7 * middle), 41
    pen.text((middle, top + 8), "relevance of each atom")
    for at, value in enumerate(np.linspace(-1, 1, steps).tolist()):
        left = middle - half + 2 * half * at / steps
        pen.box((left, top + 20), (middle + half, top + 30), scale.fill(value, 1))
    for side in (-1, 0, 1):
        pen.text((middle + side * half, top + 42), scale.signed(side * limit))
    if note:
        pen.text((middle, top + _LEGEND + 2), note)


def _ascii(text: str) -> str:
    """RDKit writes nothing else. Accents are dropped, and Greek letters spelled out."""

    def spelled(character: str) -> str:
        name = unicodedata.name(character, "")
        if character.isascii() or unicodedata.combining(character):
            return character * character.isascii()
        if name.startswith("GREEK") and "LETTER" in name:
            return name.split()[-1].lower()
        if character == "−" or unicodedata.category(character) == "Pd":
            return "-"
        return "'" if "PRIME" in name or "QUOTATION" in name else "?"

    return "".join(map(spelled, unicodedata.normalize("NFKD", text)))


class _Pen:
    """Draws on RDKit's canvas, in pixels."""

    def __init__(self, drawer: Any, zoom: int) -> None:
        self._drawer, self._zoom = drawer, zoom

    def _at(self, point: Any) -> Any:
        return Point2D(self._zoom * point[0], self._zoom * point[1])

    def _dip(self, colour: str) -> None:
        self._drawer.SetColour(scale.channels(colour))
        self._drawer.SetFillPolys(True)
        self._drawer.SetLineWidth(0)

    def box(self, corner: Sequence[float], opposite: Sequence[float], colour: str) -> None:
        self._dip(colour)
        self._drawer.DrawRect(self._at(corner), self._at(opposite), True)

    def disc(self, centre: Any, radius: float, colour: str) -> None:
        self._dip(colour)
        self._drawer.DrawEllipse(self._at(centre - radius), self._at(centre + radius), True)

    def band(self, ends: Any, radius: float, colour: str) -> None:
        start, end = ends
        side = (end - start)[::-1] * [1, -1] * radius / (np.linalg.norm(end - start) or 1)
        self._dip(colour)
        corners = start + side, end + side, end - side, start - side
        self._drawer.DrawPolygon(list(map(self._at, corners)), True)

    def text(
        self, centre: Sequence[float], text: str, size: int = 13, colour: str = scale.MUTED
    ) -> None:
        self._dip(colour)
        self._drawer.SetFontSize(size * self._zoom)
        self._drawer.DrawString(_ascii(text), self._at(centre), 0, True)
