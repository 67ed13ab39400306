"""The steps of the transform, on rows of complex numbers."""

import cmath
from collections.abc import Sequence

from rfsense.spectrum.scanning.vectors import LANES, ROW, Place, Row, Vector, step


def _times(a: Row, b: "Row | tuple[float, float]") -> Row:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _two(a: Row, b: Row) -> tuple[Row, Row]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def _four(rows: Sequence[Row]) -> list[Row]:
    """The transform of four rows."""
    (even, a), (odd, b) = _two(rows[0], rows[2]), _two(rows[1], rows[3])
    first, third = _two(even, odd)
    return [first, (a[0] + b[1], a[1] - b[0]), third, (a[0] - b[1], a[1] + b[0])]


def _sixteen(rows: Sequence[Row]) -> list[Row]:
    """The transform of sixteen rows."""
    inner = [_four(rows[n::4]) for n in range(4)]
    for n in range(1, 4):
        for k in range(1, 4):
            turn = cmath.exp(-2j * cmath.pi * n * k / 16)
            inner[n][k] = _times(inner[n][k], (turn.real, turn.imag))
    outer = [_four([inner[n][k] for n in range(4)]) for k in range(4)]
    return [outer[k % 4][k // 4] for k in range(16)]


def _transposed(vectors: Sequence[Vector]) -> list[Vector]:
    """Swap the blocks off the diagonal, at each size in turn."""
    out = list(vectors)
    for bit in (8, 4, 2, 1):
        low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
        for i in (i for i in range(LANES) if not i & bit):
            a, b = out[i], out[i + bit]
            out[i], out[i + bit] = a.pick(b, low), a.pick(b, [lane + bit for lane in low])
    return out


@step
def taper_row(pairs: Place, taper: Place, row: Place) -> None:
    """Make a row of `LANES` samples, each times its weight."""
    first, second = pairs.row()
    weights = taper.vector()
    row.store(*(first.pick(second, range(part, ROW, 2)) * weights for part in range(2)))


@step
def radix_two(rows: Place) -> None:
    """Transform two neighbouring rows in place."""
    first, second = _two(rows.row(), rows.on(ROW).row())
    rows.store(*first, *second)


@step
def radix_four(rows: Place, apart: Place, turns: Place) -> None:
    """Transform four rows in place, and turn the last three. The middle two change places, as their bits do."""
    out = _four([rows.on(k, apart).row() for k in range(4)])
    for k, place in enumerate((0, 2, 1, 3)):
        turn = turns.on(2 * k).number(), turns.on(2 * k + 1).number()
        rows.on(place, apart).store(*(_times(out[k], turn) if k else out[k]))


@step
def turn_row(row: Place, turns: Place, out: Place) -> None:
    """Multiply two rows."""
    out.store(*_times(row.row(), turns.row()))


@step
def add_powers(rows: Place, out: Place, apart: Place) -> None:
    """Transform each of `LANES` rows along itself. Vector k of `out` gains the power of bin k in each."""
    parts = [_transposed([rows.on(k * ROW + part).vector() for k in range(LANES)]) for part in (0, LANES)]
    for k, (real, imaginary) in enumerate(_sixteen(list(zip(*parts, strict=True)))):
        cells = out.on(k, apart)
        cells.store(cells.vector() + real * real + imaginary * imaginary)
