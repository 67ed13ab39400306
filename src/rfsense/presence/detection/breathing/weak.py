"""The search for weak breathing: remove the clutter, run the tests, and drop what is not a person's."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection import reasons
from rfsense.presence.detection.breathing import movement
from rfsense.presence.detection.breathing.clustering import cluster_evidence
from rfsense.presence.detection.breathing.evidence import Evidence
from rfsense.presence.detection.breathing.peaks import find_peaks
from rfsense.presence.detection.breathing.strong import StrongBreathing
from rfsense.presence.detection.budget import CLEAR, NEAR_MISS
from rfsense.presence.detection.clutter.common_mode import sharing_of_peak
from rfsense.presence.detection.clutter.compensation import Compensated, compensate
from rfsense.presence.detection.clutter.machines import Vibration, is_machine_echo, remove_vibrations
from rfsense.presence.detection.clutter.noise_model import NoiseModel, fit_noise
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.profile import nearby_maximum
from rfsense.presence.detection.features.spectrum import (
    HIGHEST_HZ,
    Spectrum,
    slow_spectrum,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.motion.crossings import is_only_crossed
from rfsense.presence.detection.people import Finding
from rfsense.presence.detection.segment import Segment
from rfsense.presence.sensors.steadiness import is_steady

#: In less time than this, a peak has a rate only if it has three cycles or more.
_SHORTEST_FOR_SLOW_PEAKS_S = 15
#: A calm part that is shorter than this is no use, and the whole segment is searched.
_SHORTEST_CALM_S = 5
#: A cell is a strong breather's multipath if their history explained this share of its movement.
_MULTIPATH_SHARE = 0.3


@dataclass(frozen=True)
class WeakBreathing:
    """What the search found.

    Attributes:
        findings: The people.
        doubt: Why finding nobody would prove nothing, if so.
        start_s: Where the part that was searched starts in the segment.
        noise: The noise model of that part, with its compensated scene.
        vibrations: The machines that were subtracted.
        weakest: If nobody was found, the power of the weakest breathing that would have shown.
    """

    findings: list[Finding]
    doubt: str | None
    start_s: float
    noise: NoiseModel
    vibrations: list[Vibration]
    weakest: float | None


def find_weak_breathing(whole: Segment, strong: StrongBreathing, searched: Array) -> WeakBreathing:
    """Search the calm part of a segment, in the cells that `strong` breathers have left."""
    segment, coefficients, start_s = _calm_part(whole, strong)
    searched = searched & ~strong.taken
    noise, vibrations = _remove_clutter(segment, coefficients, strong.taken)
    scene, cells = noise.scene, segment.cells
    evidence, doubt = _sifted(
        _run_tests(segment, noise, vibrations, searched), noise, cells.hum_hz, whole.pfa
    )
    findings = []
    for person in cluster_evidence(evidence, scene.spectrum, searched, segment):
        # Motion that may be the radar's own counts as a person only if its breaths can be counted.
        may_be_radar = scene.ambiguous[person.cell] and not person.rate
        if not (
            may_be_radar
            or _is_multipath(person.cell, whole, strong)
            or is_machine_echo(whole, person.cell)
            or is_only_crossed(segment, person.cell)
        ):
            findings.append(person.delayed(start_s))
    doubt = scene.doubt or (reasons.UNEVEN_HUM if cells.hum_is_uneven else doubt)
    if not (findings or doubt):
        doubt = _unexplained_movement(noise, searched)
    is_empty = noise.has_range and not (findings or strong.findings or doubt)
    weakest = movement.weakest_movement(noise, searched, whole.pfa) if is_empty else None
    return WeakBreathing(findings, doubt, start_s, noise, vibrations, weakest)


def _calm_part(whole: Segment, strong: StrongBreathing) -> tuple[Segment, Array, float]:
    """The calm part of a segment, its coefficients without the strong breathers' multipath, and its start."""
    calm, rate = whole.calm_frames, whole.frame_rate
    if not _SHORTEST_CALM_S * rate <= calm.stop - calm.start < len(strong.rest):
        return whole, strong.rest, 0.0
    part = replace(whole, cells=whole.cells.during(calm))
    coefficients = to_coefficients(to_series(strong.rest)[calm]) if strong.taken.any() else part.coefficients
    return part, coefficients, calm.start / rate


def _remove_clutter(
    segment: Segment, coefficients: Array, taken: Array
) -> tuple[NoiseModel, list[Vibration]]:
    """Subtract machines and then the radar's own motion, and model what is left. `taken` cells hold people."""
    cells, rate, has_range = segment.cells, segment.frame_rate, segment.front_end.has_range
    power = segment.power if coefficients is segment.coefficients else squared(coefficients)
    moving, vibrations = remove_vibrations(coefficients, power, rate, ~taken)
    vibration = sum((nearby_maximum(line.power) for line in vibrations), np.zeros(len(taken)))
    no_reference = taken if has_range else np.ones_like(taken)
    spectrum = slow_spectrum(moving, cells.still, rate)
    scene = compensate(cells, spectrum, vibration, no_reference, segment.fixed)
    return fit_noise(scene, vibration, segment.fixed, has_range), vibrations


def _run_tests(
    segment: Segment, noise: NoiseModel, vibrations: list[Vibration], searched: Array
) -> list[Evidence]:
    """The significant movement, and the peaks that the removal of clutter has not left behind."""
    scene = noise.scene
    moved = movement.find_movement(noise, searched) if noise.has_range else movement.find_arc(scene.spectrum)
    evidence = [item for item in moved if item.p_value <= segment.pfa]
    if evidence and _cannot_have_rate(scene.spectrum):
        return evidence
    searched = searched & ~scene.blind
    # Cells that are still the input's own bins may each hold only a part of the pulse, which sums of them gather.
    is_unfiltered = segment.front_end.sensor == "pulsed" and segment.cells.columns[-1] == len(searched) - 1
    peaks = find_peaks(noise, searched, searched & ~scene.ambiguous & is_unfiltered, segment.pfa)
    return evidence + [peak for peak in peaks if not _is_residue(peak, scene, vibrations, segment.frame_rate)]


def _cannot_have_rate(spectrum: Spectrum) -> bool:
    """Whether a short segment has no strong cell ruled by three cycles or more. That spares the test for peaks."""
    if spectrum.duration_s >= _SHORTEST_FOR_SLOW_PEAKS_S:
        return False
    slowest = spectrum.power[1:6].max(axis=0)
    countable = spectrum.power[6 : spectrum.index(HIGHEST_HZ) + 1].max(axis=0)
    # A line's skirt is down to a quarter two coefficients away.
    rival = np.maximum(slowest, 4 * spectrum.power[1:5].max(axis=0))
    return not (countable > np.maximum(rival, slowest.max() / 30)).any()


def _is_residue(peak: Evidence, scene: Compensated, vibrations: list[Vibration], frame_rate: float) -> bool:
    """Whether a peak is what motion compensation or the subtraction of a machine left behind."""
    spectrum, cell = scene.spectrum, peak.cell
    if scene.ambiguous[cell]:
        return False
    band = spectrum.band(*peak.band)
    power, width = spectrum.power[band, cell].sum(), band.stop - band.start
    removed = scene.removed[:, max(cell - 1, 0) : cell + 2].max(axis=1)
    # Where the reference sinks into its noise, cancelling stops, and the rest of the sway is left as a low, wide band.
    is_low_band = peak.test.endswith("band") and power < 12 * width * spectrum.floor[cell]
    if is_low_band and removed[max(band.start - width, 1) : band.stop].sum() > power / 2:
        return True
    # A line in the radar's own motion is never cancelled exactly.
    around = removed[max(band.start - 8, 1) : band.stop + 8]
    if power < 0.03 * removed[band].sum() and removed[band].max() > 20 * median(around):
        return True
    return any(2 * line.power[cell] > power and line.explains(*peak.band, frame_rate) for line in vibrations)


def _sifted(
    evidence: list[Evidence], noise: NoiseModel, hum_hz: float | None, pfa: float
) -> tuple[list[Evidence], str | None]:
    """The evidence that is significant and a person's, and the doubt that the strongest of the rest leaves."""
    scene, spectrum = noise.scene, noise.scene.spectrum
    kept: list[Evidence] = []
    doubts, hums = [], [hum_hz] if hum_hz else []
    for item in sorted(evidence, key=lambda item: item.p_value):
        reach_hz = max(1.2 / spectrum.duration_s, (item.high_hz - item.low_hz) / 2)
        if item.p_value > pfa:
            if item.leaves_doubt and (item.p_value < NEAR_MISS or noise.seems_white or not noise.has_range):
                doubts.append(reasons.UNSURE_MOVEMENT)
        elif item.test == "movement":
            if noise.has_range and movement.is_one_change(noise, item, pfa):
                doubts.append(reasons.ONE_CHANGE)
            else:
                kept.append(item)
        elif _may_be_machine(item, spectrum):
            if item.p_value < CLEAR:
                doubts.append(reasons.FAST_RHYTHM)
        elif any(abs(item.hz - hz) < reach_hz for hz in hums):
            if item.p_value < CLEAR:
                doubts.append(reasons.UNEVEN_HUM)
        elif not noise.has_range or scene.ambiguous[item.cell] or _is_in_kept_band(item, kept):
            kept.append(item)
        elif shared := sharing_of_peak(spectrum, spectrum.band(*item.band), _cells_of(item)):
            hums.append(item.hz)
            if shared == "clear" and item.leaves_doubt:
                doubts.append(reasons.UNEVEN_HUM)
        else:
            kept.append(item)
    return kept, doubts[0] if doubts else None


def _cells_of(peak: Evidence) -> slice:
    reach = 2 if peak.test.startswith("pooled") else 0
    return slice(max(peak.cell - reach, 0), peak.cell + reach + 1)


def _is_in_kept_band(peak: Evidence, kept: list[Evidence]) -> bool:
    """Whether a peak lies in a band that holds a person. Then it is theirs too, or someone else's, and no hum."""
    return any(known.low_hz <= peak.hz <= known.high_hz and known.test != "movement" for known in kept)


def _may_be_machine(peak: Evidence, spectrum: Spectrum) -> bool:
    """Whether a peak is faster than an adult's breathing and is not seen to wander as an infant's does."""
    band = spectrum.band(*peak.band)
    hz = float(spectrum.hz[band.start + spectrum.power[band, peak.cell].argmax()])
    rate = len(spectrum.power) / spectrum.duration_s
    return hz > HIGHEST_HZ and is_steady(spectrum.series(peak.cell), rate, hz)


def _is_multipath(cell: int, segment: Segment, strong: StrongBreathing) -> bool:
    """Whether much of a cell's movement followed a strong breather's."""
    if strong.rest is segment.coefficients:
        return False
    band = segment.breathing_band
    left = squared(strong.rest[band, cell]).sum()
    return bool(left < (1 - _MULTIPATH_SHARE) * segment.power[band, cell].sum())


def _unexplained_movement(noise: NoiseModel, searched: Array) -> str | None:
    """The doubt that movement leaves which no test could confirm."""
    if noise.has_range:
        return reasons.UNSURE_MOTION if movement.has_large_movement(noise, searched) else None
    return reasons.UNSURE_MOVEMENT if movement.exceeds_random_walk(noise) else None
