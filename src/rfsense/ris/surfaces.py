"""Kinds of surface, and which settings each can take."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.settings import Setting, reflection

KINDS = ("full", "group", "diagonal")
MOST_BITS = 8
MOST_ELEMENTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Surface:
    """How a surface's elements are wired and laid out.

    Attributes:
        kind: `full` connects every element to every other (Φ unitary), `group` does so inside each of
            `groups` runs of elements, and `diagonal` gives each element a coefficient of its own.
        bits: a diagonal surface's phases are the 2^bits-th roots of unity.
        states: or its elements have these measured complex coefficients.
        rows: elements are numbered row by row; one row is a line.

    >>> Surface("diagonal", bits=2).levels.tolist()
    [(1+0j), 1j, (-1+0j), -1j]
    """

    kind: str = "diagonal"
    bits: int | None = None
    states: ArrayLike | None = None
    groups: int | None = None
    rows: int = 1

    def __post_init__(self) -> None:
        check_choice(self.kind, KINDS, "surface")
        if self.kind != "diagonal" and (self.bits is not None or self.states is not None):
            raise InputError("only a diagonal surface has `bits` or `states`; give `surface='diagonal'`")
        if self.bits is not None and self.states is not None:
            raise InputError("`bits` and `states` both list the element's states; give only one")
        if self.bits is not None and not 1 <= self.bits <= MOST_BITS:
            raise InputError(f"`bits` must be from 1 to {MOST_BITS}; leave it out for continuous phases")
        if (self.kind == "group") != (self.groups is not None):
            raise InputError("`surface='group'` and `groups`, the number of its groups, go together")
        if self.states is not None:
            levels = np.ravel(self.states)
            if not (2 <= levels.size <= 1 << MOST_BITS and np.isfinite(levels).all() and levels.any()):
                raise InputError(f"`states` must hold 2 to {1 << MOST_BITS} finite reflection coefficients")
            if np.abs(levels).max() > 100:
                raise InputError("`states` are too large for reflection coefficients; give linear values")

    @property
    def levels(self) -> Array | None:
        """The coefficients an element can take, or None if its phase is continuous."""
        if self.bits is not None:
            roots = np.exp(2j * np.pi * np.arange(1 << self.bits) / (1 << self.bits))
            return np.asarray(roots.round(15) + 0)
        return None if self.states is None else np.ravel(self.states).astype(complex)

    def shape(self, elements: int) -> tuple[int, int]:
        """Rows and columns."""
        if not 1 <= elements <= MOST_ELEMENTS:
            raise InputError(f"a surface must have 1 to {MOST_ELEMENTS:,} elements, not {elements:,}")
        return self.rows, equal_share(elements, self.rows, "`rows`")

    def group_size(self, elements: int) -> int:
        """How many elements are connected to each other."""
        if self.groups is not None:
            return equal_share(elements, self.groups, "`groups`")
        return elements if self.kind == "full" else 1

    def steer(self, weights: Array, incident: Array, group_size: int | None = None) -> Setting:
        """The setting that maximises Re(weights · Φ · incident). Leading axes are batches.

        `group_size` cuts a connected surface into groups of that size instead of its own.
        """
        if (levels := self.levels) is not None:
            codes = best_codes(weights * incident, 0.0, levels)
            return Setting(levels[codes], codes=codes)
        if group_size is None or self.kind == "diagonal":
            group_size = self.group_size(incident.shape[-1])
        return reflection(incident, weights.conj(), group_size)

    def nearest(self, coefficients: Array) -> Setting:
        """The diagonal setting that is closest to `coefficients`."""
        if (levels := self.levels) is None:
            return Setting(coefficients + 0j)
        codes = best_codes(2 * coefficients.conj(), -1.0, levels)
        return Setting(levels[codes], codes=codes)

    def random_settings(self, rng: np.random.Generator, count: int, elements: int) -> list[Setting]:
        """Diagonal settings in which every element takes any of its states with equal chance."""
        if (levels := self.levels) is None:
            return [Setting(row) for row in np.exp(2j * np.pi * rng.random((count, elements)))]
        codes = rng.integers(len(levels), size=(count, elements), dtype=np.uint8)
        return [Setting(levels[row], codes=row) for row in codes]


def as_surface(surface: str | Surface, bits: int | None = None) -> Surface:
    """A surface from its kind's name, with `bits` if they are given."""
    chosen = Surface(surface) if isinstance(surface, str) else surface
    return chosen if bits is None else replace(chosen, bits=bits)


def equal_share(elements: int, parts: int, option: str) -> int:
    """The elements in each of `parts` equal parts."""
    if parts < 1 or elements % parts:
        divisors = [count for count in range(1, elements + 1) if elements % count == 0]
        nearest = sorted(sorted(divisors, key=lambda count: abs(count - parts))[:3])
        raise InputError(
            f"{option} {parts} does not divide the {elements} elements; "
            f"give a number that does, such as {', '.join(map(str, nearest))}"
        )
    return elements // parts


def best_codes(linear: Array, quadratic: Array | float, levels: Array) -> Array:
    """For each element, the index of the level s that maximises Re(linear·s) + quadratic·|s|²."""
    codes = np.zeros(linear.shape, np.uint8)
    best = np.full(linear.shape, -np.inf)
    real, imaginary = np.ascontiguousarray(linear.real), np.ascontiguousarray(linear.imag)
    for code, level in enumerate(levels):
        score = real * level.real - imaginary * level.imag + quadratic * abs(level) ** 2
        codes += (score > best) * (np.uint8(code) - codes)  # quicker than a masked assignment
        np.maximum(best, score, out=best)
    return codes
