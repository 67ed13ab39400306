"""Verdicts on frames as they arrive."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice, check_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.presence.detection.verdicts import SHORTEST_S, Search, judge, make_search
from rfsense.presence.detection.watch import Watch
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
        self._windows = Windows(frame_rate, window_s, step_s)
        self._within, self._layout, self._fixed = within, layout or Layout(), fixed
        self._sensor = check_choice(sensor, SENSORS, "`sensor`")
        self._first: tuple[tuple[int, ...], bool] | None = None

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
        if self._first is None:
            antennas = {"fmcw": block.shape[1:-2], "csi": block.shape[1:-1]}.get(self._sensor, ())
            front_end = FrontEnd(self._sensor, math.prod(antennas))
            bins = front_end.range_bins(block.shape[-1], is_complex) if front_end.has_range else 1
            rate = check_frame_rate(self._frame_rate, front_end.width(block.shape))
            ranges = range_axis(bins, self._layout, {}) if front_end.has_range else None
            self._windows.start(
                make_search(rate, bins, ranges, self._within, front_end, self._fixed), self._pfa
            )
            self._first = block.shape[1:], is_complex
        if block.shape[1:] != self._first[0] or is_complex > self._first[1]:
            kind = "complex" if self._first[1] else "real"
            raise InputError(f"frames must stay like the first: {self._first[0]} of {kind} numbers")
        return self._windows.feed(self._windows.search.front_end.flattened(block))


class Windows:
    """The sliding window of a `Monitor`, for frames that are already checked and flattened."""

    search: Search

    def __init__(self, frame_rate: float, window_s: float, step_s: float) -> None:
        if not (SHORTEST_S <= window_s <= 600 and 1 <= step_s * frame_rate < np.inf):
            raise InputError(
                f"`window_s` must lie from {SHORTEST_S:g} to 600, and `step_s` be a frame or more"
            )
        self._window, self._step = int(np.ceil(window_s * frame_rate)), round(step_s * frame_rate)
        self._ring: Array | None = None
        self._count = 0

    def start(self, search: Search, pfa: float) -> None:
        """Say how each window is to be judged."""
        self.search, self._pfa, self._watch = search, pfa, Watch(search)

    def feed(self, block: Array) -> list[Verdict]:
        """Take (frames, numbers), and return the verdicts that fall due."""
        if self._ring is None:
            self._ring = np.empty((2 * self._window, block.shape[1]), np.result_type(block, float))
        verdicts = []
        while len(block):
            taken = min(len(block), self._step - self._count % self._step, self._window)
            self._ring[(self._count + np.arange(taken)) % len(self._ring)] = block[:taken]
            self._count, block = self._count + taken, block[taken:]
            if self._count % self._step == 0:
                verdicts.append(self._judge(self._ring))
        return verdicts

    def finish(self) -> list[Verdict]:
        """The verdict on the last window, if frames have come since the one before."""
        return [self._judge(self._ring)] if self._ring is not None and self._count % self._step else []

    def _judge(self, ring: Array) -> Verdict:
        first = max(self._count - self._window, 0)
        frames = ring[np.arange(first, self._count) % len(ring)]
        verdict = self._watch.update(judge(frames, first, self.search, self._pfa), frames, first)
        if verdict.present is not None or not first:
            return verdict
        # The few breaths of one window may leave a doubt that those of two settle.
        first = max(self._count - len(ring), 0)
        frames = ring[np.arange(first, self._count) % len(ring)]
        longer = judge(frames, first, self.search, self._pfa / 2)
        breathing = tuple(found for found in longer.detections if found.pauses is not None)
        return (
            self._watch.update(replace(longer, detections=breathing), frames, first) if breathing else verdict
        )
