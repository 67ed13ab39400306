import h5py
import numpy as np
import pytest
import scipy.io

import rfsense


def save_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


SAVERS = {
    "npz": lambda path, variables: np.savez(path, **variables),
    "z.npz": lambda path, variables: np.savez_compressed(path, **variables),
    "mat": scipy.io.savemat,
    "z.mat": lambda path, variables: scipy.io.savemat(path, variables, do_compression=True),
    "h5": save_hdf5,
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def saved(**variables):
        SAVERS[request.param](path := tmp_path / f"x.{request.param}", variables)
        return path

    return saved


def test_the_only_complex_array_is_the_recording_and_the_rest_is_metadata(save, iq):
    recording = rfsense.open(
        save(ts=np.arange(9000.0), rx=iq, sampleRate=np.int32(7680), cntrFreq=3.5e9, gain=3)
    )
    np.testing.assert_array_equal(recording, iq)
    assert (recording.variable, recording.sample_rate, recording.center_frequency) == ("rx", 7680, 3.5e9)
    assert recording.metadata["gain"] == 3 and recording.metadata["ts"].shape == (9000,)


def test_else_an_array_ten_times_as_large_as_any_other(save, rng):
    frames = rng.normal(size=(10, 30))
    recording = rfsense.open(save(m=frames, range_vector=np.arange(30) / 10, actual_fps=25.0))
    np.testing.assert_array_equal(recording, frames)
    assert (recording.metadata["frame_rate"], recording.metadata["range_m"][-1]) == (25, 2.9)


def test_several_arrays_are_listed_and_var_chooses(save, iq, refusal):
    path = save(before=iq, after=2 * iq[:400])
    assert "before (3001, complex), after (400, complex); choose one with `var`" in refusal(path)
    assert "before (3001, complex)" in refusal(path, var="nothing")
    np.testing.assert_array_equal(rfsense.open(path, var="after"), 2 * iq[:400])


@pytest.mark.parametrize(
    ("i", "q"),
    [("I", "Q"), ("re", "im"), ("Real", "Imag"), ("rx_i", "rx_q"), ("Ivv", "Qvv"), ("inphase", "quadrature")],
)
def test_i_and_q_as_two_arrays(save, iq, i, q):
    np.testing.assert_array_equal(rfsense.open(save(**{q: iq.imag, i: iq.real}, t=np.arange(3001))), iq)


def test_var_joins_any_two_arrays(save, iq, refusal):
    path = save(a=iq.real, b=iq.imag, c=np.ones(5))
    np.testing.assert_array_equal(rfsense.open(path, var="a,b"), iq)
    assert "cannot be I and Q" in refusal(path, var="a,c")


def test_a_last_axis_of_two_is_i_and_q(save, iq, pairs):
    np.testing.assert_array_equal(rfsense.open(save(x=pairs)), iq)
    counts = (1000 * pairs[:3000]).astype(np.int16).reshape(3, 1000, 2)
    np.testing.assert_array_equal(rfsense.open(save(x=counts)), counts @ [1, 1j])


def test_a_column_is_a_vector(save, iq):
    np.testing.assert_array_equal(rfsense.open(save(x=iq[:, None])).read(), iq)


def test_rates_that_disagree_are_not_chosen_between(save, iq):
    recording = rfsense.open(save(x=iq, fs=1e6, sample_rate=2e6))
    assert recording.sample_rate is None and "fs = 1e+06" in recording.warnings[0]


def test_scalars_alone_are_no_recording(save, refusal):
    assert "no array" in refusal(save(fs=1e6))
