"""Pieces become transmissions, window after window. Each is released once nothing more can join it."""

import math
from collections.abc import Callable

from rfsense.spectrum.scanning.causes import is_part, name_of, surplus, was_masked_by
from rfsense.spectrum.scanning.clicks import is_click
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.relations import ALIKE, are_alike, is_during, neighbours, slack
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.succession import allowance, longest_gap
from rfsense.spectrum.scanning.trains import gather, is_pulse


class Linker:
    """The transmissions of one tuning that are not yet over. A track is a piece that later ones may still join."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: list[Piece] = []
        #: Blanked clicks that may yet begin a train.
        self._clicks: list[Piece] = []
        #: What was released last time, and may yet be the cause of something.
        self._recent: list[Piece] = []
        #: The sample at which the last window ended.
        self._boundary = -math.inf

    def ongoing(self) -> list[Piece]:
        """The transmissions that are not yet over, as far as they have come."""
        return self._open

    def add(self, pieces: list[Piece], clicks: list[Piece], until: float) -> list[Piece]:
        """Take what was found up to sample `until`, and return what is now over, in order of ending."""
        pieces = _merged(pieces, self._score_as_parts)
        tracks = _merged(self._open + pieces, self._score_as_continued)
        tracks, self._boundary = _rejoined(tracks, self._boundary), until
        # By-products are named before they can be chained across the gaps between their causes.
        # A tail is named later, since it may turn out to be a fade within its signal.
        self._name_products(tracks, lambda weak, strong: not any(weak.is_open) and is_during(weak, strong))
        tracks = _merged(tracks, self._score, self._reach)
        tracks, clicks = self._with_trains(tracks, self._clicks + clicks)
        return self._release(tracks, clicks, until)

    def _release(self, tracks: list[Piece], clicks: list[Piece], until: float) -> list[Piece]:
        """Keep what may still grow after sample `until`, and return the rest."""
        wait = self._settings.longest_wait
        over = set()
        for track in tracks:
            if track.stop + (wait if is_pulse(track, self._settings) else self._reach(track)) < until:
                over.add(track)
        # What was never seen to start, and is missing from this window, is judged while its cause is still known.
        self._name_products(tracks, lambda weak, _: weak in over or (all(weak.is_open) and weak.stop < until))
        self._open = [track for track in tracks if track not in over]
        self._recent = [track for track in tracks if track in over]
        self._clicks = [click for click in clicks if click.stop + wait >= until]
        alive = set(tracks)
        for track in tracks:
            track.dependents = {other: value for other, value in track.dependents.items() if other in alive}
        stray = [click for click in clicks if click.stop + wait < until]
        return sorted(self._recent + stray, key=lambda piece: piece.stop)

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
        tracks = _merged(tracks, self._score, lambda piece: max(self._reach(piece), period))
        return tracks, [click for click in clicks if click not in taken]

    def _reach(self, piece: Piece) -> float:
        """How long after its end something may still join a piece. What follows may allow a longer gap."""
        wait = self._settings.longest_wait
        gap = wait if piece.period else min(ALIKE * longest_gap(piece, self._settings), wait)
        return gap + 2 * slack(piece, piece)

    def _score(self, a: Piece, b: Piece) -> float:
        """How well two pieces pass for one transmission; negative if they do not."""
        if (a.cause is None) != (b.cause is None):
            return -math.inf
        return max(self._score_as_parts(a, b), allowance(a, b, self._settings))

    def _score_as_parts(self, a: Piece, b: Piece) -> float:
        weak, strong = _by_energy(a, b)
        return surplus(weak, strong, self._settings.is_real) if is_part(weak, strong) else -math.inf

    def _score_as_continued(self, a: Piece, b: Piece) -> float:
        """The score of two pieces that only the boundary between two windows separates."""
        is_cut = a.stop == b.start and band_gap(a, b) < -max(a.width, b.width) / ALIKE
        return allowance(a, b, self._settings) if is_cut and are_alike(a.power, b.power) else -math.inf

    def _name_products(self, tracks: list[Piece], is_due: Callable[[Piece, Piece], bool]) -> None:
        """Give a `cause` to each track that is a by-product of another, among the pairs that are due."""
        recent, is_real, wait = set(self._recent), self._settings.is_real, self._settings.longest_wait
        for pair in neighbours(self._recent + tracks, lambda p: slack(p, p) + min(p.length, wait)):
            weak, strong = _by_energy(*pair)
            if weak.cause or weak in recent or not is_due(weak, strong):
                continue
            is_product = surplus(weak, strong, is_real) >= 0 and not is_part(weak, strong)
            if is_product or was_masked_by(weak, strong):
                weak.cause = name_of(weak, strong, is_real)


def _by_energy(a: Piece, b: Piece) -> tuple[Piece, Piece]:
    return (a, b) if a.energy < b.energy else (b, a)


def _merged(
    pieces: list[Piece], score: Callable[[Piece, Piece], float], reach: Callable[[Piece], float] = lambda _: 0
) -> list[Piece]:
    """Merge each piece into the earlier one that gives it the best `score`, until all scores are negative.

    Only those are scored that it follows within their `reach`.
    """
    while True:
        kept: list[Piece] = []
        active: dict[Piece, float] = {}
        for piece in sorted(pieces, key=lambda piece: (piece.start, -piece.power)):
            active = {other: until for other, until in active.items() if until >= piece.start}
            scores = {other: value for other in active if (value := score(other, piece)) >= 0}
            owner = max(scores, key=scores.__getitem__, default=piece)
            if owner is piece:
                kept.append(piece)
            else:
                owner.absorb(piece)
            active[owner] = owner.stop + reach(owner)
        if len(kept) == len(pieces):
            return kept
        pieces = kept


def _rejoined(tracks: list[Piece], boundary: float) -> list[Piece]:
    """Merge what one window fitted as a whole with the narrower pieces that hold its power in the next, or the last.

    One window may see a modem's band or a call's, and its neighbour the single tones or the carrier.
    """
    free = [track for track in tracks if not (track.cause or track.is_background)]
    before = [track for track in free if track.stop == boundary and track.is_open[1]]
    after = [track for track in free if track.start == boundary and track.is_open[0]]
    taken: set[Piece] = set()
    for whole in sorted(before + after, key=lambda track: -track.power):
        across = [track for track in (after if whole in before else before) if track not in taken]
        if whole not in taken and (parts := _parts_of(whole, across)):
            for part in parts[1:]:
                parts[0].absorb(part)
            whole.absorb(parts[0])
            taken.update([whole, *parts])
            tracks = [track for track in tracks if track not in parts]
    return tracks


def _parts_of(whole: Piece, pieces: list[Piece]) -> list[Piece]:
    """The strong pieces within the band of `whole`, if together they have about its power; else none."""
    inside = [
        piece
        for piece in pieces
        if piece.width < whole.width and distance(piece.median, whole.centre) < whole.width / 2
    ]
    strongest = max((piece.power for piece in inside), default=0.0)
    parts = [piece for piece in inside if are_alike(piece.power, strongest)]
    return parts if are_alike(sum(part.power for part in parts), whole.power) else []
