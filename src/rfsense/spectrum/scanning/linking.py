"""Joining pieces into transmissions as they arrive, and deciding when each is over."""

from rfsense.spectrum.scanning.causes import are_one_signal, cause
from rfsense.spectrum.scanning.grid import FRAMES, Grid
from rfsense.spectrum.scanning.tracks import Track, continues, time_gap

#: Frames of slack wherever two edges are compared.
_SLACK = 8


class Linker:
    """Holds the tracks that may still grow."""

    def __init__(self, grid: Grid, bridge: float) -> None:
        self._grid = grid
        self._bridge = bridge
        self._open: list[Track] = []
        #: Finished tracks, kept while something that they caused may still be open.
        self._recent: list[Track] = []

    def add(self, pieces: list[Track]) -> None:
        """Join each piece to every track that it continues."""
        passed: list[Track] = []
        active: list[Track] = []
        for piece in sorted(self._open + pieces, key=lambda track: track.start):
            still_active = []
            for track in active:
                if track.stop + max(self._bridge, track.reach) + _SLACK < piece.start:
                    passed.append(track)
                elif continues(track, piece, self._bridge):
                    track.absorb(piece)
                    piece = track
                else:
                    still_active.append(track)
            active = [*still_active, piece]
        self._open = passed + active

    def close(self, horizon: float) -> list[tuple[Track, str | None]]:
        """The tracks that nothing after frame `horizon` can extend, in order of ending, each with its cause."""
        growing = [t for t in self._open if t.stop + max(self._bridge, t.reach) + _SLACK >= horizon]
        waiting = growing + [
            t
            for t in self._open
            if t not in growing
            and any(abs(t.stop - g.stop) <= self._bridge + _SLACK and time_gap(t, g) < 0 for g in growing)
        ]
        done = [track for track in self._open if track not in waiting]
        near = self._neighbours(done + waiting + self._recent)
        self._open = waiting
        unjudged, absorbed, verdicts = set(done), set(), []
        for track in sorted(done, key=lambda t: -t.power):
            if track in absorbed:
                continue
            unjudged.remove(track)
            for other in near[track]:
                if other in unjudged and are_one_signal(track, other, self._bridge, self._grid):
                    track.absorb(other)
                    unjudged.remove(other)
                    absorbed.add(other)
            others = [other for other in near[track] if other not in absorbed]
            verdicts.append((track, cause(track, others, self._bridge, self._grid)))
        oldest = min([horizon, *(t.start for t in waiting)]) - self._bridge - self._grid.step_rows * FRAMES
        self._recent = [t for t in self._recent + [t for t, why in verdicts if not why] if t.stop >= oldest][
            -256:
        ]
        for track in self._recent:
            track.window = None
        return sorted(verdicts, key=lambda verdict: verdict[0].stop)

    def _neighbours(self, tracks: list[Track]) -> dict[Track, list[Track]]:
        """For each track, the others that overlap it in time or nearly do."""
        near: dict[Track, list[Track]] = {track: [] for track in tracks}
        active: list[Track] = []
        for track in sorted(tracks, key=lambda t: t.start):
            active = [other for other in active if time_gap(track, other) <= self._bridge + _SLACK]
            for other in active:
                near[track].append(other)
                near[other].append(track)
            active.append(track)
        return near
