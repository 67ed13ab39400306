"""Pieces become transmissions, window after window, and each is let go once nothing more can join it."""

import math
from collections.abc import Callable

from rfsense.spectrum.scanning.causes import is_part, name_of, surplus
from rfsense.spectrum.scanning.pieces import Piece, band_gap
from rfsense.spectrum.scanning.relations import ALIKE, is_during, neighbours, slack
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.succession import allowance, longest_gap
from rfsense.spectrum.scanning.trains import gather, is_click, is_pulse


class Linker:
    """The transmissions of one tuning that are not yet over."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: list[Piece] = []
        #: Blanked clicks that may yet begin a train.
        self._clicks: list[Piece] = []
        #: What was let go last time, and may yet be the cause of something.
        self._recent: list[Piece] = []

    def ongoing(self) -> list[Piece]:
        """The transmissions that are not yet over, as far as they have come."""
        return self._open

    def add(self, pieces: list[Piece], clicks: list[Piece], until: float) -> list[Piece]:
        """Take what was found up to sample `until`, and return what is now over, in order of ending."""
        pieces = _merged(pieces, self._as_parts, lambda _: 0)
        pieces = _merged(self._open + pieces, self._as_continued, lambda _: 0)
        # By-products are named before they can be chained across the gaps between their causes.
        # A tail is named later, since it may turn out to be a fade within its signal.
        self._blame(pieces, lambda child, parent: not any(child.is_open) and is_during(child, parent))
        tracks, clicks = self._with_trains(_merged(pieces, self._as_one, self._reach), self._clicks + clicks)
        wait = self._settings.longest_wait
        over = {
            t for t in tracks if t.stop + (wait if is_pulse(t, self._settings) else self._reach(t)) < until
        }
        self._blame(tracks, lambda child, _: child in over)
        self._open = [track for track in tracks if track not in over]
        self._recent = [track for track in tracks if track in over]
        self._clicks = [click for click in clicks if click.stop + wait >= until]
        alive = set(tracks)
        for track in tracks:
            track.dependents = {other: value for other, value in track.dependents.items() if other in alive}
        return sorted(
            self._recent + [c for c in clicks if c.stop + wait < until], key=lambda piece: piece.stop
        )

    def _with_trains(self, tracks: list[Piece], clicks: list[Piece]) -> tuple[list[Piece], list[Piece]]:
        """The tracks and the clicks, with their regular pulses gathered into trains."""
        settings = self._settings
        # Where the caller has said what gap splits an event, only clicks form trains.
        pulses = [
            track
            for track in tracks
            if not track.cause and (is_pulse(track, settings) if settings.bridge is None else is_click(track))
        ]
        trains, taken = gather(pulses + clicks, [track for track in tracks if track.period], settings)
        if not taken:
            return tracks, clicks
        # A train may have missed its first pulse.
        period = max((train.period for train in trains), default=0.0)
        tracks = [track for track in tracks if track not in taken] + trains
        tracks = _merged(tracks, self._as_one, lambda piece: max(self._reach(piece), period))
        return tracks, [click for click in clicks if click not in taken]

    def _reach(self, piece: Piece) -> float:
        """How long after its end something may still join a piece. What follows may allow a longer gap."""
        wait = self._settings.longest_wait
        gap = wait if piece.period else min(ALIKE * longest_gap(piece, self._settings), wait)
        return gap + 2 * slack(piece, piece)

    def _as_parts(self, a: Piece, b: Piece) -> float:
        child, parent = (a, b) if a.energy < b.energy else (b, a)
        return surplus(child, parent, self._settings.is_real) if is_part(child, parent) else -math.inf

    def _as_continued(self, a: Piece, b: Piece) -> float:
        is_cut = a.stop == b.start and band_gap(a, b) < -max(a.width, b.width) / ALIKE
        return (
            allowance(a, b, self._settings) if is_cut and 1 / ALIKE < a.power / b.power < ALIKE else -math.inf
        )

    def _as_one(self, a: Piece, b: Piece) -> float:
        if (a.cause is None) != (b.cause is None):
            return -math.inf
        return max(self._as_parts(a, b), allowance(a, b, self._settings))

    def _blame(self, pieces: list[Piece], is_judged: Callable[[Piece, Piece], bool]) -> None:
        recent = set(self._recent)
        for pair in neighbours(
            self._recent + pieces,
            lambda piece: slack(piece, piece) + min(piece.length, self._settings.longest_wait),
        ):
            child, parent = pair if pair[0].energy < pair[1].energy else pair[::-1]
            if not child.cause and child not in recent and is_judged(child, parent):
                is_real = self._settings.is_real
                if surplus(child, parent, is_real) >= 0 and not is_part(child, parent):
                    child.cause = name_of(child, parent, is_real)


def _merged(
    pieces: list[Piece], score: Callable[[Piece, Piece], float], reach: Callable[[Piece], float]
) -> list[Piece]:
    """Merge each piece into the earlier one that gives it the best `score`, until all scores are negative."""
    while True:
        kept: list[Piece] = []
        active: dict[Piece, float] = {}
        for piece in sorted(pieces, key=lambda piece: (piece.start, -piece.power)):
            active = {other: until for other, until in active.items() if until >= piece.start}
            scores = {other: value for other in active if (value := score(other, piece)) >= 0}
            if scores:
                owner = max(scores, key=scores.__getitem__)
                owner.absorb(piece)
            else:
                kept.append(owner := piece)
            active[owner] = owner.stop + reach(owner)
        if len(kept) == len(pieces):
            return kept
        pieces = kept
