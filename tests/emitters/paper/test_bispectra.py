import array_api_strict
import numpy as np
import pytest

from rfsense.core.errors import InputError
from rfsense.emitters import bispectrum, integrated_bispectra


def tones(phases, size=64):
    """A segment of unit cosines at bins 9, 5 and 14 for each row of three phases."""
    angles = 2 * np.pi * np.outer([9, 5, 14], np.arange(size)) / size
    return np.cos(angles + phases[:, :, None]).sum(axis=1).ravel()


def test_quadratic_phase_coupling_worked_by_hand(rng):
    # Each cosine puts ½·exp(iφ) in its bin, so B(9, 5) = ⅛·mean of exp(i(φ1 + φ2 − φ3)).
    phases = rng.uniform(0, 2 * np.pi, (400, 3))
    assert abs(bispectrum(tones(phases), 64, window=False)[9, 5]) < 0.125 * 3 / 400**0.5
    phases[:, 2] = phases[:, 0] + phases[:, 1] - 0.7
    coupled = bispectrum(tones(phases), 64, window=False)
    assert coupled[[9, 5], [5, 9]] == pytest.approx(0.125 * np.exp(0.7j))
    assert np.count_nonzero(abs(coupled) > 1e-9) == 12  # the symmetries of a real signal's bispectrum
    assert bispectrum(tones(phases), 64)[9, 5] == pytest.approx(0.125 * np.exp(0.7j) / 8)  # Hann halves each


def test_agrees_with_higher_spectrum(rng):
    peer = pytest.importorskip("spectrum.bispectrumd", reason="higher-spectrum is not installed")
    x = rng.exponential(size=64 * 20)
    theirs, _ = peer.bispectrumd(x, nfft=64, wind=1, nsamp=64, overlap=0)
    assert np.allclose(np.fft.fftshift(bispectrum(x, 64, window=False)), theirs, atol=1e-12)


@pytest.mark.parametrize(("records", "length", "size"), [(1, 128, 128), (33, 1000, 32), (3, 700, 10)])
def test_integrals_are_means_along_their_paths(rng, records, length, size):
    x = rng.exponential(size=(records, length))
    plane = abs(bispectrum(x / x.max(axis=1, keepdims=True), size))
    first, second = np.indices((size, size))
    inside = (first > 0) & (second > 0) & (first + second <= size // 2)
    wedge = inside & (second <= first)
    ray = np.minimum(np.arctan2(second, first) / (np.pi / 4) * (size // 4), size // 4 - 1).astype(int)
    paths = {
        "aib": first,
        "rib": ray,
        "cib": np.hypot(first, second).round(),
        "sib": np.maximum(first, second),
    }
    for name, found in integrated_bispectra(x, size).items():
        domain = inside if name == "aib" else wedge
        means = [
            plane[:, domain & (paths[name] == path)].mean(axis=1) for path in np.unique(paths[name][domain])
        ]
        assert np.allclose(found, np.log(means).T, atol=1e-3)


@pytest.mark.parametrize("of", ["envelope", "real"])
def test_any_array_library_and_any_scale_give_the_same(rng, of):
    x = rng.normal(size=(2, 3, 300)) + 1j * rng.normal(size=(2, 3, 300))
    expected = integrated_bispectra(x, 32, of)
    for other in (array_api_strict.asarray(x), x * 1e-12, (x * 1e12).astype(np.complex64)):
        for name, found in integrated_bispectra(other, 32, of).items():
            assert type(found) is type(other)
            assert np.allclose(np.asarray(found), expected[name], atol=1e-3)
    assert np.allclose(np.asarray(bispectrum(array_api_strict.asarray(x), 32)), bispectrum(x, 32))


def test_a_short_record_is_refused():
    with pytest.raises(InputError, match="shorter than the FFT"):
        integrated_bispectra(np.ones(100))
