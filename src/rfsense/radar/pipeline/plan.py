"""Choose the training window and the dimension reduction from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.methods import Method
from rfsense.radar.pipeline.beams import Beams, Grid
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.segments import split
from rfsense.radar.pipeline.settings import Interferer, Processing
from rfsense.radar.pipeline.windows import MOST_SPACING, Window, decorrelation_lag, is_plain_noise
from rfsense.stats.covariance import ESTIMATORS

_FULL_DIMENSION = 32  # larger blocks are reduced
#: Real clutter's texture differs from Doppler to Doppler, so far bins must not vouch for a bin's level.
_FULL_PULSES = 16
_REDUCED_DIMENSION = 9
_MOST_DIMENSION = 256
_ENOUGH_RANGES = 40  # with fewer range cells than this, and more blocks, training runs along time
_PROBE_SAMPLES, _CFAR_PROBE_SAMPLES = 1 << 18, 1 << 12
_LEAST_GUARD = 2
#: The default tests so many cells against one covariance, which saves most of its time.
_SHARED_IN_RANGE, _SHARED_IN_TIME = 4, 2
_DEAD_GAIN = 0.1  # an antenna with less than this share of the usual amplitude is dead


@dataclass(frozen=True)
class Plan:
    """Everything that is fixed before the first test."""

    method: Method
    beams: Beams
    window: Window
    along_time: bool
    estimator: str | None
    recalibrate: bool
    warnings: tuple[str, ...]

    @property
    def basis(self) -> str:
        """Where the threshold comes from."""
        if self.recalibrate:
            return "calibrated"
        return "exact" if self.method.exact and self.estimator == self.method.estimator else "approximate"


def make_plan(cube: Cube, method: Method, interferers: Sequence[Interferer], overrides: Processing) -> Plan:
    """Plan the tests, given the `cube` that the training cells come from."""
    if method.estimator is None and (interferers or overrides.estimator):
        raise InputError(f"{method.name} adapts to nothing; leave out `interferers` and `estimator`")
    if method.estimator is not None and overrides.window:
        raise InputError(f"{method.name} has no Doppler window to choose; leave out `window`")
    few_ranges = cube.ranges < min(_ENOUGH_RANGES, cube.blocks)
    along_time = few_ranges if overrides.train_along is None else overrides.train_along == "time"
    probe = _probe(cube, along_time)
    excerpt = _excerpt(probe, _PROBE_SAMPLES if method.estimator else _CFAR_PROBE_SAMPLES)
    live = excerpt.any(axis=(0, 1))
    live = np.asarray(live if live.all() else probe.any(axis=(0, 1))) & _working_antennas(excerpt)
    excerpt = excerpt * live
    grid = Grid.of(live, cube.aperture, is_tapered=method.estimator is None and overrides.window != "none")
    lag = decorrelation_lag(excerpt, along_time)
    window = _first_window(lag, method, along_time, overrides)

    cells = probe.shape[1]
    beams = Beams(grid, _bins(grid, window.capacity(cells), method, overrides), interferers)
    evenly_pulsed = beams.bins is None and cube.antennas == 1 and bool(live.all())
    estimator = _estimator(method, overrides.estimator, evenly_pulsed)
    window = _fit_window(
        window, cells, _training_cells(method, estimator, beams.dimension, overrides), overrides
    )
    if method.is_default and overrides == Processing() and is_plain_noise(excerpt):
        window = window.lengthened(cells)
    if estimator is None:  # CFAR takes equal halves
        window = replace(window, training_cells=window.training_cells // 2 * 2, shared_cells=1)
    if not window.training_cells:
        raise InputError(_too_few(cube, along_time, cells, beams.dimension, overrides))
    has_no_exact_law = not method.exact or estimator != method.estimator
    recalibrate = has_no_exact_law if overrides.recalibrate is None else overrides.recalibrate
    warnings = [*_dead_channels(live), *_correlation_warning(lag, window, along_time)]
    return Plan(method, beams, window, along_time, estimator, recalibrate, tuple(warnings))


def _first_window(lag: int, method: Method, along_time: bool, overrides: Processing) -> Window:
    """A window without training cells, for data whose cells are uncorrelated from this `lag` on."""
    guard = max(_LEAST_GUARD, lag) if overrides.guard_cells is None else overrides.guard_cells
    shared = _SHARED_IN_TIME if along_time else _SHARED_IN_RANGE
    shared = overrides.shared_cells or (shared if method.is_default else 1)
    return Window(0, guard, overrides.spacing or lag, shared)


def _probe(cube: Cube, along_time: bool) -> Array:
    """The first segment that is not mostly blank or, failing that, the fullest."""
    fullest = np.empty((0, 0))
    for segment in split(cube, along_time):
        samples, kept = segment.read(cube)
        if 2 * len(kept) > segment.length:
            return samples
        fullest = samples if len(kept) > fullest.shape[1] else fullest
    if not fullest.size:
        raise InputError("every sample is zero; check the file, and `var` if it holds several arrays")
    return fullest


def _excerpt(samples: Array, size: int) -> Array:
    cells = max(4 * MOST_SPACING, size // samples[0, 0].size)
    return samples[:: max(1, samples.shape[0] * samples.shape[1] // cells), :cells]


def _working_antennas(samples: Array) -> Array:
    """False for an antenna that is stuck, or far weaker than the rest.

    Whitening would give the quiet antenna nearly all the weight, though it hears no target.
    """
    if samples.shape[1] == 1 or samples.shape[3] == 1:
        return np.ones(samples.shape[3], bool)
    change = np.median(np.abs(np.diff(samples, axis=1)).max(axis=2), axis=(0, 1))
    return np.asarray(change >= _DEAD_GAIN * np.median(change))


def _bins(grid: Grid, capacity: int, method: Method, overrides: Processing) -> tuple[int, int] | None:
    """Doppler bins and beams of each test, or None for full dimension."""
    live = grid.live
    pulses, antennas = int(live.any(axis=1).sum()), int(live.any(axis=0).sum())
    if live.sum() < 2:
        raise InputError("all channels but one are dead; a test needs at least two pulses or antennas")
    if method.estimator is None:
        return 1, 1
    if overrides.doppler_bins is None and overrides.beams is None:
        wanted = (2 if antennas == 1 else 3) * live.sum()
        is_small = live.sum() <= _FULL_DIMENSION and not (method.is_default and pulses > _FULL_PULSES)
        if live.sum() <= _REDUCED_DIMENSION or (is_small and capacity >= wanted):
            return None
    beams = min(antennas, grid.aperture.extent[0], overrides.beams or max(3, _REDUCED_DIMENSION // pulses))
    doppler_bins = min(pulses, overrides.doppler_bins or max(3, -(-_REDUCED_DIMENSION // beams)))
    if not 2 <= doppler_bins * beams <= _MOST_DIMENSION:
        raise InputError(
            f"{doppler_bins} Doppler bins × {beams} beams must make 2 to {_MOST_DIMENSION} dimensions; "
            "change `doppler_bins` or `beams`"
        )
    return None if (doppler_bins, beams) == (pulses, antennas) else (doppler_bins, beams)


def _estimator(method: Method, override: str | None, evenly_pulsed: bool) -> str | None:
    """Clutter is persymmetric over evenly spaced pulses. Over antennas it is only if they are calibrated."""
    if override is not None:
        return check_choice(override, ESTIMATORS, "`estimator`")
    return "persymmetric-tyler" if method.is_default and evenly_pulsed else method.estimator


def _training_cells(method: Method, estimator: str | None, dimension: int, overrides: Processing) -> range:
    """The acceptable numbers of training cells, best last."""
    fewest = 2 if estimator is None else ESTIMATORS[estimator].fewest_vectors(dimension)
    if overrides.training_cells is not None:
        if overrides.training_cells < fewest:
            raise InputError(
                f"{overrides.training_cells} training cells are too few for {dimension} dimensions; "
                f"give `training_cells` {fewest} or more, or reduce with `doppler_bins` and `beams`"
            )
        return range(overrides.training_cells, overrides.training_cells + 1)
    best = max(32, 4 * dimension)
    if method.is_default:
        best = max(48, (4 if ESTIMATORS[estimator or ""].persymmetric else 6) * dimension)
    return range(max(8, 2 * dimension), best + 1)


def _fit_window(window: Window, cells: int, acceptable: range, overrides: Processing) -> Window:
    """The best window that fits `cells`, giving up sharing and then spacing. It is empty if none does."""
    if window.capacity(cells) < acceptable[-1] and overrides.shared_cells is None:
        window = replace(window, shared_cells=min(window.shared_cells, 1 + cells // 64))
    while window.capacity(cells) < acceptable[0] and overrides.spacing is None and window.spacing > 1:
        window = replace(window, spacing=window.spacing - 1)
    count = min(window.capacity(cells), acceptable[-1])
    return replace(window, training_cells=count if count >= acceptable[0] else 0)


def _too_few(cube: Cube, along_time: bool, cells: int, dimension: int, overrides: Processing) -> str:
    wanted = overrides.training_cells or max(8, 2 * dimension)
    return (
        f"too few training vectors: {dimension} dimensions need {wanted} besides the guard cells, but there "
        f"are only {cells} {'blocks' if along_time else 'range cells'} of {cube.pulses} pulses × "
        f"{cube.antennas} antennas; check `axes`, lower `cpi`, `doppler_bins` or `training_cells`, "
        "or give a longer `training` file"
    )


def _dead_channels(live: Array) -> list[str]:
    if live.all():
        return []
    antennas, pulses = np.flatnonzero(~live.any(axis=0)), np.flatnonzero(~live.any(axis=1))
    named = [
        f"{what} {dead.tolist()}" for what, dead in (("antennas", antennas), ("pulses", pulses)) if len(dead)
    ]
    which = " and ".join(named) or (~live).sum()
    return [f"dead channels (zero, stuck, or 20 dB below the other antennas) were left out: {which}"]


def _correlation_warning(lag: int, window: Window, along_time: bool) -> list[str]:
    if lag < MOST_SPACING and window.spacing >= lag:
        return []
    return [
        f"training cells {window.spacing} apart are still correlated in {'time' if along_time else 'range'}, "
        "so the false-alarm rate may be higher than asked; check the order of `axes`, or raise `spacing`"
    ]
