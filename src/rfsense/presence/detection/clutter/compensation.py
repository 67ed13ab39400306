"""Motion compensation: taking out the radar's own hand shake, gain wander and clock drift.

All three change every solid echo together. The steadiest solid echo, as a rule the wall, is the reference: the
few histories that describe its cells are regressed out of every cell, and its phase is turned back.
"""

from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection import reasons
from rfsense.presence.detection.clutter.references import Echo, solid_echoes
from rfsense.presence.detection.features.profile import LEAKAGE_ZONE, climb, lobe_around, nearby_maximum
from rfsense.presence.detection.features.spectrum import (
    HIGHEST_HZ,
    LOWEST_HZ,
    Spectrum,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.vitals.spectral_rate import displacement, regularity
from rfsense.presence.sensors.cells import Cells

#: The share of an echo's power by which it may change on its own.
DRIFT_SHARE = 0.003
#: A reference that changes by less than this share of its power is too still to be a person, or to smear one.
_STILL_SHARE = 0.02
#: How far another echo's response to the radar's motion is expected to differ, as a share in power.
_MISMATCH = 0.03
#: Sway seldom puts this share of its power in one frequency and its harmonics, and breathing as a rule does.
#: Over the second share it is hardly sway, however many echoes follow it.
_BREATHING_REGULARITY, _NO_SWAY_REGULARITY = 0.88, 0.95
#: It takes this long to see how a radar sways, or that it does not.
_SHORTEST_FOR_SWAY_S = 15
#: A reference is described by its gain, its phase and this many changes of shape.
_SHAPES = 3
#: Changes of shape have no still part that would predict them, so the regression allows them this many times more.
_SHAPE_SCALE = 5
_RIDGE_PASSES = 4


@dataclass(frozen=True)
class Compensated:
    """A spectrum without the radar's own motion.

    Attributes:
        spectrum: What is left.
        echoes: The solid echoes that could serve as references.
        removed: The power taken from each coefficient, as (coefficients, cells).
        blind: Flags the cells of the references, where a person would have been cancelled too.
        ambiguous: Flags the cells that were left as they were, since their motion may be a person's.
        doubt: Why finding nobody would prove nothing, if so.
    """

    spectrum: Spectrum
    echoes: list[Echo]
    removed: Array
    blind: Array
    ambiguous: Array
    doubt: str | None = None


def compensate(
    cells: Cells, spectrum: Spectrum, vibration: Array, excluded: Array, fixed: bool
) -> Compensated:
    """Cancel the radar's own motion, where a solid echo outside the `excluded` cells shows any.

    `vibration` is the power of machines in each cell.
    """
    echoes = [echo for echo in solid_echoes(cells, spectrum) if not excluded[echo.peak]]
    if fixed and echoes:
        echoes = _drifting_only(echoes)
    if echoes and vibration.any():
        echoes = _without_machines(echoes, vibration)
    none = np.zeros(len(excluded), bool)
    raw = Compensated(spectrum, echoes, np.zeros_like(spectrum.power), none, none)
    if not echoes:
        return raw
    reference = _steadiest(echoes)
    near = [echo for echo in echoes if echo.peak <= LEAKAGE_ZONE * len(excluded)]
    behind = echoes[len(near) :]
    if not (near and behind):
        return _cancel(raw, raw, [reference], echoes)
    leakage, wall = _steadiest(near), _steadiest(behind)
    if 2 * leakage.fluctuation > wall.fluctuation:
        return _cancel(raw, raw, [wall if reference in near else leakage, reference], echoes)
    # The leakage is far steadier than the rest. What still moves without it is either the wall of a hand-held radar,
    # or a person behind a very near wall.
    rest = _regress(raw, [leakage])
    slow_power = rest.spectrum.slow_power
    wall = _steadiest([replace(echo, fluctuation=slow_power[echo.peak] / echo.power) for echo in behind])
    if not _histories(rest.spectrum, wall):
        return _turn_back(rest, spectrum, leakage)
    return _cancel(raw, rest, [leakage, wall], behind)


def _drifting_only(echoes: list[Echo]) -> list[Echo]:
    """A fixed radar only drifts, so an echo that moves far more than the steadiest is no reference."""
    least = min(echo.fluctuation for echo in echoes) if len(echoes) > 1 else 0
    return [echo for echo in echoes if echo.fluctuation < 10 * least + DRIFT_SHARE and not echo.migrates]


def _without_machines(echoes: list[Echo], vibration: Array) -> list[Echo]:
    """A machine is no reference. It shakes its own echo only, and a hand's tremor all but the leakage."""
    shares = [vibration[echo.peak] / echo.power for echo in echoes]
    leakages = sum(echo.peak <= LEAKAGE_ZONE * len(vibration) for echo in echoes[:-1])
    tremor = median_low(shares[leakages:])
    return [echo for echo, share in zip(echoes, shares, strict=True) if share < 30 * tremor + _STILL_SHARE]


def _cancel(raw: Compensated, seen: Compensated, references: list[Echo], others: list[Echo]) -> Compensated:
    """Cancel the motion of the `references`, but keep the cells of the last if it could be breathing.

    That is judged on `seen`, which is `raw` or has had the leakage's changes removed, and against the `others`.
    """
    cancelled = _regress(raw, references)
    if cancelled is raw:
        return raw
    spectrum, reference = seen.spectrum, references[-1]
    movement = spectrum.slow_power
    cell = reference.cells.start + int(movement[reference.cells].argmax())
    followers = _count_followers(spectrum, reference, cell, others)
    # One follower may be the person's own multipath, if the radar itself is seen to stand still.
    is_long = spectrum.duration_s > _SHORTEST_FOR_SWAY_S
    stands_still = seen is not raw and is_long
    is_alone = followers <= (1 if stands_still else 0)
    evenness = regularity(displacement(spectrum, cell), spectrum.duration_s)
    if is_alone and evenness > _BREATHING_REGULARITY:
        # The reference may hold only the edge of a person, whose other cells must not be cancelled either.
        lobe = lobe_around(movement, climb(movement, cell))
        cancelled = _restored(cancelled, spectrum, [reference.cells, lobe])
    else:
        cancelled = _turn_back(cancelled, raw.spectrum, reference)
    may_be_person = is_alone or (is_long and evenness > _NO_SWAY_REGULARITY)
    if may_be_person and not cancelled.doubt and movement[reference.peak] >= _STILL_SHARE * reference.power:
        return replace(cancelled, doubt=reasons.MAY_BE_RADAR)
    return cancelled


def _restored(scene: Compensated, original: Spectrum, lobes: list[slice]) -> Compensated:
    """The scene with the cells of some lobes as they were, and marked as ambiguous."""
    coefficients, ambiguous = scene.spectrum.coefficients.copy(), scene.ambiguous.copy()
    for lobe in lobes:
        ambiguous[lobe] = True
    coefficients[:, ambiguous] = original.coefficients[:, ambiguous]
    spectrum = original.with_coefficients(coefficients)
    return replace(scene, spectrum=spectrum, blind=scene.blind & ~ambiguous, ambiguous=ambiguous)


def _steadiest(echoes: list[Echo]) -> Echo:
    """Among the echoes that move least, the nearest strong one: the wall is in front of the person."""
    least = min(echo.fluctuation for echo in echoes)
    steady = [echo for echo in echoes if echo.fluctuation <= 2 * least]
    strongest = max(echo.power for echo in steady)
    return next(echo for echo in steady if echo.power >= strongest / 8)


def _histories(spectrum: Spectrum, echo: Echo) -> list[Array]:
    """The coefficients of an echo's gain, phase and changes of shape, where they exceed the noise."""
    lobe = spectrum.coefficients[:, echo.cells].astype(complex if spectrum.is_complex else float)
    slow = spectrum.index(2 * HIGHEST_HZ)
    pulse = _principal_axes(lobe[:slow])[:, 0]
    gain = lobe @ pulse
    rest = lobe - np.outer(gain, pulse.conj())
    # With the pulse taken out, the last axis is empty.
    shapes = rest @ _principal_axes(rest[1:slow])[:, :-1][:, :_SHAPES]
    gains = [gain]
    if spectrum.is_complex:
        gain = gain * np.exp(-1j * np.angle(gain[0]))
        gains = [gain.real, gain.imag]
    size, floor = np.sqrt(squared(gain).sum()), spectrum.floor[echo.cells].mean()
    scaled = [(history, 1) for history in gains] + [(history, _SHAPE_SCALE) for history in shapes.T]
    histories = []
    for history, scale in scaled:
        history[0] = 0
        if (kept := _over_noise(squared(history) / floor)) is not None:
            histories.append(history * kept * (scale / size))
    return histories


def _principal_axes(rows: Array) -> Array:
    """The principal axes of some rows as columns, the strongest first."""
    return np.asarray(np.linalg.eigh(rows.conj().T @ rows)[1][:, ::-1])


def _over_noise(ratio: Array) -> Array | None:
    """Which coefficients hold motion, from their power's `ratio` to the noise; None if none does.

    Noise that is kept in patches would be copied into other cells as lines. So there are two thresholds, and a run
    over the lower is kept only if it reaches the higher somewhere.
    """
    local_mean = np.convolve(np.minimum(ratio, 12), np.full(9, 1 / 9), "same")
    is_sure = (ratio > 24) | (local_mean > 5)
    if not is_sure.any():
        return None
    is_likely = (ratio > 10) | (local_mean > 1.5)
    run_numbers = np.cumsum(~is_likely)
    return np.asarray(is_likely & (np.bincount(run_numbers, is_sure) > 0)[run_numbers])


def _count_followers(spectrum: Spectrum, reference: Echo, cell: int, echoes: list[Echo]) -> int:
    """How many other echoes show the motion in the reference's `cell`, as strongly as a moving radar gives it."""
    slow = spectrum.coefficients[1 : spectrum.index(HIGHEST_HZ)].astype(complex)
    coherent = squared(slow[:, cell].conj() @ slow) / squared(slow[:, cell]).sum()
    followers = 0
    for echo in echoes:
        expected = coherent[cell] * echo.power / reference.power
        if echo.peak != reference.peak and expected > 10 * spectrum.floor[echo.peak]:
            # An echo without a phase moves on its flanks and hardly at its peak, so whole lobes are compared.
            inside = slice(min(echo.cells.start + 1, echo.peak), max(echo.cells.stop - 1, echo.peak + 1))
            followers += bool(expected / 10 < coherent[inside].max() < 3 * expected)
    return followers


def _regress(scene: Compensated, references: list[Echo]) -> Compensated:
    """Make every cell follow the last reference, then let all references explain what they can of the rest.

    The second step is a ridge regression that counts a cell's own slow movement as noise. A wall's cells are
    thus cleaned to the floor, while breathing is not mistaken for sway that happens to resemble it.
    """
    spectrum, blind = scene.spectrum, scene.blind.copy()
    each = [_histories(spectrum, echo) for echo in references]
    if not any(each):
        return scene
    for echo, histories in zip(references, each, strict=True):
        blind[echo.cells] |= bool(histories)
    coefficients, slow = spectrum.coefficients, slice(1, spectrum.index(HIGHEST_HZ))
    gain = coefficients[:, references[-1].peak].copy()
    shares = gain.conj() @ coefficients / squared(gain).sum() * bool(each[-1])
    gain[0] = 0
    # Leakage does not follow the wall, and must not be made to.
    overlap = (gain[slow].conj() @ coefficients[slow] * shares.conj()).real
    shares[4 * overlap < squared(gain[slow]).sum() * squared(shares)] = 0

    design = np.column_stack([history for histories in each for history in histories])
    basis, strengths, _ = np.linalg.svd(design, full_matrices=False)
    basis = basis.astype(gain.dtype)
    least_squares = basis.conj().T @ coefficients - np.outer(basis.conj().T @ gain, shares)
    residual = coefficients[slow] - gain[slow, None] * shares
    prior = _MISMATCH * np.outer(strengths**2, nearby_maximum(spectrum.profile))
    weights = np.zeros_like(least_squares)
    for _ in range(_RIDGE_PASSES):
        noise = squared(residual - basis[slow] @ weights).sum(axis=0) / len(residual) + 1e-3 * spectrum.floor
        weights = (least_squares * prior / (prior + noise)).astype(residual.dtype)
    explained = np.column_stack([gain, basis]) @ np.vstack([shares, weights])
    left = spectrum.with_coefficients(coefficients - explained)
    return replace(scene, spectrum=left, removed=squared(explained), blind=blind)


def _most_migrate(echoes: list[Echo]) -> bool:
    """Whether most strong echoes move from cell to cell. Drift can make one of many seem to."""
    least = max((echo.power for echo in echoes[1:]), default=0) / 3
    strong = [echo.migrates for echo in echoes if echo.power > least]
    return 2 * sum(strong) >= len(strong)


def _turn_back(scene: Compensated, original: Spectrum, reference: Echo) -> Compensated:
    """Undo the reference's phase in what is left, since shake also smears a person's own echo."""
    if _most_migrate(scene.echoes):
        scene = replace(scene, doubt=reasons.RADAR_MOVED)
    if not original.is_complex or original.power[0, reference.peak] > (1 - _STILL_SHARE) * reference.power:
        return scene
    # Drift stays as it is: turned, it would take on the rhythm of the shake.
    drift = slice(original.index(0.7 * LOWEST_HZ))
    left = scene.spectrum.coefficients.copy()
    left[drift] = 0
    turn = np.exp(-1j * np.angle(original.series(reference.peak))).astype(left.dtype)
    left = to_coefficients(to_series(left) * turn[:, None])
    left[drift] = scene.spectrum.coefficients[drift]
    return replace(scene, spectrum=original.with_coefficients(left))
