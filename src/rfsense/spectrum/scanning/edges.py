"""Where exactly a box starts and stops, how fast, and how steady it is in between."""

import math

from rfsense.core.jit import routine
from rfsense.core.types import Array
from rfsense.spectrum.scanning.box import Box, frame_limit, length_of, noise_of, width_of
from rfsense.spectrum.scanning.cusum import OFF, PROOF, lead_in
from rfsense.spectrum.scanning.profiles import STEP, View, bins_of, frames_of, sum_frames, totals

#: Each third of a fade has this many times the power of the one outside it.
_FADE = 1.5
_ERRORS = 2.5
#: The mean of n neighbouring cells of Gaussian noise has a relative variance of this over n.
_CORRELATED_BINS = 1.94
#: The fewest frames that show the variance of a clear signal.
_FRAMES = 16


@routine
def measure_envelope(view: View, box: Box) -> None:
    """Sharpen the edges of a box, and fill in its `noise`, `ramp`, `swing` and `blur`."""
    size = box.time_size
    frames, bins = frames_of(view.length, size, box.start, box.stop), bins_of(size, box.low, box.high, 3)
    sum_frames(view, size, frames, bins, frame_limit(box, size))
    steps, level = frames[1] - frames[0], box.power / width_of(box)
    box.noise, box.swing = noise_of(view, box), _swing(view.profile, steps, box.snr)
    box.fade_in = 0 if box.is_early else _fade(view.profile, steps, level, False) * size / 2
    box.fade_out = 0 if box.is_late else _fade(view.profile, steps, level, True) * size / 2
    box.blur = size / 2
    while size > view.shortest and length_of(box) < view.length and _sharpen(view, box, size // STEP):
        size //= STEP


@routine
def _fade(profile: Array, steps: int, level: float, is_end: bool) -> int:
    """How many steps an edge takes to fade. A fade passes through every level, which a step does not."""
    half = lead_in(profile, steps, level, 0.5, is_end)[0] // 2
    if half < 2:
        return 0
    first = steps - half if is_end else 0
    outer, background, cells = totals(profile, first, first + half)
    first += -half if is_end else half
    inner, inner_background, inner_cells = totals(profile, first, first + half)
    if cells == 0 or inner_cells == 0:
        return 0
    noise = background / cells
    outer, inner = outer / cells - noise, (inner - inner_background) / inner_cells
    error = 1 / math.sqrt(cells / _CORRELATED_BINS)  # of a half's mean power, as a share of it
    is_low = outer < min(level - _ERRORS * error * (level + noise), max(level / 5, 4 * noise))
    is_rising = inner > _FADE * outer - error * (outer + noise)
    return 2 * half if is_low and is_rising else 0


@routine
def _swing(profile: Array, steps: int, snr: float) -> float:
    """The variance of a signal's power from frame to frame, over that of a Gaussian one; 1 if noise hides it."""
    change = expected = 0.0
    for i in range(1, steps - 3):
        if profile[2, i] > 0 and profile[2, i + 2] > 0:
            now, later = profile[0, i] / profile[2, i], profile[0, i + 2] / profile[2, i + 2]
            change += (now - later) * (now - later) / 2
            expected += now * later * _CORRELATED_BINS / (profile[2, i] + 1)
    own = (snr / (1 + snr)) ** 2  # the share of a Gaussian signal's variance that is not the noise's doing
    return (
        max(1 + (change / expected - 1) / own, 0.0) if expected > 0 and own * own * steps > _FRAMES else 1.0
    )


@routine
def _sharpen(view: View, box: Box, size: int) -> bool:
    """Move each edge inward in shorter frames, if they show the signal.

    They take in other signals too, but those can only keep an edge where it is.
    """
    hop, bins, before = size // 2, bins_of(size, box.low, box.high, 3), length_of(box)
    level = box.power * size / (bins[1] - bins[0])
    depth = min(4 * box.blur, (before - 1 / width_of(box)) / 2)
    if level < box.noise or depth < hop:
        return False
    # A signal that reaches only into the taper of a frame is not seen in it.
    beyond = box.blur / 2 if size * STEP == box.time_size else 0.0
    box.start, box.stop = max(box.start - beyond, 0.0), min(box.stop + beyond, view.length)
    for side in range(2):
        if before <= box.time_size:  # a pulse that shows in only two frames may lie anywhere in them
            depth = max(length_of(box) - 1 / width_of(box) - 2 * beyond, hop)
        start = box.stop - depth - beyond if side else box.start
        frames = frames_of(view.length, size, start, start + depth + beyond)
        sum_frames(view, size, frames, bins, level / 2)
        steps, evidence = lead_in(view.profile, frames[1] - frames[0], level, OFF, side == 1)
        is_open = (box.is_late if side else box.is_early) and (
            evidence < PROOF or steps * hop < box.time_size / 4
        )
        cut = 0 if is_open or steps == frames[1] - frames[0] else steps * hop
        if side:
            box.stop, box.is_late = box.stop - cut, is_open
        else:
            box.start, box.is_early = box.start + cut, is_open
    box.power, box.blur = box.power * before / length_of(box), hop
    return True
