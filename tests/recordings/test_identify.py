import itertools

import numpy as np
import pytest

import rfsense
from rfsense.recordings import write_recording

FORMATS = ["cu8", "cs8", "cs16", "cf32", "cf64"]
COUNT = 8192


def clipped(samples):
    return samples.astype(complex).view(float).clip(-1, 1).view(complex)


def noise(rng):
    return rng.normal(size=COUNT) + 1j * rng.normal(size=COUNT)


@pytest.mark.parametrize("level", [0.01, 0.2])
@pytest.mark.parametrize(("true", "wrong"), list(itertools.permutations(FORMATS, 2)))
def test_a_wrong_format_is_told_from_the_samples(tmp_path, rng, refusal, true, wrong, level):
    burst = 2 * np.exp(0.3j * np.arange(COUNT)) * (np.arange(COUNT) < COUNT // 4)
    write_recording(tmp_path / f"x.{true}", clipped(level * noise(rng) + burst + 0.02))
    assert f"give `format={true!r}`" in refusal(tmp_path / f"x.{true}", format=wrong)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow
def test_good_files_of_every_kind_are_accepted(tmp_path, rng, format):
    time = np.arange(COUNT)
    symbols = np.repeat(rng.choice([-1, 1], (2, COUNT // 4)), 4, axis=1)
    keying = np.repeat(rng.random(COUNT // 64) < 0.3, 64)
    tone = np.exp(0.31j * time)
    signals = [
        0 * time,
        tone,
        1j**time,
        tone.real,
        symbols[0],
        symbols[0] + 1j * symbols[1],
        keying,
        keying * tone,
    ]
    for signal, amplitude, level in itertools.product(signals, [0.003, 0.5, 0.8, 30], [0, 1e-4, 0.03]):
        write_recording(tmp_path / f"x.{format}", clipped(amplitude * signal + level * noise(rng)))
        assert rfsense.open(tmp_path / f"x.{format}").samples == COUNT


def test_a_wrong_extension_is_refused_until_the_option_corrects_or_confirms_it(tmp_path, iq, refusal):
    write_recording(tmp_path / "x.cu8", iq)
    path = (tmp_path / "x.cu8").rename(tmp_path / "x.cs8")
    assert "the extension says cs8 but the samples look like cu8" in refusal(path)
    assert [rfsense.open(path, format=format).format for format in ("cu8", "cs8")] == ["cu8", "cs8"]


def test_real_captures_open_in_their_own_format_only(data, refusal):
    paths = [*data.glob("rtl433/*.cu8"), *data.glob("urh/*.complex*")]
    assert len(paths) == 11
    for path in paths:
        true = rfsense.open(path).format
        assert all(f"look like {true}" in refusal(path, format=wrong) for wrong in FORMATS if wrong != true)
