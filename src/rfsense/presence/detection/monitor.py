"""Verdicts on frames as they arrive."""

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.presence.detection.verdicts import SHORTEST_S, Search, judge, searched_bins
from rfsense.presence.methods import DEFAULT_PFA
from rfsense.presence.result import Verdict
from rfsense.presence.sensors.frames import Layout, check_frame_rate, range_axis


class Monitor:
    """Every `step_s` seconds of frames, judge the last `window_s` seconds, each time at `pfa`.

    Only one window of frames is kept, and the verdicts do not depend on how the frames are handed in.

    Example:
        >>> from rfsense import presence
        >>> scene = presence.simulate(duration_s=20, seed=1)
        >>> monitor = presence.Monitor(scene.frame_rate, step_s=10)
        >>> [(v.end_s, v.status) for frame in scene.samples for v in monitor.feed(frame)]
        [(10.0, 'detected'), (20.0, 'detected')]
    """

    def __init__(
        self,
        frame_rate: float,
        *,
        window_s: float = 30.0,
        step_s: float = 5.0,
        pfa: float = DEFAULT_PFA,
        within: tuple[float, float] | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._frame_rate, self._pfa = check_frame_rate(frame_rate, 1), check_pfa(pfa)
        if not (SHORTEST_S <= window_s <= 600 and 1 <= step_s * frame_rate < np.inf):
            raise InputError(f"window_s must lie from {SHORTEST_S:g} to 600, and step_s be a frame or more")
        self._window, self._step = int(np.ceil(window_s * frame_rate)), round(step_s * frame_rate)
        self._within, self._layout = within, layout or Layout()
        self._search: Search | None = None
        self._ring: Array = np.empty((0, 0))
        self._count = 0

    def feed(self, frames: ArrayLike) -> list[Verdict]:
        """Take one frame or (frames, range bins), and return the verdicts that fall due."""
        block = np.atleast_2d(frames)
        search = self._accept(block)
        verdicts = []
        for frame in block:
            self._ring[self._count % self._window] = frame
            self._count += 1
            if self._count % self._step == 0:
                first = max(self._count - self._window, 0)
                verdicts.append(
                    judge(self._ring[np.arange(first, self._count) % self._window], first, search, self._pfa)
                )
        return verdicts

    def _accept(self, block: Array) -> Search:
        if block.ndim != 2 or block.dtype.kind not in "iufc" or not np.isfinite(block).all():
            raise InputError("frames must be finite numbers, as (range bins,) or (frames, range bins)")
        bins = block.shape[1]
        if self._search is None:
            ranges = range_axis(bins, self._layout, {})
            self._search = Search(
                check_frame_rate(self._frame_rate, bins), ranges, searched_bins(self._within, bins, ranges)
            )
            self._ring = np.empty((self._window, bins), np.result_type(block, float))
        if bins != self._ring.shape[1] or not np.can_cast(block.dtype, self._ring.dtype):
            raise InputError(
                f"frames must stay like the first: {self._ring.shape[1]} bins of {self._ring.dtype}"
            )
        return self._search
