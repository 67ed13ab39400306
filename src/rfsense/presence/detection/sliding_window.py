"""The sliding window behind `follow` and `Monitor`: a ring buffer that is judged at every step."""

import math
from dataclasses import replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.presence.detection.pause_tracker import PauseTracker
from rfsense.presence.detection.search import Search
from rfsense.presence.detection.verdicts import SHORTEST_S, judge
from rfsense.presence.result import Verdict

_LONGEST_S = 600


def check_window(frame_rate: float, window_s: float, step_s: float) -> None:
    """Refuse a window that is too short or too long, or a step of less than a frame."""
    if not (SHORTEST_S <= window_s <= _LONGEST_S and 1 <= step_s * frame_rate < np.inf):
        raise InputError(
            f"`window_s` must lie from {SHORTEST_S:g} to {_LONGEST_S}, and `step_s` be a frame or more"
        )


class SlidingWindow:
    """Every `step_s` seconds, judge the last `window_s` seconds of frames that are already checked and flattened."""

    def __init__(self, search: Search, window_s: float, step_s: float, pfa: float) -> None:
        self.search, self._pfa, self._tracker = search, pfa, PauseTracker(search)
        self._size, self._step = math.ceil(window_s * search.frame_rate), round(step_s * search.frame_rate)
        #: The last two windows. It gets its shape from the first frames.
        self._ring: Array = np.empty(0)
        self._count = 0

    def feed(self, block: Array) -> list[Verdict]:
        """Take (frames, numbers), and return the verdicts that fall due."""
        if not len(self._ring):
            self._ring = np.empty((2 * self._size, block.shape[1]), np.result_type(block, float))
        verdicts = []
        while len(block):
            taken = min(len(block), self._step - self._count % self._step, self._size)
            self._ring[(self._count + np.arange(taken)) % len(self._ring)] = block[:taken]
            self._count, block = self._count + taken, block[taken:]
            if self._count % self._step == 0:
                verdicts.append(self._judge())
        return verdicts

    def finish(self) -> list[Verdict]:
        """The verdict on the last window, if frames have come since the one before."""
        return [self._judge()] if self._count % self._step else []

    def _latest(self, most: int) -> tuple[Array, int]:
        """At `most` so many of the latest frames, and the number of the first."""
        first = max(self._count - most, 0)
        return self._ring[np.arange(first, self._count) % len(self._ring)], first

    def _judge(self) -> Verdict:
        frames, first = self._latest(self._size)
        verdict = self._tracker.update(judge(frames, first, self.search, self._pfa), frames, first)
        if verdict.present is not None or not first:
            return verdict
        # The few breaths of one window may leave a doubt that those of two settle.
        frames, first = self._latest(2 * self._size)
        longer = judge(frames, first, self.search, self._pfa / 2)
        breathing = tuple(found for found in longer.detections if found.pauses is not None)
        if not breathing:
            return verdict
        return self._tracker.update(replace(longer, detections=breathing), frames, first)
