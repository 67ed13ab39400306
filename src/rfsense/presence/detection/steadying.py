"""Taking out what the radar itself does: hand shake, gain wander and clock drift.

All three change every solid echo together. The calmest solid echo, as a rule the wall, is the reference: the
few histories that describe its cells are regressed out of every cell, and its phase is turned back.
"""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.breathing import displacement, regularity
from rfsense.presence.detection.echoes import (
    LEAKAGE_ZONE,
    Echo,
    climb,
    lobe_around,
    nearby_maximum,
    slow_power,
    solid_echoes,
)
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum, to_coefficients, to_series
from rfsense.presence.sensors.cells import Cells
from rfsense.signals.series import squared

#: The share of an echo's power by which it may change on its own.
DRIFT_SHARE = 0.003
#: How far another echo's response to the radar's motion is expected to differ, as a share in power.
_MISMATCH = 0.03
#: Sway seldom puts this share of its power in one frequency and its harmonics, and breathing as a rule does.
_BREATHING_REGULARITY = 0.88

TOO_MUCH_MOTION = "the radar moved too much; rest it on something solid and record again"
UNCLEAR_MOTION = (
    "the scene's only clear motion may be the radar's own; rest the radar on something solid "
    "and record for 30 s or more, or give `fixed=True` if it stood still"
)


@dataclass(frozen=True)
class Steadied:
    """A spectrum without the radar's own motion.

    `removed` is the power taken from each coefficient. `blind` marks the reference's cells, and `suspect`
    those whose motion may be the radar's or a person's. `doubt` is why finding nothing would prove nothing.
    """

    spectrum: Spectrum
    echoes: list[Echo]
    removed: Array
    blind: Array
    suspect: Array
    doubt: str | None = None


def steady(cells: Cells, spectrum: Spectrum, vibration: Array, taken: Array, fixed: bool) -> Steadied:
    """Compensate for the radar's own motion, where a solid echo shows any.

    `vibration` is the power of machines in each cell; their echoes are the last choice of reference. Those in
    `taken` cells are people. A `fixed` radar only drifts, so an echo that moves far more than that is no reference.
    """
    echoes = [echo for echo in solid_echoes(cells, spectrum) if not taken[echo.peak]]
    if fixed and echoes:
        calmest = min(echo.unrest for echo in echoes) if len(echoes) > 1 else 0
        echoes = [echo for echo in echoes if echo.unrest < 10 * calmest + DRIFT_SHARE and not echo.wandering]
    if vibration.any() and echoes:
        shares = [vibration[echo.peak] / echo.power for echo in echoes]
        # Tremor shows in every echo but the leakage, and a machine in its own only.
        beyond = sorted(shares[sum(echo.peak <= LEAKAGE_ZONE * len(vibration) for echo in echoes[:-1]) :])
        typical = beyond[(len(beyond) - 1) // 2]
        echoes = [echo for echo, share in zip(echoes, shares, strict=True) if share < 30 * typical + 0.02]
    none = np.zeros(len(spectrum.floor), dtype=bool)
    scene = Steadied(spectrum, echoes, np.zeros_like(spectrum.power), none, none)
    if not echoes:
        return scene
    reference = _calmest(echoes)
    near = [echo for echo in echoes if echo.peak <= LEAKAGE_ZONE * len(none)]
    behind = echoes[len(near) :]
    if not (near and behind):
        return _compensate(scene, scene, reference, echoes)
    leakage = _calmest(near)
    if 2 * leakage.unrest > _calmest(behind).unrest:
        other = _calmest(behind) if reference in near else leakage
        return _compensate(scene, scene, reference, echoes, other)
    first = _regress(scene, [leakage])
    # What still moves is either the wall of a hand-held radar, or a person behind a very near wall.
    wall = _calmest(
        [replace(echo, unrest=slow_power(first.spectrum, echo.peak) / echo.power) for echo in behind]
    )
    if not _histories(first.spectrum, wall):
        return _turn_back(first, spectrum, leakage)
    return _compensate(scene, first, wall, behind, leakage)


def _compensate(
    scene: Steadied, seen: Steadied, reference: Echo, witnesses: list[Echo], other: Echo | None = None
) -> Steadied:
    """Cancel the reference's motion, unless it could be breathing. `seen` has had the leakage removed."""
    cancelled = _regress(scene, [other, reference] if other else [reference])
    if cancelled is scene:
        return scene
    spectrum = seen.spectrum
    movement = spectrum.power[1 : spectrum.index(HIGHEST_HZ)].sum(axis=0)
    liveliest = reference.cells.start + int(movement[reference.cells].argmax())
    followers = _followers(spectrum, reference, liveliest, witnesses)
    rhythm = regularity(displacement(spectrum, liveliest), spectrum.duration_s)
    # One follower may be the person's own multipath, if the radar itself is seen to stand still.
    alone = followers == 0 or (followers == 1 and seen is not scene and spectrum.duration_s > 15)
    if alone and rhythm > _BREATHING_REGULARITY:
        coefficients, suspect = cancelled.spectrum.coefficients.copy(), scene.suspect.copy()
        # The reference may hold only the edge of a person, whose other cells must not be cancelled either.
        suspect[reference.cells] = suspect[lobe_around(movement, climb(movement, liveliest))] = True
        coefficients[:, suspect] = spectrum.coefficients[:, suspect]
        cancelled = replace(
            cancelled,
            spectrum=spectrum.holding(coefficients),
            blind=cancelled.blind & ~suspect,
            suspect=suspect,
        )
    else:
        cancelled = _turn_back(cancelled, scene.spectrum, reference)
    if cancelled.doubt or slow_power(spectrum, reference.peak) < 0.02 * reference.power:
        return cancelled
    if alone:
        return replace(cancelled, doubt=UNCLEAR_MOTION)
    return (
        replace(cancelled, doubt=UNCLEAR_MOTION) if rhythm > 0.95 and spectrum.duration_s > 15 else cancelled
    )


def _calmest(echoes: list[Echo]) -> Echo:
    """Among the echoes that move least, the nearest strong one: the wall is in front of the person."""
    least = min(echo.unrest for echo in echoes)
    calm = [echo for echo in echoes if echo.unrest <= 2 * least]
    strongest = max(echo.power for echo in calm)
    return next(echo for echo in calm if echo.power >= strongest / 8)


def _histories(spectrum: Spectrum, echo: Echo) -> list[Array]:
    """The coefficients of an echo's gain, phase and change of shape, kept where they exceed the noise."""
    lobe = spectrum.coefficients[:, echo.cells].astype(complex if spectrum.is_complex else float)
    slow = lobe[: spectrum.index(2 * HIGHEST_HZ)]
    main = np.linalg.eigh(slow.conj().T @ slow)[1][:, -1]
    rest = lobe - np.outer(lobe @ main, main.conj())
    shapes = np.linalg.eigh(rest[1 : len(slow)].conj().T @ rest[1 : len(slow)])[1][:, :0:-1][:, :3]
    gain = lobe @ main
    if spectrum.is_complex:
        gain = gain * np.exp(-1j * np.angle(gain[0]))
    histories = [*((gain.real, gain.imag) if spectrum.is_complex else (gain,)), *(rest @ shapes).T]
    # Changes of shape carry no still part that would predict them, so they get more room than the gain.
    scales = np.where(np.arange(len(histories)) <= spectrum.is_complex, 1, 5) / np.sqrt(squared(gain).sum())
    kept = []
    floor, mean_of_nine = spectrum.floor[echo.cells].mean(), np.full(9, 1 / 9)
    for history, scale in zip(histories, scales, strict=True):
        history[0] = 0
        power = squared(history) / floor
        local = np.convolve(np.minimum(power, 12), mean_of_nine, "same")
        if (sure := (power > 24) | (local > 5)).any():
            # Noise that is kept in patches would be copied into other cells as lines, so only runs that
            # hold certain motion are kept.
            likely = (power > 10) | (local > 1.5)
            run = np.cumsum(~likely)
            kept.append(history * (likely & (np.bincount(run, sure) > 0)[run]) * scale)
    return kept


def _followers(spectrum: Spectrum, reference: Echo, liveliest: int, echoes: list[Echo]) -> int:
    """How many other echoes show the reference's motion, at about the strength that a moving radar gives."""
    slow = spectrum.coefficients[1 : spectrum.index(HIGHEST_HZ)].astype(complex)
    # An echo without a phase moves on its flanks and hardly at its peak, so whole lobes are compared.
    followed_in = squared(slow[:, liveliest].conj() @ slow) / squared(slow[:, liveliest]).sum()
    energy = followed_in[liveliest]
    followers = 0
    for echo in echoes:
        expected = energy * echo.power / reference.power
        if echo.peak != reference.peak and expected > 10 * spectrum.floor[echo.peak]:
            inside = slice(min(echo.cells.start + 1, echo.peak), max(echo.cells.stop - 1, echo.peak + 1))
            followed = followed_in[inside].max()
            followers += bool(expected / 10 < followed < 3 * expected)
    return followers


def _regress(scene: Steadied, references: list[Echo]) -> Steadied:
    """Make every cell follow the last reference, then let all references explain what they can of the rest.

    The second step is a ridge regression that counts a cell's own slow movement as noise. A wall's cells are
    thus cleaned to the floor, while breathing is not mistaken for sway that happens to resemble it.
    """
    spectrum, blind = scene.spectrum, scene.blind.copy()
    histories: list[Array] = []
    for echo in references:
        own = _histories(spectrum, echo)
        histories += own
        blind[echo.cells] |= bool(own)
    if not histories:
        return scene
    slow = slice(1, spectrum.index(HIGHEST_HZ))
    coefficients, gain = spectrum.coefficients, spectrum.coefficients[:, references[-1].peak].copy()
    shares = gain.conj() @ coefficients / squared(gain).sum() * bool(own)
    gain[0] = 0
    # Leakage does not follow the wall, and must not be made to.
    overlap, energy = (gain[slow].conj() @ coefficients[slow] * shares.conj()).real, squared(gain[slow]).sum()
    shares[4 * overlap < energy * squared(shares)] = 0
    basis, strengths, _ = np.linalg.svd(np.column_stack(histories), full_matrices=False)
    basis = basis.astype(gain.dtype)
    weights = basis.conj().T @ coefficients - np.outer(basis.conj().T @ gain, shares)
    left = coefficients[slow] - gain[slow, None] * shares
    prior = _MISMATCH * np.outer(strengths**2, nearby_maximum(spectrum.profile))
    kept = np.zeros_like(weights)
    for _ in range(4):
        noise = squared(left - basis[slow] @ kept).sum(axis=0) / len(left) + 1e-3 * spectrum.floor
        kept = (weights * prior / (prior + noise)).astype(left.dtype)
    explained = np.column_stack([gain, basis]) @ np.vstack([shares, kept])
    return replace(
        scene,
        spectrum=spectrum.holding(coefficients - explained),
        removed=squared(explained),
        blind=blind,
    )


def _slide(echoes: list[Echo]) -> bool:
    """Whether most strong echoes wander from cell to cell. Drift can make one of many seem to."""
    least = max((echo.power for echo in echoes[1:]), default=0) / 3
    strong = [echo.wandering for echo in echoes if echo.power > least]
    return 2 * sum(strong) >= len(strong)


def _turn_back(scene: Steadied, original: Spectrum, reference: Echo) -> Steadied:
    """Undo the reference's phase in what is left, since shake also smears a person's own echo."""
    if _slide(scene.echoes):
        scene = replace(scene, doubt=TOO_MUCH_MOTION)
    if not original.is_complex or original.power[0, reference.peak] > 0.98 * reference.power:
        return scene
    left = scene.spectrum.coefficients.copy()
    # Drift stays as it is: turned, it would take on the rhythm of the shake.
    slowest = original.index(0.7 * LOWEST_HZ)
    drift, left[:slowest] = left[:slowest].copy(), 0
    turn = np.exp(-1j * np.angle(original.series(reference.peak))).astype(left.dtype)
    left = to_coefficients(to_series(left) * turn[:, None])
    left[:slowest] = drift
    return replace(scene, spectrum=original.holding(left))
