"""A box grows from its seed: its band and its span in turn, each at the scale that suits the other."""

import math

from rfsense.core.jit import lean_kernel, routine
from rfsense.spectrum.scanning.box import (
    MEASURING_BINS,
    TIMING_BINS,
    Box,
    bin_limit,
    frame_limit,
    length_of,
    measured_span,
    width_of,
)
from rfsense.spectrum.scanning.cusum import grow
from rfsense.spectrum.scanning.profiles import (
    MASKS,
    STEP,
    View,
    bins_around,
    bins_of,
    cells_of,
    frame_count,
    frames_of,
    frequency,
    is_clipped,
    scale_over,
    scale_under,
    sum_bins,
    sum_frames,
    totals,
)

#: A notch of up to this share of a band, as multipath or an unused subcarrier leaves, does not end it.
_NOTCH = 0.1
#: Samples that clip have a power of about one. A signal under this share of that is suppressed by them.
_DROWNED = 0.01
#: A box that has not grown for so many rounds goes round in a circle.
_STALE_ROUNDS = 4
#: The step from the longer of the screened frames to the shorter.
_ZOOM = STEP * STEP
#: No fit takes more rounds than this.
_MOST_ROUNDS = 24


@lean_kernel
def settle(view: View, box: Box, is_span_only: bool) -> bool:
    """Fit band and span in turn until they stay, and say whether anything is left in the box.

    While both keep growing, as they do along a sweep, each round looks further ahead.
    """
    if is_span_only:
        return _grow_span(view, box, 0.0)
    longest, widest, narrowest, stale, ahead = length_of(box), width_of(box), math.inf, 0, 0.0
    for _ in range(_MOST_ROUNDS):
        before = length_of(box)
        if not box.is_band_fixed and not _grow_band(view, box):
            return False
        if not _grow_span(view, box, ahead * width_of(box)):
            return False
        length, width = length_of(box), width_of(box)
        is_longer, is_wider = length > 1.05 * longest, width > 1.05 * widest
        is_still = not is_longer and ahead == 0 and length > 0.8 * before
        if is_still and (box.is_band_fixed or box.band_size == _measuring_size(view, box)):
            break
        stale, narrowest = (0, math.inf) if is_longer or is_wider else (stale + 1, min(narrowest, width))
        if stale >= _STALE_ROUNDS and width == narrowest:
            break
        ahead = 0.5 if is_longer and is_wider and before > box.seed_stop - box.seed_start else 0.0
        longest, widest = max(longest, length), max(widest, width)
    return True


@routine
def _measuring_size(view: View, box: Box) -> int:
    """The seed's scale or a finer one that resolves the band, unless the box is shorter than its frames."""
    start, stop = measured_span(box)
    resolving = MEASURING_BINS / width_of(box)
    size = scale_over(view, max(resolving, min(box.seed_size, 8 * resolving)))
    if box.seen < 0.5:  # it shows between stronger signals, which longer frames would all take in
        size = min(size, max(box.band_size, view.screened))
    return min(size, scale_under(view, box.keyed_size if box.keyed_size else stop - start))


@routine
def _anchor(seed: tuple[int, int], known: tuple[int, int]) -> tuple[int, int]:
    """Where growth starts: in the seed, unless the box has left that."""
    first, stop = max(seed[0], known[0]), min(seed[1], known[1])
    return (first, stop) if first < stop else known


@routine
def _grow_band(view: View, box: Box) -> bool:
    size = _measuring_size(view, box) if box.terms else box.seed_size
    known = bins_of(size, box.low, box.high, 1)
    anchor = _anchor(bins_of(size, box.seed_low, box.seed_high, 1), known)
    reach, is_last = max(known[1] - known[0], MEASURING_BINS), False
    while True:
        low, high = bins_around(view.is_real, size, known[0], known[1], reach)
        sum_bins(
            view, size, frames_of(view.length, size, *measured_span(box)), (low, high), bin_limit(box, size)
        )
        run = grow(view.profile, (low, high), anchor, known, 0.0, _NOTCH)
        margin, bins = min(run.first - low, high - run.stop), run.stop - run.first
        is_inside = not (run.is_early or run.is_late) and margin > _NOTCH * bins
        if is_inside or is_last or bins == size or (view.is_real and reach >= size):
            break
        if bins > _ZOOM * MEASURING_BINS and size >= _ZOOM * view.shortest and not box.terms:
            size //= _ZOOM  # far shorter frames resolve so wide a band too, with fewer bins to weigh
            anchor = known = run.first // _ZOOM, run.stop // _ZOOM
            reach = size // STEP
        elif high - low == size:  # it reaches round to the far side of the band: look again from its middle
            anchor, known, is_last = (run.first, run.stop), (run.first, run.stop), True
        reach *= STEP
    box.band_size = size
    box.low, box.high = frequency(size, run.first), frequency(size, run.stop)
    if width_of(box) > 0.5 and max(-box.low, box.high) > 0.5 + 1 / size:  # so wide a band does not wrap round
        box.low, box.high = frequency(size, 0), frequency(size, size)
    return run.level > 0


@routine
def _grow_span(view: View, box: Box, padding: float) -> bool:
    """Fit the span to the band, widened by `padding` on each side, and say whether anything is on in it."""
    size = box.time_size = _timing_size(view, box)
    hop, frames = size // 2, frame_count(view.length, size)
    bins = bins_of(size, box.low - padding, box.high + padding, 3)
    known = frames_of(view.length, size, *measured_span(box))
    anchor = _anchor(frames_of(view.length, size, box.seed_start, box.seed_stop), known)
    before, after = _walls(view, box, anchor[0] * hop, anchor[1] * hop)
    earliest, latest = int(before / hop), min(math.ceil(after / hop), frames)
    known, bridge = (max(known[0], earliest), min(known[1], latest)), box.bridge / hop
    back = forward = max((known[1] - known[0]) // 4, 32) + math.ceil(bridge)
    is_drowned = _is_drowned(view, box)
    while True:
        low, high = max(known[0] - back, earliest), min(known[1] + forward, latest)
        sum_frames(view, size, (low, high), bins, frame_limit(box, size))
        for frame in range(low, high if is_drowned else low):
            if is_clipped(view, size, frame):
                view.profile[0, frame - low] = view.profile[1, frame - low] = view.profile[2, frame - low] = 0
        run = grow(view.profile, (low, high), anchor, known, bridge, 0.0)
        looks_back = low > earliest and (run.is_early or run.first - low < bridge)
        looks_forward = high < latest and (run.is_late or high - run.stop < bridge)
        if not (looks_back or looks_forward):
            break
        back, forward = back * (6 if looks_back else 1), forward * (6 if looks_forward else 1)
    if run.level <= 0:
        return False
    is_early, is_late, seen = run.is_early and low == 0, run.is_late and high == frames, run.stop - run.first
    # One end that is hidden for longer than the box was seen says nothing of its going on.
    box.is_early = is_early and (is_late or run.first < seen)
    box.is_late = is_late and (is_early or frames - run.stop < seen)
    box.start, box.stop = run.first * hop, min(run.stop * hop, view.length)
    box.pulses, box.duty, box.longest = run.pulses, run.on / seen, run.longest * hop
    first, stop = frames_of(view.length, size, *measured_span(box))
    power, background, cells = totals(view.profile, max(first, low) - low, min(stop, high) - low)
    if power <= background:
        return False
    box.snr, box.terms = power / background - 1, cells / 2
    box.seen = cells / (bins[1] - bins[0]) / (stop - first)
    box.power = (power - background) / cells * (bins[1] - bins[0]) / size / box.duty
    return True


@routine
def _timing_size(view: View, box: Box) -> int:
    """The shortest frames that resolve the band, and in which no steady carrier's leakage hides most of it."""
    # A line is timed in the seed's frames: longer ones would only be hidden by more of its neighbours.
    is_line = width_of(box) * box.band_size < MEASURING_BINS
    longest = min(box.band_size, box.seed_size) if is_line else box.band_size
    size = min(scale_over(view, TIMING_BINS / width_of(box)), longest)
    while size < longest:
        spectra, (low, high), hidden = cells_of(view, size, 0, 0)[4], bins_of(size, box.low, box.high, 1), 0
        for b in range(low, high):
            hidden += spectra[2, b % size] > box.power / width_of(box) / 2
        if 2 * hidden <= high - low:
            break
        size *= STEP
    return size


@routine
def _is_drowned(view: View, box: Box) -> bool:
    """Whether the box is too weak to show while the receiver clips, and is not a product of that."""
    if box.power > _DROWNED or not view.clipped[-1]:
        return False
    frame, stop = frames_of(view.length, box.seed_size, box.seed_start, box.seed_stop)
    while frame < stop and is_clipped(view, box.seed_size, frame):
        frame += 1
    return frame < stop


@routine
def _walls(view: View, box: Box, start: int, stop: int) -> tuple[float, float]:
    """The nearest earlier pieces of the same band before `start` and after `stop`, which end any growth."""
    before, after, width = 0.0, 2.0 * view.length, width_of(box)
    for index in range(view.state[MASKS]):
        mask = view.masks[index]
        if abs(mask.low - box.low) + abs(mask.high - box.high) < width < 2 * (mask.high - mask.low):
            if mask.stop <= start:
                before = max(before, mask.stop)
            if mask.start >= stop:
                after = min(after, mask.start)
    return before, after
