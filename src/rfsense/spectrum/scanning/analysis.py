"""One window from stored numbers to pieces. Only its noise and its DC offset depend on the window before."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rfsense.core.series import runs
from rfsense.core.types import Array
from rfsense.noise.spectrogram import BINS, BRIEF_BINS, FRAMES, ROW_SAMPLES, NoiseModel, learn_noise
from rfsense.recordings.coding import Coding
from rfsense.spectrum.scanning.clicks import note_level_pulses
from rfsense.spectrum.scanning.close_ups import take_close_ups
from rfsense.spectrum.scanning.conditioning import BLOCK, Conditioned, condition
from rfsense.spectrum.scanning.cusum import OFF
from rfsense.spectrum.scanning.dc_offset import Offset
from rfsense.spectrum.scanning.dependence import note_dependence
from rfsense.spectrum.scanning.overview import COLUMNS
from rfsense.spectrum.scanning.pieces import Piece, flat_piece
from rfsense.spectrum.scanning.search import search
from rfsense.spectrum.scanning.settings import SCREENED, Settings
from rfsense.spectrum.scanning.sidebands import join_sidebands
from rfsense.spectrum.scanning.spectrograms import Spectrogram, Spectrograms, Workspace
from rfsense.spectrum.scanning.voice import note_syllables
from rfsense.spectrum.scanning.windows import Excerpt

#: The samples at the start of a window in which the noise is also sought between packets.
_BRIEF_SAMPLES = 1 << 16
#: Without noise, whatever is this far under the strongest signal is taken for its rounding.
_NOISELESS_RANGE = 1e-5
#: The floor is never further under the strongest signal than single precision resolves.
_PRECISION = 1e-13
_STEADY_KURTOSIS = 1.6
#: A correlation at this lag or more, so many times the usual one, is neither the receiver's filter nor chance.
_LEAST_LAG, _PROMINENCE = 32, 6.0
#: The receiver clips if this share of the numbers is at its limits.
_CLIPPED = 0.01


@dataclass(frozen=True)
class Findings:
    """What the core of a window holds. Times count from the start of the tuning; powers are in stored units.

    Attributes:
        picture: Its spectrogram, in units of `picture_unit` and steps of `picture_hop` samples.
        gain: The gain of its rows, with those of the context.
    """

    start: int
    stop: int
    is_last: bool
    pieces: list[Piece]
    clicks: list[Piece]
    dc_power: float
    noise: NoiseModel
    gain_start: int
    has_dropouts: bool
    picture: Array
    picture_unit: float
    picture_hop: int


class Learnt(NamedTuple):
    """What a window tells the next about the receiver."""

    noise: NoiseModel | None = None
    dc_offsets: Sequence[Offset] = ()


def analyse(
    excerpt: Excerpt,
    settings: Settings,
    coding: Coding | None,
    workspace: Workspace,
    before: Future[Learnt],
    after: Future[Learnt],
) -> Findings:
    """Analyse a window. `before` gives what the window before learnt, and `after` is given what this one does."""
    try:
        channels, length, components = excerpt.numbers.shape
        samples = workspace.array("samples", channels, length, 2)
        clean = condition(
            excerpt.numbers, coding.zero if coding else 0.0, samples, lambda: before.result().dc_offsets
        )
        window = Spectrograms(samples, length, workspace)
        is_clipped = clean.at_rail > _CLIPPED
        rows = _rows(window, clean.dead, is_clipped)
        rounding = components / 12 / 4 / clean.unit if coding else 0.0
        prior = before.result().noise
        learnt = _noise(rows, rounding, settings.is_real, prior and prior.scaled(1 / clean.unit))
        noise = learnt.scaled(clean.unit)
        after.set_result(Learnt(noise if noise.is_noise else prior, clean.dc_offsets))
    except BaseException as error:
        after.set_exception(error)
        raise
    window.expect(learnt, is_clipped, settings)
    has_dropouts = noise.is_noise and bool(clean.dead.any())
    if has_dropouts:
        _mask_dropouts(clean.dead, window)
    _mask_dc_wander(clean, window)
    found = search(window) if not clean.dead.all() else []
    pieces = [piece for piece in found if piece.stop > excerpt.core.start and piece.start < excerpt.core.stop]
    note_level_pulses(pieces, clean.samples, window.noise)
    note_syllables(pieces, window)
    pieces = join_sidebands(pieces, window)
    note_dependence(pieces, window)
    take_close_ups(pieces, window)
    pieces += _plateaus(learnt, length, settings.is_real)
    if not (found or pieces) and (doubt := _filling_signal(clean.samples[0], is_first=prior is None)):
        noise = replace(noise, doubt=f"the noise could not be seen: the band is full of {doubt}")
    clicks = [
        flat_piece(start, stop, 0 if settings.is_real else -0.5, 0.5, power, background)
        for start, stop, power, background in clean.clicks.tolist()
        if int(start) in excerpt.core
    ]
    for piece in pieces:
        at_rail = clean.at_rail[int(piece.start // BLOCK) : int(piece.stop // BLOCK) + 1]
        piece.is_clipped = bool(at_rail.sum() * BLOCK > max(_CLIPPED * piece.on, 2)) and not all(
            piece.is_open
        )
        _confine(piece, excerpt.core)
    for piece in pieces + clicks:
        piece.move(excerpt.first)
        piece.energy, piece.noise = piece.energy * clean.unit, piece.noise * clean.unit
    picture, hop = _picture(window[BINS], excerpt)
    return Findings(
        excerpt.first + excerpt.core.start,
        excerpt.first + excerpt.core.stop,
        excerpt.is_last,
        pieces,
        clicks,
        clean.dc_power * clean.unit,
        noise,
        excerpt.first,
        has_dropouts,
        picture,
        clean.unit,
        hop,
    )


def _picture(scale: Spectrogram, excerpt: Excerpt) -> tuple[Array, int]:
    """The core's spectrogram and its step, no finer than the overview of so long a recording will be."""
    core, hop = excerpt.core, BINS // 2
    while hop * COLUMNS < excerpt.first + core.stop and 2 * hop <= len(core):
        hop *= 2
    cells = scale.power(0, scale.frames) if hop < ROW_SAMPLES else scale.rows(scale.frames)
    step = scale.hop if hop < ROW_SAMPLES else ROW_SAMPLES
    count, pooled = len(core) // hop, hop // step
    cells = cells[core.start // step :][: count * pooled].reshape(count, pooled, BINS)
    return np.full(pooled, 1 / pooled, np.float32) @ cells, hop


def _are_live(rows: Array, dead: Array) -> Array:
    """Which rows are clear of the blocks that are `dead`."""
    count, size = rows.shape
    if not dead.any():
        return np.ones(count, bool)
    edges = np.arange(count + 1) * (FRAMES * size // 2) // BLOCK
    below = np.concatenate([[0], np.cumsum(dead)])
    return np.asarray(below[np.minimum(edges[1:] + 3, len(dead))] == below[np.maximum(edges[:-1] - 2, 0)])


def _rows(window: Spectrograms, dead: Array, is_clipped: Array) -> "_Rows":
    """Clipping compresses the noise, so clipped blocks are left out like `dead` ones, unless too little is left."""
    cells = window[BINS].rows(window[BINS].frames)
    is_blind = dead | is_clipped if np.count_nonzero(is_clipped) < 0.9 * len(is_clipped) else dead
    is_live = _are_live(cells, is_blind)
    if is_live.sum() < min(16, len(cells) // 4):
        is_blind, is_live = dead, _are_live(cells, dead)
    return _Rows(window, cells, is_blind, is_live, float(dead.mean()))


def _noise(source: "_Rows", rounding: float, is_real: bool, prior: NoiseModel | None) -> NoiseModel:
    """The window's noise, which is at least `rounding`. If it has none, the `prior`, or else a limit for it."""
    rows, is_live, dead = source.cells, source.is_live, source.dead_share
    strongest = max(float(rows.max()), 1e-20)
    if is_live.sum() >= 2:
        noise = learn_noise(rows, source, is_live, max(rounding, _PRECISION * strongest), is_real, prior)
        # Between long silences, it is noise only if stronger signals come and go in it, as behind a squelch.
        is_background = dead < 0.5 or strongest * OFF > noise.steady.max()
        if prior or not dead or (is_background and noise.floor.max() > _NOISELESS_RANGE * strongest):
            return noise
    if prior:
        return replace(prior, gain=np.ones(len(rows)))
    floor, nothing = np.full(BINS, _NOISELESS_RANGE * strongest), np.zeros(BINS)
    return NoiseModel(floor, nothing, nothing, floor, np.ones(len(rows)), is_noise=False)


def _filling_signal(pairs: Array, is_first: bool) -> str | None:
    """The kind of signal that fills the band of a window in which nothing was found, if its samples show one."""
    if _is_modulated(pairs[:_BRIEF_SAMPLES:8]):
        return "a signal with a steady envelope"
    if is_first and _repeats(pairs[:_BRIEF_SAMPLES]):
        return "a signal that repeats itself, as OFDM does"
    return None


def _is_modulated(pairs: Array) -> bool:
    """Whether the envelope is far steadier than that of Gaussian noise, whose kurtosis is 2, or 3 if it is real."""
    power = np.einsum("ij,ij->i", pairs, pairs, dtype=float)
    return bool(len(power) * (power @ power) < _STEADY_KURTOSIS * power.sum() ** 2)


def _repeats(pairs: Array) -> bool:
    """Whether the samples correlate at one distant lag, as a cyclic prefix makes them."""
    samples = pairs[: 1 << len(pairs).bit_length() - 1].view(np.complex64)[:, 0]
    sizes = abs(np.fft.ifft(abs(np.fft.fft(samples)) ** 2)[: len(samples) // 4])
    lag = _LEAST_LAG + int(sizes[_LEAST_LAG:].argmax())
    around = np.median(sizes[lag - _LEAST_LAG // 2 : lag + _LEAST_LAG // 2])
    return bool(sizes[lag] > _PROMINENCE * max(around, np.median(sizes)))


@dataclass(frozen=True)
class _Rows:
    """What the noise is learnt from: rows of `cells`, and the `OtherScales` of their window."""

    window: Spectrograms
    cells: Array
    is_blind: Array
    is_live: Array
    dead_share: float

    def brief(self) -> Array:
        scale = self.window[BRIEF_BINS]
        rows = scale.rows(min(self.window.length, _BRIEF_SAMPLES) // scale.hop)
        return np.asarray(rows[_are_live(rows, self.is_blind)])

    def fine(self) -> Array:
        if self.window.length < SCREENED[-1]:
            return np.empty((0, SCREENED[-1]))
        scale = self.window[SCREENED[-1]]
        return scale.power(0, min(self.window.length, 2 * _BRIEF_SAMPLES) // scale.hop)


def _mask_dropouts(dead: Array, window: Spectrograms) -> None:
    """Nothing can be seen in a constant stretch, nor in the frames that its edges cut."""
    for blocks in runs(dead):
        window.add_mask(((blocks.start - 2) * BLOCK, (blocks.stop + 2) * BLOCK, -0.5, 0.5), 1e4, 1e4, 1.0)


def _mask_dc_wander(clean: Conditioned, window: Spectrograms) -> None:
    """A DC offset moves a little with the gain, and what is left of it is no signal."""
    if power := clean.dc_power / 100 + 2 * clean.dc_error:
        edge = 0.5 / window.length
        window.add_mask((0, window.length, -edge, edge), power, np.inf, window.noise.density(0, 0))


def _plateaus(noise: NoiseModel, length: int, is_real: bool) -> list[Piece]:
    pieces = []
    for plateau in noise.plateaus:
        low, high = (plateau.first - 0.5) / BINS - 0.5, (plateau.stop - 0.5) / BINS - 0.5
        low = max(low, 0) if is_real else low
        if high > low:
            power = max(noise.density(low, high) - plateau.beside, plateau.beside) * (high - low)
            pieces.append(flat_piece(0, length, low, high, power, plateau.beside))
            pieces[-1].is_open, pieces[-1].is_background = (True, True), True
    return pieces


def _confine(piece: Piece, core: range) -> None:
    """Leave to the neighbouring windows what lies in their cores."""
    start, stop = max(piece.start, core.start), min(piece.stop, core.stop)
    share = (stop - start) / piece.length
    piece.is_open = piece.is_open[0] or start > piece.start, piece.is_open[1] or stop < piece.stop
    piece.start, piece.stop, piece.on, piece.energy = start, stop, piece.on * share, piece.energy * share
