"""`follow`: a verdict for each window of a pipe or a file, as the window ends."""

from collections.abc import Iterator

import numpy as np

from rfsense.core.checks import resolve_pfa
from rfsense.core.types import Array
from rfsense.presence.detection.search import search_of
from rfsense.presence.detection.sliding_window import SlidingWindow, check_window
from rfsense.presence.methods import DEFAULT_PFA, DEFAULT_STEP_S, DEFAULT_WINDOW_S
from rfsense.presence.result import Verdict
from rfsense.presence.sensors.frames import Frames, open_frames
from rfsense.presence.sensors.range_axis import Layout
from rfsense.recordings import RecordingLike
from rfsense.recordings.formats.table_pipe import TablePipe

#: A longer silence of the logger is cut to this many seconds, which no window spans.
_LONGEST_GAP_S = 600


def follow(
    recording: RecordingLike,
    frame_rate: float | None = None,
    *,
    window_s: float = DEFAULT_WINDOW_S,
    step_s: float = DEFAULT_STEP_S,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    within: tuple[float, float] | None = None,
    layout: Layout | None = None,
    sensor: str | None = None,
    fixed: bool = False,
) -> Iterator[Verdict]:
    """Judge a sliding window of a recording as its frames are read, in constant memory.

    Each window gets the tests of `detect`. Someone who stops breathing stays listed, with an ongoing pause, for as
    long as their echo is there.

    Args:
        recording: What `detect` takes. Open a pipe with ``rfsense.open("-", live=True)``.
        frame_rate: Frames a second. Needed unless the recording states it or has time stamps.
        window_s: The seconds that each verdict rests on, from 5 to 600; 30 by default.
        step_s: The seconds from one verdict to the next; 3 by default.
        pfa: The chance of a detection in each empty window; 1e-3 by default.
        false_alarms_per_hour: The same, as the number of verdicts an hour that are false detections. None by
            default.
        within: The nearest and farthest range to search, as for `detect`. All by default.
        layout: The range axis and the order of the axes, where the recording does not tell. By default the
            recording alone does.
        sensor: ``pulsed``, ``cw``, ``fmcw`` or ``csi``; by default as for `detect`.
        fixed: The radar does not move; False by default.

    Returns:
        The verdicts, each as soon as its window has ended. The last covers the end of the recording.

    Example:
        >>> from rfsense import presence
        >>> scene = presence.simulate(duration_s=25, seed=1)
        >>> [(v.end_s, v.status) for v in presence.follow(scene.samples, scene.frame_rate, step_s=10)]
        [(10.0, 'detected'), (20.0, 'detected'), (25.0, 'detected')]
    """
    layout = layout or Layout()
    frames = open_frames(recording, layout.axes, sensor, live=True, keeps_nan=True)
    search = search_of(frames, frame_rate, layout, within, fixed)
    rate = search.frame_rate
    check_window(rate, window_s, step_s)
    pfa = resolve_pfa(pfa, false_alarms_per_hour, 1 / step_s, DEFAULT_PFA)
    blocks = _blocks(frames, rate, max(round(min(step_s, window_s) * rate), 1))
    return _verdicts(blocks, SlidingWindow(search, window_s, step_s, pfa))


def _verdicts(blocks: Iterator[Array], window: SlidingWindow) -> Iterator[Verdict]:
    for block in blocks:
        yield from window.feed(block)
    yield from window.finish()


def _blocks(frames: Frames, rate: float, size: int) -> Iterator[Array]:
    """The frames in order, as (frames, numbers). Those that were lost are NaN."""
    recording = frames.recording
    if isinstance(recording, TablePipe) and recording.tick:
        yield from _with_gaps(frames, recording, recording.tick, round(_LONGEST_GAP_S * rate))
    elif recording.samples is None:
        yield from map(frames.arranged, recording.blocks(size))
    else:
        for start in range(0, frames.slots, size):
            yield frames.read_slots(start, min(start + size, frames.slots))


def _with_gaps(frames: Frames, table: TablePipe, tick: float, most: int) -> Iterator[Array]:
    """A table's rows, with a missing frame for each tick that its clock skips."""
    last, late = None, 0.0
    for samples, times in table.rows:
        assert times is not None
        block = frames.arranged(samples)
        steps = np.diff(times, prepend=times[0] - tick if last is None else last) / tick
        last, first = times[-1], 0
        for row, step in enumerate(steps.tolist()):
            # A row that was stamped late is made up for by early ones, so lateness is carried over.
            late = max(0.9 * late + step - 1, -1) if step >= 0 else 0.0
            if step > 1.5 and (lost := round(late)) > 0:
                yield block[first:row]
                yield np.broadcast_to(np.array(np.nan, block.dtype), (min(lost, most), block.shape[1]))
                first, late = row, 0.0
        yield block[first:]
