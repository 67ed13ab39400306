"""Where exactly a box starts and stops, and how fast."""

from rfsense.spectrum.scanning.cusum import OFF, PROOF, lead_in
from rfsense.spectrum.scanning.growth import Box

#: Each third of a fade has this many times the power of the one outside it.
_FADE = 1.5


def sharpen(box: Box) -> float:
    """Move each edge inward, in ever shorter frames while they show the signal, and return the last hop.

    Shorter frames take in other signals too, but those can only keep an edge where it is.
    """
    blur, noise = box.time_size / 2, box.noise
    for size in reversed(
        [size for size in box.scales if size < box.time_size and box.length < box.window.length]
    ):
        scale = box.window[size]
        bins = scale.bins_of(box.low, box.high, 3)
        level = box.power * size / (bins[1] - bins[0])
        depth = min(4 * blur, (box.length - 1 / box.width) / 2)
        if level < noise or depth < scale.hop:
            break
        # A signal that reaches only into the taper of a frame is not seen in it.
        before, beyond = box.length, blur / 2 * (blur == box.time_size / 2)
        box.start, box.stop = max(box.start - beyond, 0), min(box.stop + beyond, box.window.length)
        cuts, is_open, depth = [], list(box.is_open), depth + beyond
        for side, span in enumerate([(box.start, box.start + depth), (box.stop - depth, box.stop)]):
            frames = scale.frames_of(*span)
            steps, evidence = lead_in(
                box.window.sums(size, frames, bins, level / 2, 0), level, OFF, bool(side)
            )
            is_open[side] = is_open[side] and (evidence < PROOF or steps * scale.hop < box.time_size / 4)
            cuts.append(0 if is_open[side] or steps == frames[1] - frames[0] else steps * scale.hop)
        box.start, box.stop, box.is_open = box.start + cuts[0], box.stop - cuts[1], (is_open[0], is_open[1])
        box.power, blur = box.power * before / box.length, scale.hop
    return blur


def ramp_length(box: Box) -> float:
    """How long the slower edge takes to fade. A fade passes through every level, which a step does not."""
    if box.snr < 10 or all(box.is_open):
        return 0.0
    profile, longest = box.profile.copy(), 0
    for side in (0, 1):
        third = 0 if box.is_open[side] else lead_in(profile, box.power / box.width, 0.5, bool(side))[0] // 3
        if third > 2:
            power, background, _ = profile[:, :: 1 - 2 * side][:, : 3 * third].reshape(3, 3, -1).sum(axis=2)
            outer, middle, inner = (power - background).tolist()
            longest = max(longest, 3 * third * (_FADE * outer < middle < inner / _FADE))
    return longest * box.time_size / 2
