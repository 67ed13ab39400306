"""Learning what repeats from burst to burst, such as a preamble, with no knowledge of the waveform.

One burst's start is the first guess. The bursts that match it are aligned in delay, frequency and phase and
averaged, and the samples on which they agree become the next guess.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft, ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.antipodal import real_valued_carrier
from rfsense.emitters.features.band import Band, find_band
from rfsense.emitters.features.base import evenly, unit_power
from rfsense.emitters.features.estimates import Estimates, tone
from rfsense.emitters.features.matching import SHORTEST_TEMPLATE, SIGNIFICANT, Alignment, Match, Template

MOST_TEMPLATES = 4
#: Fewer bursts than this cannot show which of their samples repeat.
_FEWEST_BURSTS = 5
_SEEDS, _PROBES, _AVERAGED, _ROUNDS = 4, 12, 96, 3
#: The lengths of the first guesses, of the longest template, and of the start of a burst that is searched.
_GUESSES, _LONGEST, _SEARCHED = (80, 240, 720, 2160), 4096, 12000
#: Samples before the first guess, in case its own burst was cut late.
_LEAD = 128
_SMOOTHING = 33
#: So many independent samples never repeat by chance.
_BEYOND_CHANCE = 256
#: Carrier offsets agree if they differ by less than this many cycles over the template.
_AGREEMENT = 0.2


@dataclass(frozen=True)
class Preamble:
    """A learnt template, which need not stand at the start of a burst.

    Attributes:
        template: At the sample rate divided by ``decimation``.
        decimation: A narrow burst is shifted to zero and decimated, so that lengths count independent samples.
        family: The first preamble whose carrier offsets this one's can be compared with, after adding ``shift``.
        replaces: The blind estimates that give way to this template's: ``all``, those that follow the
            ``crystal``, or ``nothing``.
    """

    template: Template
    decimation: int
    family: int = 0
    shift: float = 0.0
    replaces: str = "nothing"

    @property
    def tolerance(self) -> float:
        """How closely, in cycles per sample, two bursts of one transmitter should agree on the carrier."""
        return _AGREEMENT / (len(self.template.samples) * self.decimation)

    def state(self) -> dict[str, Any]:
        """Plain values, for a model file."""
        template = self.template
        return vars(self) | {
            "template": [template.samples, template.used, template.carrier, template.dc_size]
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Preamble":
        """The preamble whose `state` this is."""
        values: dict[str, Any] = state | {"template": Template(*state["template"])}
        return cls(**values)

    def measure(self, samples: Array, band: Band) -> tuple[float, Estimates]:
        """How significantly a record matches, and its flaws; zero and none if it does not."""
        narrowed, centre = _narrowed(samples, band, self.decimation)
        if not (match := self.template.match(narrowed, -centre * self.decimation)):
            return 0.0, {}
        offset, error = match.estimates["carrier_offset"]
        offset, error = centre + offset / self.decimation + self.shift, error / self.decimation
        carrier = {"carrier_offset": (offset, error)}
        if self.template.ambiguity:
            spacing = abs(self.template.ambiguity[1]) / self.decimation
            carrier = {
                "carrier_offset": (offset, spacing),
                "carrier_fraction": (offset / spacing % 1, error / spacing),
            }
        return match.alignment.significance, match.estimates | carrier


def learn_preambles(
    records: Sequence[Array], bands: Sequence[Band], recordings: Array
) -> tuple[list[Preamble], Array]:
    """Learn templates from records of unit power, each from those that the earlier ones left unmatched.

    Returns the preambles, and the carrier offsets as ``(preambles, records)``, NaN where it is not the match.
    """
    preambles: list[Preamble] = []
    offsets = np.full((MOST_TEMPLATES, len(records)), np.nan)
    widths = np.array([3.5 * band.spread + 1e-9 for band in bands])
    octaves, untried = np.log2(widths), np.ones(len(records), bool)
    while len(preambles) < MOST_TEMPLATES and untried.sum() >= max(_FEWEST_BURSTS, len(records) / 25):
        alike = (abs(octaves[:, None] - octaves) < 1) & untried
        left = np.flatnonzero(alike[np.argmax(alike.sum(axis=1) * untried)]).tolist()
        length = np.median([len(records[index]) for index in left])
        lowest = max(int(min(0.5 / np.median(widths[left]), length / (2 * SHORTEST_TEMPLATE))), 1)
        # A preamble of few symbols has enough samples only at a higher rate.
        for decimation, guesses in [(lowest, _GUESSES), (-(-lowest // 4), _GUESSES[:1])][: 1 + (lowest > 1)]:
            narrowed = [_narrowed(records[i], bands[i], decimation) for i in evenly(left, _AVERAGED)]
            centres = decimation * np.array([centre for _, centre in narrowed])
            if template := _learn([burst for burst, _ in narrowed], centres, guesses):
                break
        own = offsets[len(preambles)]
        if template:
            preamble = Preamble(template, decimation, len(preambles))
            for index in np.flatnonzero(untried).tolist():
                estimates = preamble.measure(records[index], bands[index])[1]
                own[index] = estimates.get("carrier_offset", (np.nan,))[0]
            if _repeats(decimation * own[np.isfinite(own)], template):
                preambles.append(_tied(preamble, offsets, bands, recordings, preambles))
                own += preambles[-1].shift
                untried &= np.isnan(own)
                continue
        own[:], untried[left] = np.nan, False
    return preambles, offsets[: len(preambles)]


def _narrowed(samples: Array, band: Band, decimation: int) -> tuple[Array, float]:
    """The start of a record around its band's centre, at the lower rate; and that centre."""
    samples = samples[: _SEARCHED * decimation]
    if decimation == 1:
        return samples, 0.0
    size = fft.next_fast_len(len(samples) // decimation + 16)
    middle = round(band.center * size * decimation)
    kept = np.take(fft.fft(samples, size * decimation), middle + np.arange(size) - size // 2, mode="wrap")
    narrowed = fft.ifft(fft.ifftshift(kept))[: len(samples) // decimation + 1]
    return unit_power(narrowed), middle / (size * decimation)


def _learn(bursts: Sequence[Array], centres: Array, guesses: Sequence[int]) -> Template | None:
    """Grow a template from first guesses of several lengths. One that more bursts share beats a longer one."""
    best, best_score = None, 0.0
    for length in guesses if len(bursts) >= _FEWEST_BURSTS else ():
        guess = _first_guess(bursts, length)
        if guess and (grown := _grow(guess, bursts, centres)):
            template, matches = grown
            offsets = np.array([centres[i] + match.alignment.frequency for i, match in matches.items()])
            score = len(matches) * float(template.used.sum()) ** 0.5 / (2 if template.ambiguity else 1)
            if (
                score > best_score
                and _keeps_its_place(template, matches, bursts)
                and _repeats(offsets, template)
            ):
                best, best_score = grown, score
    if not best:
        return None
    template, found = best[0], list(best[1].values())
    dc_size = float(abs(np.mean([match.dc for match in found])))  # leakage turns from burst to burst
    return replace(template, carrier=_find_carrier(template, found), dc_size=dc_size)


def _first_guess(bursts: Sequence[Array], length: int) -> Template | None:
    """The start of the burst that the others resemble most, if they do beyond chance."""
    best, most = None, SIGNIFICANT
    for seed in evenly(range(len(bursts)), _SEEDS):
        if len(bursts[seed]) < max(length // 3, SHORTEST_TEMPLATE):
            continue
        guess = Template.of(bursts[seed][:length])
        others = evenly((burst for index, burst in enumerate(bursts) if index != seed), _PROBES)
        found = np.quantile([guess.align(other[: 2 * length + 256]).significance for other in others], 0.75)
        if found > most:
            best, most = guess, float(found)
    return best


def _grow(
    guess: Template, bursts: Sequence[Array], centres: Array
) -> tuple[Template, dict[int, Match]] | None:
    found = [guess.align(burst[: 2 * len(guess.samples) + 256]) for burst in bursts]
    least = max(0.4 * np.quantile([each.significance for each in found], 0.85), SIGNIFICANT)
    members = [pair for pair in zip(bursts, found, strict=True) if pair[1].significance >= least]
    for _ in range(_ROUNDS):
        if len(members) < _FEWEST_BURSTS or not (template := _average(members)):
            return None
        matched = {
            i: match for i, burst in enumerate(bursts) if (match := template.match(burst, -centres[i]))
        }
        members = [
            (bursts[i] - match.dc * tone(-centres[i], len(bursts[i])), match.alignment)
            for i, match in matched.items()
        ]
    assert template
    return (template, matched) if len(members) >= _FEWEST_BURSTS else None


def _average(members: Sequence[tuple[Array, Alignment]]) -> Template | None:
    """The mean of aligned bursts, on the samples where they agree; None if that is too short or a bare carrier."""
    length = min(max(len(burst) - found.delay for burst, found in members), _LONGEST) + _LEAD
    usual = float(np.median([found.frequency for _, found in members]))
    total, power, count = np.zeros(length, complex), np.zeros(length), np.zeros(length)
    for burst, (delay, frequency, gain, _) in members:
        first = max(_LEAD - delay, 0)
        part = burst[first + delay - _LEAD :][: max(length - first, 0)]
        turn = np.exp(-2j * np.pi * frequency * (first - _LEAD)) / gain
        part = part * tone(-frequency, len(part)) * (turn / abs(turn))
        total[first : first + len(part)] += part
        power[first : first + len(part)] += squared(part)
        count[first : first + len(part)] += 1
    covered = count >= max(0.4 * len(members), _FEWEST_BURSTS)
    if covered.sum() < SHORTEST_TEMPLATE:
        return None
    inside = slice(*np.flatnonzero(covered)[[0, -1]] + [0, 1])
    count = np.maximum(count[inside], 2)
    mean = total[inside] / count
    variance = (power[inside] / count - squared(mean)) * count / (count - 1)
    steady, varying = (
        ndimage.uniform_filter1d(values, _SMOOTHING)
        for values in (squared(mean) - variance / count, variance)
    )
    # Where the bursts agree only noise varies, whether the transmitter is on or keyed off.
    top = np.quantile(steady, 1 - min(SHORTEST_TEMPLATE / 2 / len(steady), 0.5))
    is_on = steady > 0.6 * top
    if top <= 0 or not is_on.any():
        return None
    calm = varying < np.median(varying[is_on]) * (1 + 0.5 / len(members) ** 0.5) + 0.3 * top
    used = ndimage.binary_opening(calm & covered[inside], np.ones(_SMOOTHING))
    ends = np.flatnonzero(used & (steady > 0.4 * top))
    if len(ends) < SHORTEST_TEMPLATE:
        return None
    kept = slice(ends[0], ends[-1] + 1)
    template = Template.of((mean * tone(usual, len(mean)))[kept], used[kept])
    # Random data also leaves spectral lines, for as long as it lasts. The blind estimators know those.
    lines, most = (3, 0.7) if len(ends) > 0.8 * covered.sum() else (1, 0.9)
    spectrum = squared(fft.fft(template.samples, 4 * len(template.samples))) / template.used.sum() ** 2
    peaks = np.sort(spectrum[spectrum == ndimage.maximum_filter1d(spectrum, 9, mode="wrap")])
    return template if peaks[-lines:].sum() < most else None


def _keeps_its_place(template: Template, matches: dict[int, Match], bursts: Sequence[Array]) -> bool:
    """Whether a short template is found at about one delay. A few dozen symbols turn up anywhere by chance."""
    if template.used.sum() > _BEYOND_CHANCE * template.oversampling:
        return True
    room = max(np.median([len(bursts[index]) for index in matches]) - len(template.samples), 0)
    early, late = np.quantile([match.alignment.delay for match in matches.values()], [0.2, 0.8])
    return bool(late - early < 0.2 * room + _SMOOTHING)


def _repeats(offsets: Array, template: Template) -> bool:
    """Whether bursts often agree on the carrier. They do not if each matched a different part of itself."""
    if len(offsets) < _FEWEST_BURSTS:
        return False
    steps = offsets[:, None] - offsets
    if template.ambiguity:
        steps -= template.ambiguity[1] * np.round(steps / template.ambiguity[1])
    agree = abs(steps) < _AGREEMENT / len(template.samples)
    return bool(agree.diagonal(1).mean() > 0.4 or agree[np.triu_indices(len(offsets), 1)].mean() > 0.08)


def _find_carrier(template: Template, matches: Sequence[Match]) -> float:
    """Where transmitters differ by a tone (leakage), and by the template mirrored around it (image).

    Returns zero, which is the bursts' usual tuning, if they differ in neither.
    """
    size = fft.next_fast_len(8 * len(template.samples))
    lines = squared(fft.fft(template.samples, 4 * size)) / template.used.sum() ** 2
    if lines.max() > 0.35:  # a keyed carrier shows itself
        return float(fft.fftfreq(4 * size)[np.argmax(lines)])
    if (carrier := real_valued_carrier(template.samples)) is not None:  # it has no image to go by
        return carrier
    gathered = np.array([np.convolve(m.residual, m.channel.conj(), "same") for m in matches], np.complex64)
    gathered /= np.linalg.norm(gathered, axis=1, keepdims=True) + 1e-30
    gathered -= gathered.mean(axis=0)
    spectra = (
        fft.fft(gathered, size),
        fft.fft(gathered * template.samples, size)[:, 2 * np.arange(size) % size],
    )
    band, frequency = find_band(template.samples), fft.fftfreq(size)
    is_central = abs(frequency - band.center) < band.spread / 2 + 4 / len(template.samples)
    # Neighbours are mostly one transmitter's, and share its flaws, but not the phase of the receiver's own.
    for lag in (1, 0):
        evidence = np.zeros(size)
        for spectrum in spectra:
            level = ndimage.uniform_filter1d(squared(spectrum).mean(axis=0), 257, mode="wrap") + 1e-30
            shared = (spectrum[lag:] * spectrum[: len(spectrum) - lag].conj()).real.mean(axis=0) / level
            evidence += is_central * (shared - np.median(shared))
        if evidence.max() * len(matches) ** 0.5 > 8:
            return float(frequency[np.argmax(evidence)])
    return 0.0


def _tied(
    new: Preamble, offsets: Array, bands: Sequence[Band], recordings: Array, earlier: Sequence[Preamble]
) -> Preamble:
    """Put a preamble's offsets on the scale of an earlier one in the same band, by recordings that hold both."""
    own = offsets[len(earlier)]
    shapes = np.array([(band.center, band.spread) for band in bands])
    for old, theirs in zip(earlier, offsets, strict=False):
        steps = (theirs[:, None] - own)[recordings[:, None] == recordings]
        steps = np.sort(steps[np.isfinite(steps)])
        first, second = (np.median(shapes[np.isfinite(row)], axis=0) for row in (theirs, own))
        if len(steps) and np.all(abs(first - second) < [first[1], 0.25 * first[1]]):
            ends = np.searchsorted(steps, steps + min(old.tolerance, new.tolerance) / 2, "right")
            start = int(np.argmax(ends - np.arange(len(steps))))
            return replace(new, family=old.family, shift=float(np.median(steps[start : ends[start]])))
    return new
