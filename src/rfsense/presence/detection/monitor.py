"""Verdicts on frames as they arrive."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice, check_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.presence.detection.search import Search, make_search
from rfsense.presence.detection.sliding_window import SlidingWindow, check_window
from rfsense.presence.methods import DEFAULT_PFA, DEFAULT_STEP_S, DEFAULT_WINDOW_S, SENSORS
from rfsense.presence.result import Verdict
from rfsense.presence.sensors.frames import check_frame_rate
from rfsense.presence.sensors.front_ends import FrontEnd
from rfsense.presence.sensors.range_axis import Layout, range_axis


class Monitor:
    """Every `step_s` seconds of frames, judge the last `window_s` seconds.

    Memory is constant, and the verdicts do not depend on how the frames are handed in. Someone who stops breathing
    stays listed, with an ongoing pause, for as long as their echo is there.

    Args:
        frame_rate: Frames a second.
        window_s: The seconds that each verdict rests on, from 5 to 600; 30 by default.
        step_s: The seconds from one verdict to the next; 3 by default.
        pfa: The chance of a detection in each empty window; 1e-3 by default.
        within: The nearest and farthest range to search, as for `detect`. All by default.
        layout: The range axis, if known.
        sensor: ``pulsed`` (the default), ``cw``, ``fmcw`` or ``csi``.
        fixed: The radar does not move; False by default.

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
        window_s: float = DEFAULT_WINDOW_S,
        step_s: float = DEFAULT_STEP_S,
        pfa: float = DEFAULT_PFA,
        within: tuple[float, float] | None = None,
        layout: Layout | None = None,
        sensor: str = "pulsed",
        fixed: bool = False,
    ) -> None:
        self._frame_rate, self._pfa = check_frame_rate(frame_rate, 1), check_pfa(pfa)
        check_window(frame_rate, window_s, step_s)
        self._window_s, self._step_s = window_s, step_s
        self._within, self._layout, self._fixed = within, layout or Layout(), fixed
        self._sensor = check_choice(sensor, SENSORS, "`sensor`")
        # These are set by the first frames.
        self._window: SlidingWindow | None = None
        self._shape: tuple[int, ...] = ()
        self._is_complex = False

    def feed(self, frames: ArrayLike) -> list[Verdict]:
        """Take more frames.

        Args:
            frames: One frame as a vector, or several with the axes that `detect` takes for the sensor. For CW, one
                sample or a vector of them.

        Returns:
            The verdicts that have fallen due.
        """
        block = np.reshape(frames, (-1, 1)) if self._sensor == "cw" else np.atleast_2d(frames)
        if block.ndim > 4 or block.dtype.kind not in "iufc" or not np.isfinite(block).all():
            raise InputError(
                f"frames must be finite numbers, as {SENSORS[self._sensor]} or one frame of that"
            )
        is_complex = block.dtype.kind == "c"
        if self._window is None:
            self._window = SlidingWindow(self._search(block), self._window_s, self._step_s, self._pfa)
            self._shape, self._is_complex = block.shape[1:], is_complex
        if block.shape[1:] != self._shape or (is_complex and not self._is_complex):
            kind = "complex" if self._is_complex else "real"
            raise InputError(f"frames must stay like the first: {self._shape} of {kind} numbers")
        return self._window.feed(self._window.search.front_end.flattened(block))

    def _search(self, block: Array) -> Search:
        """The search of frames that are like those of the first block."""
        antennas = {"fmcw": block.shape[1:-2], "csi": block.shape[1:-1]}.get(self._sensor, ())
        front_end = FrontEnd(self._sensor, math.prod(antennas))
        rate = check_frame_rate(self._frame_rate, front_end.width(block.shape))
        bins, ranges = 1, None
        if front_end.has_range:
            bins = front_end.range_bins(block.shape[-1], block.dtype.kind == "c")
            ranges = range_axis(bins, self._layout, {})
        return make_search(rate, bins, ranges, self._within, front_end, self._fixed)
