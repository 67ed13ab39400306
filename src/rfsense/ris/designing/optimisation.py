"""The setting that maximises the received power ‖d + G·Φ·h‖² when the channels are known."""

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.settings import Setting, energy, grouped, joined, reflection, unit
from rfsense.ris.surfaces import Surface, best_codes
from rfsense.signals.noise import complex_noise

_MOST_ROUNDS = 200
_TOLERANCE = 1e-7
#: Starting points times elements: small surfaces, where local optima are deep, get many starts.
_SEARCH_CELLS = 1 << 14


def dominant_mode(channel: Array) -> Array:
    """The unit antenna weights u that hear the most of the surface: G's first left singular vector."""
    return np.asarray(np.linalg.eigh(channel @ channel.conj().mT)[1][..., -1])


def element_weights(combiner: Array, channel: Array) -> Array:
    """uᴴ·G: how much the combined antennas hear of each element. Leading axes are batches."""
    return np.asarray((combiner.conj()[..., None, :] @ channel)[..., 0, :])


def optimal_setting(
    channel: Array, incident: Array, surface: Surface, direct: Array | None = None
) -> Setting:
    """The best setting for `channel` G (antennas, elements), `incident` h and a `direct` path d.

    A fully connected surface without a direct path has a closed form (eqs. 15 to 17). Otherwise the antenna
    weights and the setting are improved in turn, from many starts.

    Args:
        channel: G, ``(antennas, elements)``.
        incident: h, ``(elements,)``.
        surface: Which settings are possible.
        direct: d, ``(antennas,)``; none by default.

    Returns:
        The setting Φ that maximises ‖d + G·Φ·h‖².

    >>> G, h = np.array([[1, 1j, -1]]), np.array([1, 1, 1j])
    >>> round(float(abs(G @ optimal_setting(G, h, Surface("diagonal")).apply(h))[0]), 9)
    3.0
    """
    size = surface.group_size(len(incident))
    if size == len(incident) > 1 and direct is None:
        return reflection(incident, dominant_mode(channel) @ channel.conj(), size)
    direct = np.zeros(len(channel)) if direct is None else direct
    combiners = _continuous_combiners(channel, incident, direct, size)
    if (levels := surface.levels) is None:
        return surface.steer(combiners[0].conj() @ channel, incident)
    codes = _discrete_codes(channel * incident, direct, combiners, levels)
    return Setting(levels[codes], codes=codes)


def _continuous_combiners(channel: Array, incident: Array, direct: Array, size: int) -> Array:
    """Antenna weights at the local optima that the starts lead to, best first."""
    antennas, elements = channel.shape
    starts = int(np.clip(_SEARCH_CELLS // elements, 2, 32)) if antennas > 1 else 0
    guesses = complex_noise(np.random.default_rng(0), (starts, antennas))
    likely = [dominant_mode(channel), direct] if direct.any() else [dominant_mode(channel)]
    combiners = np.vstack([*likely, guesses])
    lengths = np.sqrt(energy(grouped(incident, size)))[:, None]
    power = np.zeros(len(combiners))
    for _ in range(_MOST_ROUNDS):
        combiners = unit(combiners) * np.exp(1j * np.angle(combiners.conj() @ direct))[:, None]
        reflected = joined(lengths * unit(grouped(combiners @ channel.conj(), size)), elements)
        combiners = direct + reflected @ channel.T
        previous, power = power, energy(combiners)
        if np.all(power - previous <= _TOLERANCE * power):
            break
    return unit(combiners[np.argsort(-power, kind="stable")])


def _discrete_codes(cascade: Array, direct: Array, combiners: Array, levels: Array) -> Array:
    """Round the continuous optimum at many common phases, then improve each rounding element by element."""
    antennas, elements = cascade.shape
    count = int(np.clip(2 * _SEARCH_CELLS // elements, 8, 256))
    # Steps of the golden ratio spread the common phases evenly, whatever the number of levels.
    turns = np.exp(2j * np.pi * (np.arange(count) * 0.618034 + 0.01))[:, None]
    guesses = complex_noise(np.random.default_rng(0), (count // 2, antennas))
    response = np.vstack([combiners[0] * turns, guesses + np.resize(combiners, guesses.shape)])
    power = np.zeros(len(response))
    for _ in range(_MOST_ROUNDS):
        codes = best_codes(response.conj() @ cascade, 0.0, levels)
        response = direct + levels[codes] @ cascade.T
        previous, power = power, energy(response)
        if np.all(power - previous <= 1e-4 * power):
            break
    best = np.argsort(-power, kind="stable")[: max(8, count * 16 // elements)]
    return _polish(cascade, direct, codes[best], levels)


def _polish(cascade: Array, direct: Array, codes: Array, levels: Array) -> Array:
    """Change the one element that gains most in each candidate until none gains; return the best."""
    strength = energy(cascade.T)
    candidates = np.arange(len(codes))
    for _ in range(max(4, min(_MOST_ROUNDS, _SEARCH_CELLS * 4 // codes.shape[1]))):
        current = levels[codes]
        response = direct + current @ cascade.T
        linear = 2 * (response.conj() @ cascade - strength * current.conj())  # the element itself left out
        better = best_codes(linear, strength, levels)
        new = levels[better]
        gain = (linear * (new - current)).real + strength * (abs(new) ** 2 - abs(current) ** 2)
        where = gain.argmax(axis=1)
        if np.all(gain[candidates, where] <= _TOLERANCE * energy(response)):
            break
        codes[candidates, where] = better[candidates, where]
    return np.asarray(codes[energy(direct + levels[codes] @ cascade.T).argmax()])
