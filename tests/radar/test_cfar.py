import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from rfsense import radar
from rfsense.core.errors import InputError
from rfsense.radar.methods import CFAR_METHODS


def window(cell, length, reference, guard, wrap):
    """The reference cells before, the guard cells and the reference cells after, along one axis."""

    def centred(reach):
        centre = cell if wrap else np.clip(cell, reach, length - 1 - reach)
        return list(range(centre - reach, centre + reach + 1))

    outside = [each % length for each in centred(reference + guard) if each not in centred(guard)]
    return outside[:reference], [each % length for each in centred(guard)], outside[reference:]


def level_by_definition(power, cell, method, *settings):
    (top, middle, bottom), (left, inner, right) = map(window, cell, power.shape, *settings)
    before = np.append(power[np.ix_(top, left + inner + right)], power[np.ix_(middle, left)])
    after = np.append(power[np.ix_(bottom, left + inner + right)], power[np.ix_(middle, right)])
    if method == "os-cfar":
        return np.sort(np.append(before, after))[round(1.5 * before.size) - 1]
    return {"ca-cfar": np.mean, "go-cfar": max, "so-cfar": min}[method]([before.mean(), after.mean()])


def pairs(values):
    return st.tuples(values, values)


@pytest.mark.parametrize("method", CFAR_METHODS)
@given(
    pairs(st.integers(0, 3)).filter(any),
    pairs(st.integers(0, 2)),
    pairs(st.booleans()),
    pairs(st.sampled_from([0, 1, 18])),
)
@pytest.mark.slow
def test_noise_maps_match_their_definition(method, reference, guard, wrap, extra):
    shape = 2 * (np.add(reference, guard)) + 1 + np.minimum(extra, (2, 18))
    power = np.random.default_rng(0).exponential(size=shape).round(1)  # rounding makes ties and zeros
    power[0, -1] = 1e20
    maps = radar.cfar(power, method, reference=reference, guard=guard, wrap=wrap, pfa=0.1)
    expected = [
        level_by_definition(power, cell, method, reference, guard, wrap) for cell in np.ndindex(*shape)
    ]
    np.testing.assert_allclose(maps.noise.ravel(), expected, rtol=1e-12)
    np.testing.assert_array_equal(maps.detected, power > maps.threshold)


@pytest.mark.parametrize("method", CFAR_METHODS)
@pytest.mark.parametrize(("shape", "pulses"), [((24,), 1), ((24,), 4), ((9, 8), 1)])
def test_the_rate_holds_in_every_cell_up_to_the_corners(rng, method, shape, pulses):
    power = rng.gamma(pulses, 7.0, size=(20_000, *shape))
    axes, reference = range(1, power.ndim), 6 if len(shape) == 1 else 2
    maps = radar.cfar(power, method, pfa=0.02, reference=reference, guard=1, axes=axes, pulses=pulses)
    low, high = binom.interval(1 - 1e-6, 20_000, 0.02)
    assert low <= maps.detected.sum(0).min() and maps.detected.sum(0).max() <= high
    assert maps.detected.mean() == pytest.approx(0.02, rel=0.04)


@pytest.mark.parametrize("method", CFAR_METHODS)
def test_axes_scale_and_sample_type_do_not_matter(rng, method):
    power = rng.exponential(size=(30, 3, 40))
    expected = np.stack([radar.cfar(power[:, i], method, pfa=0.05).detected for i in range(3)], axis=1)
    for same in (
        power * 1e-24,
        power * 1e24,
        power.astype(">f4"),
        1j * power**0.5,
        (power * 1e9).astype(int),
    ):
        np.testing.assert_array_equal(radar.cfar(same, method, pfa=0.05, axes=(0, 2)).detected, expected)
    along = radar.cfar(power, method, axes=0).noise
    np.testing.assert_allclose(along[:, 1, 7], radar.cfar(power[:, 1, 7], method).noise)


def test_each_variant_does_what_it_is_chosen_for(rng):
    pair = rng.exponential(size=200)
    pair[[100, 105]] = 1e5, 1e2
    assert [radar.cfar(pair, method).detected[105] for method in CFAR_METHODS] == [False, False, True, True]
    edge = rng.exponential(size=(5_000, 60)) * np.repeat([1, 100], 30)
    plain, greatest = (
        radar.cfar(edge, m, pfa=1e-3, axes=-1).detected[:, 30].mean() for m in CFAR_METHODS[:2]
    )
    assert greatest < plain / 3


@pytest.mark.parametrize(
    ("power", "options", "cause"),
    [
        (np.full(50, np.nan), {}, "NaN"),
        (np.full(50, -3.0), {}, "not decibels"),
        (np.ones((4, 50)), {}, "axis -2 has 4"),
        (np.ones(0), {}, "array of powers"),
        (np.ones(50), {"reference": 0}, "at least one reference cell"),
        (np.ones(50), {"reference": (2, 2)}, "reference is"),
        (np.ones(50), {"guard": -1}, "guard is"),
        (np.ones(50), {"axes": 1}, "axes is"),
        (np.ones(50), {"pfa": 0}, "false-alarm probability"),
        (np.ones(50), {"method": "ca"}, "ca-cfar"),
    ],
)
def test_bad_input_names_its_cause(power, options, cause):
    with pytest.raises(InputError, match=cause):
        radar.cfar(power, **options)
