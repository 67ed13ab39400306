import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfsense import InputError, ris
from rfsense.ris.settings import energy, reflection
from rfsense.signals.noise import complex_noise


def power(channel, setting, incident, direct=0):
    return energy(direct + channel @ setting.apply(incident))


@given(st.integers(1, 12), st.integers(2, 5), st.integers(0, 99))
def test_a_reflection_is_unitary_and_agrees_with_its_matrix(elements, size, seed):
    source, target, row = complex_noise(np.random.default_rng(seed), (3, elements))
    setting = reflection(source, target, size)
    matrix = setting.matrix()
    assert np.allclose(matrix @ matrix.conj().T, np.eye(elements))
    assert np.allclose(setting.apply(source), matrix @ source)
    assert np.allclose(setting.receive(row), row @ matrix)
    turned, wanted = (matrix @ source)[:size], target[:size]
    assert np.allclose(turned / np.linalg.norm(turned), wanted / np.linalg.norm(wanted))


@pytest.mark.parametrize("factor", [1, -1, 1j, 0])
def test_a_reflection_survives_parallel_and_zero_vectors(rng, factor):
    source = complex_noise(rng, 6)
    matrix = reflection(source, factor * source, 6).matrix()
    assert np.allclose(matrix @ matrix.conj().T, np.eye(6))
    assert factor == 0 or np.allclose(matrix @ source, factor * source)


def test_the_full_surface_reaches_the_bound_of_eq_17(rng):
    channel, incident = complex_noise(rng, (8, 64)), complex_noise(rng, 64)
    setting = ris.optimal_setting(channel, incident, ris.Surface("full"))
    assert power(channel, setting, incident) == pytest.approx(
        np.linalg.norm(channel, 2) ** 2 * energy(incident)
    )


def test_a_large_surface_never_forms_its_matrix(rng):
    channel, incident = complex_noise(rng, (8, 16_384)), complex_noise(rng, 16_384)
    ris.design(channel[:, :8], incident[:8], surface="full")
    tracemalloc.start()
    found = ris.design(channel, incident, surface="full")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert 10 ** (found.gain_db / 10) == pytest.approx(np.linalg.norm(channel, 2) ** 2 * energy(incident))


@pytest.mark.parametrize("surface", [ris.Surface("full"), ris.Surface("group", groups=4), ris.Surface()])
def test_one_antenna_adds_every_group_in_phase_with_the_direct_path(rng, surface):
    channel, incident, direct = complex_noise(rng, (1, 16)), complex_noise(rng, 16), complex_noise(rng, 1)
    size = surface.group_size(16)
    groups = np.sqrt(energy(channel.reshape(-1, size)) * energy(incident.reshape(-1, size)))
    setting = ris.optimal_setting(channel, incident, surface, direct)
    assert power(channel, setting, incident, direct) == pytest.approx((abs(direct[0]) + groups.sum()) ** 2)


@pytest.mark.parametrize("antennas", [1, 4])
@pytest.mark.parametrize(
    ("surface", "elements"),
    [(ris.Surface(bits=1), 12), (ris.Surface(bits=2), 6), (ris.Surface(states=[0.9, -0.4 + 0.3j, 0.2j]), 7)],
)
def test_coarse_surfaces_match_exhaustive_search(rng, antennas, surface, elements):
    every = np.array(list(itertools.product(surface.levels, repeat=elements)))
    for strength in (0, 0, 2, 2):
        channel, incident = complex_noise(rng, (antennas, elements)), complex_noise(rng, elements)
        direct = strength * complex_noise(rng, antennas)
        setting = ris.optimal_setting(channel, incident, surface, direct)
        assert np.array_equal(setting.coefficients, surface.levels[setting.codes])
        best = energy(direct + (every * incident) @ channel.T).max()
        assert power(channel, setting, incident, direct) == pytest.approx(best)


def test_what_real_surfaces_cost(rng):
    drawn = ris.Scenario(elements=512).draw(rng, 3)
    losses = [
        [
            ris.design(g, h, surface="full").gain_db - ris.design(g, h, bits=bits).gain_db
            for bits in (None, 3, 2, 1)
        ]
        for g, h in zip(drawn.channel, drawn.incident, strict=True)
    ]
    assert np.mean(losses, axis=0) == pytest.approx([1.1, 1.3, 1.9, 4.6], abs=0.3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kind": "full", "bits": 1}, "only a diagonal"),
        ({"bits": 0}, "`bits`"),
        ({"kind": "group"}, "`groups`"),
        ({"states": [1]}, "`states`"),
        ({"bits": 1, "states": [1, -1]}, "only one"),
        ({"kind": "diagnal"}, "did you mean"),
    ],
)
def test_impossible_surfaces_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        ris.Surface(**settings)
