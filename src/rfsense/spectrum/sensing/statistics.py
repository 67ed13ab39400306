"""The statistics of blocks of snapshots, batched over leading axes. Any Array API array works."""

from array_api_compat import array_namespace, device
from numpy.typing import ArrayLike

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.stats.covariance import energy, invert_root, reciprocal
from rfsense.stats.gram import STATISTICS, congruence, gram
from rfsense.stats.training import as_complex
from rfsense.stats.whitening import inverse_root, whitening_matrix


def block_statistic(snapshots: AnyArray, method: str, *, noise: AnyArray | None = None) -> AnyArray:
    """One statistic for each ``(..., antennas, snapshots)`` block, on the scale of the law named `method`.

    Under H0 the snapshots are white noise, of unit power for `energy` and `max-eigenvalue`; under H1 a source
    adds to them. `roy` compares with `noise`, ``(antennas, k)`` noise-only snapshots of any covariance.

    Args:
        snapshots: ``(..., antennas, snapshots)``; leading axes are batches.
        method: `energy` (the trace of the block's Gram matrix), `max-eigenvalue`, `roy`,
            `scaled-max-eigenvalue` (the largest eigenvalue over the trace), `eigenvalue-ratio` (over the
            smallest), `sphericity` or `hadamard`.
        noise: For `roy` alone, ``(antennas, k)``; none by default.

    Returns:
        The statistics, ``(...)``. `rfsense.stats.law(method, ...)` is their law under H0.

    >>> import numpy as np, rfsense
    >>> blocks = np.array([[[3, 0], [0, 1]], [[1, 1], [1, 1]]])
    >>> rfsense.spectrum.block_statistic(blocks, "scaled-max-eigenvalue")
    array([0.9, 1. ])
    """
    function = choose(method, {**STATISTICS, "roy": STATISTICS["max-eigenvalue"]}, "method")
    if snapshots.ndim < 2 or 0 in snapshots.shape[-2:]:
        raise InputError(f"the blocks have shape {tuple(snapshots.shape)}; give (..., antennas, snapshots)")
    if (noise is None) == (method == "roy"):
        raise InputError("the method roy, and no other, takes noise-only snapshots; give or leave out noise")
    matrices = gram(snapshots)
    if noise is not None:
        if noise.ndim != 2 or noise.shape[0] != snapshots.shape[-2]:
            raise InputError(
                f"the noise has shape {tuple(noise.shape)}; give ({snapshots.shape[-2]} antennas, k)"
            )
        matrices = congruence(whitening_matrix(noise), matrices) / noise.shape[-1]
    return function(matrices)


def template_starts(length: int, template: int) -> range:
    """Where a template is tried: wherever half of it lies in the block, or at 0 if it fills the block."""
    return range(1) if template == length else range(-(template // 2), length - template // 2)


def matched_filter(
    snapshots: AnyArray, template: ArrayLike, *, covariance: ArrayLike | None = None
) -> AnyArray:
    """The whitened energy along a known waveform (H1) rather than noise alone (H0), at its best start.

    With the noise's `covariance` across antennas, each start's value is Gamma(antennas) under H0. Without
    it the block is whitened by itself, and the value is Beta(antennas, length − antennas) for any covariance.

    Args:
        snapshots: ``(..., antennas, snapshots)``; leading axes are batches.
        template: The waveform, ``(samples,)``, no longer than a block.
        covariance: The noise's, ``(antennas, antennas)``; unknown by default.

    Returns:
        The statistics, ``(...)``.

    References:
        S. M. Kay, Fundamentals of Statistical Signal Processing, volume II: Detection Theory, 1998.

    >>> import numpy as np, rfsense
    >>> block = np.array([[0, 0, 1, -1, 1, 0, 0, 0]])
    >>> round(float(rfsense.spectrum.matched_filter(block, [1, -1, 1], covariance=[[1]])), 6)
    3.0
    """
    snapshots = as_complex(snapshots)
    return _best_match(snapshots, as_complex(template, snapshots), covariance)


def _best_match(snapshots: AnyArray, template: AnyArray, covariance: ArrayLike | None) -> AnyArray:
    xp, length = array_namespace(snapshots), snapshots.shape[-1]
    if template.ndim != 1 or not 0 < template.shape[0] <= length or not xp.any(template != 0):
        raise InputError(
            f"the template has shape {tuple(template.shape)}; give one waveform, not all zero, "
            f"no longer than the block of {length:,} samples"
        )
    whitener = (
        invert_root(gram(snapshots))
        if covariance is None
        else inverse_root(as_complex(covariance, snapshots))
    )
    starts = template_starts(length, template.shape[0])
    size = length if len(starts) == 1 else 1 << (length + template.shape[0] // 2).bit_length()

    def correlate(values: AnyArray, pattern: AnyArray) -> AnyArray:
        product = xp.fft.fft(values, n=size) * xp.conj(xp.fft.fft(pattern, n=size))
        return xp.roll(xp.fft.ifft(product), -starts.start, axis=-1)[..., : len(starts)]

    # A template that hangs over an edge of the block is scaled by the part of it that is inside.
    whole = xp.ones(length, dtype=template.dtype, device=device(template))
    inside = xp.real(correlate(whole, template * xp.conj(template)))
    inside = xp.where(inside > 1e-6 * xp.max(inside), inside, 0.0)
    return xp.max(energy(correlate(whitener @ snapshots, template)) * reciprocal(inside), axis=-1)


def prefix_layout(length: int, useful: int, prefix: int) -> tuple[int, range]:
    """How many OFDM symbols every timing finds in a block, and the timings tried."""
    if not 1 <= prefix <= useful:
        raise InputError(
            f"an OFDM symbol cannot have {useful} samples and a prefix of {prefix}; give such as 64:16"
        )
    period = useful + prefix
    if length < 2 * period:
        raise InputError(f"a block must hold two OFDM symbols; give `block` {2 * period} or more")
    return length // period - 1, range(0, period, max(prefix // 4, 1))


def cyclic_prefix(snapshots: AnyArray, useful: int, prefix: int) -> AnyArray:
    """The squared coherence of OFDM prefixes with the samples they repeat (H1), at the best symbol timing.

    Under H0, white noise, each timing's value is Beta(1, pairs − 1), where the pairs are counted over all
    antennas, symbols and prefix samples. A carrier offset does not change it.

    Args:
        snapshots: ``(..., antennas, snapshots)``; leading axes are batches. A block holds two symbols or
            more.
        useful: The samples in a symbol, without its prefix.
        prefix: The samples in the prefix.

    Returns:
        The statistics, ``(...)``, from 0 to 1.

    >>> import numpy as np, rfsense
    >>> symbols = np.random.default_rng(0).normal(size=(6, 8))
    >>> block = np.hstack([symbols[:, -2:], symbols]).reshape(1, -1)
    >>> round(float(rfsense.spectrum.cyclic_prefix(block, 8, 2)), 6)
    1.0
    """
    snapshots = as_complex(snapshots)
    xp = array_namespace(snapshots)
    symbols, timings = prefix_layout(snapshots.shape[-1], useful, prefix)
    period = useful + prefix
    if snapshots.shape[-2] > 1:  # makes the antennas' noise equal and independent, very nearly
        snapshots = invert_root(gram(snapshots)) @ snapshots
    early, late = snapshots[..., : symbols * period], snapshots[..., useful : useful + symbols * period]

    def prefix_sums(products: AnyArray) -> AnyArray:
        folded = xp.sum(xp.reshape(products, (*products.shape[:-2], -1, period)), axis=-2)
        running = xp.cumulative_sum(
            xp.concat([folded, folded[..., :prefix]], axis=-1), axis=-1, include_initial=True
        )
        return (running[..., prefix : prefix + period] - running[..., :period])[..., :: timings.step]

    powers = prefix_sums(energy(early[..., None], -1)) * prefix_sums(energy(late[..., None], -1))
    return xp.max(xp.abs(prefix_sums(late * xp.conj(early))) ** 2 * reciprocal(powers), axis=-1)
