"""What a plain FFT and CFAR finds at once, the default finds too, as one target for each object."""

import numpy as np
import pytest

from rfsense import radar
from rfsense.signals.noise import complex_noise

AXES = "range,pulse"
SEA = {"doppler": 0.07, "spread": 0.04}
SPIKY = radar.Clutter(kind="k", shape=0.5, cnr_db=20, **SEA)
SMOOTH = radar.Clutter(kind="gaussian", cnr_db=25, **SEA)


def background(clutter, ranges, pulses, seed, cpi=None):
    return radar.simulate(ranges, pulses, cpi=cpi, clutter=clutter, seed=seed).samples


def echo(pulses, doppler, snr_db, sweep_bins=0):
    time = np.arange(pulses) - (pulses - 1) / 2
    return (
        10 ** (snr_db / 20)
        / np.sqrt(pulses)
        * np.exp(2j * np.pi * time * (doppler + sweep_bins * time / 2 / pulses**2))
    )


@pytest.mark.parametrize("clutter", [None, SPIKY], ids=["noise", "spiky"])
@pytest.mark.parametrize(
    ("pulses", "dopplers"), [(8, (0.36, -0.27)), (16, (0.31, -0.47, -0.22)), (64, (0.3, 0.42, -0.4, -0.2))]
)
@pytest.mark.parametrize("snr_db", [35, 60])
def test_targets_in_one_cell_do_not_hide_each_other(clutter, pulses, dopplers, snr_db):
    samples = background(clutter, 512, pulses, snr_db)
    samples[200] += sum(echo(pulses, doppler, snr_db + n) for n, doppler in enumerate(dopplers))
    targets = radar.detect(samples, AXES, pfa=1e-7).targets
    assert {target.range for target in targets} == {200}
    assert sorted(t.doppler for t in targets) == pytest.approx(sorted(dopplers), abs=0.6 / pulses)


@pytest.mark.parametrize("clutter", [None, SPIKY], ids=["noise", "spiky"])
@pytest.mark.parametrize(("pulses", "sweep_bins"), [(16, 0), (16, 2.5), (64, 9)])
@pytest.mark.slow
def test_more_signal_never_detects_less(clutter, pulses, sweep_bins):
    counts = []
    for snr_db in range(10, 80, 10):
        samples = background(clutter, 256, pulses, 1)
        samples[100] += echo(pulses, -0.31, snr_db, sweep_bins)
        counts.append(sum(target.range == 100 for target in radar.detect(samples, AXES).targets))
    found = [count > 0 for count in counts]
    assert found == sorted(found) and found[3] and max(counts) <= 2, counts


def shapes(rng, kind, count, pulses):
    """Echoes of unit energy."""
    dopplers = rng.uniform(-0.4, -0.2, count)
    if kind == "pair":
        return np.array([echo(pulses, each, -3) + echo(pulses, each + 0.65, -3) for each in dopplers])
    return np.array([echo(pulses, each, 0, pulses / 6 * (kind == "accelerating")) for each in dopplers])


@pytest.mark.slow
@pytest.mark.parametrize("clutter", [None, SMOOTH, SPIKY], ids=["noise", "smooth", "spiky"])
@pytest.mark.parametrize("kind", ["point", "pair", "accelerating"])
@pytest.mark.parametrize("pulses", [8, 32])
def test_it_is_at_most_a_decibel_behind_a_windowed_fft_with_os_cfar(rng, clutter, kind, pulses):
    quiet = background(clutter, 16_384, pulses, 3)
    count = len(radar.detect(quiet, AXES, pfa=1e-4).detections)
    p_values = radar.detect(quiet, AXES, pfa=1e-3, method="os-cfar").detections.columns()["p_value"]
    plain = {"method": "os-cfar", "pfa": max(np.sort(p_values)[count], 1e-30)}
    cells = np.arange(50, 16_300, 100)
    echoes = shapes(rng, kind, len(cells), pulses)

    def share_found(snr_db, **options):
        samples = quiet.copy()
        samples[cells] += 10 ** (snr_db / 20) * echoes
        return np.isin(cells, radar.detect(samples, AXES, **options).targets.columns()["range"]).mean()

    level = 24.0
    for step in 8 / 2.0 ** np.arange(6):
        level += step if share_found(level, **plain) < 0.7 else -step
    assert share_found(level + 1, pfa=1e-4) >= share_found(level, **plain)


@pytest.mark.parametrize("clutter", [None, SPIKY], ids=["noise", "spiky"])
@pytest.mark.parametrize("pulses", [8, 16, 64])
def test_an_impulse_is_no_target(clutter, pulses):
    samples = background(clutter, 1024, pulses, 2)
    samples[[100, 300, 500, 700], [1, 3, 4, 6]] += [30, 100, 300, 1000]
    assert not radar.detect(samples, AXES, pfa=1e-7).targets


@pytest.mark.parametrize("method", ["ca-cfar", "os-cfar"])
def test_the_cfar_methods_have_a_window_unless_told_not_to(rng, method):
    samples = complex_noise(rng, (128, 64))
    samples[60] += echo(64, 0.1, 70) + echo(64, 0.3, 25)
    plain, bare = (
        radar.detect(samples, AXES, method=method, processing=radar.Processing(window=window))
        for window in (None, "none")
    )
    assert [target.doppler for target in plain.targets] == pytest.approx([0.1, 0.3], abs=0.005)
    assert len(bare.targets) == 1


def test_a_wandering_line_is_followed_through_a_long_block_and_is_one_target(rng):
    samples = background(radar.Clutter(shape=2, cnr_db=10, spread=0.08), 96, 1024, 0)
    doppler = 0.02 + 0.012 * np.sin(np.arange(1024) / 250)
    samples[40] += 2.5 * np.exp(2j * np.pi * np.cumsum(doppler))
    (target,) = radar.detect(samples, AXES, pfa=1e-7).targets
    assert target.range == 40 and abs(target.doppler - 0.02) < 0.015


@pytest.mark.slow
def test_the_buoy_is_found_more_often_in_longer_blocks(data):
    target, sea = (data / "ipix" / f"dartmouth30_{name}.npy" for name in ("target", "clutter"))
    results = [radar.detect(target, cpi=cpi, training=sea, pfa=1e-3 / (2 * cpi)) for cpi in (128, 512, 1024)]
    shares = [len({target.block for target in result.targets}) / result.blocks for result in results]
    assert shares == sorted(shares) and shares[2] > 0.7


@pytest.mark.parametrize("snr_db", [30, 50, 70])
def test_range_sidelobes_neither_hide_an_echo_nor_repeat_it(rng, snr_db):
    pulse = np.exp(1j * np.pi * (np.arange(32) - 16) ** 2 / 32)
    samples = complex_noise(rng, (400, 16))
    samples[150:182] += np.outer(pulse, echo(16, 0.31, snr_db)) / np.sqrt(32)
    targets = radar.detect(samples, AXES, radar=radar.Radar(waveform=pulse), pfa=1e-7).targets
    assert [(target.range, target.doppler) for target in targets] == [(150, 0.3125)]


def test_an_extended_target_is_one(rng):
    samples = complex_noise(rng, (400, 32))
    samples[100:110] += [echo(32, 0.2, 40 + ripple) for ripple in rng.normal(0, 2, 10)]
    assert len(radar.detect(samples, AXES, pfa=1e-7).targets) == 1


def test_a_target_that_stays_is_found_among_few_range_cells():
    scene = radar.simulate(
        24, 3200, cpi=16, clutter=SMOOTH, targets=[radar.Target(range=9, doppler=-0.3, snr_db=32)], seed=0
    )
    found = radar.detect(scene.samples, AXES, cpi=16).targets.columns()
    assert np.sum(found["range"] == 9) == 200 and len(found["range"]) <= 201


def test_spiky_land_does_not_blind_the_dopplers_that_hold_only_noise(rng):
    samples = complex_noise(rng, (200, 64)) + 100 * rng.lognormal(0, 1, (200, 1)) * complex_noise(
        rng, (200, 1)
    )
    cells = np.arange(15, 200, 25)
    samples[cells] += [echo(64, doppler, 20) for doppler in rng.uniform(-0.45, -0.25, len(cells))]
    assert {target.range for target in radar.detect(samples, AXES).targets if target.doppler < -0.2} == set(
        cells
    )
