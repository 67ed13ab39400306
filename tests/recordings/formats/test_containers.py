import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

import rfsense
from rfsense.recordings.formats import matlab5
from rfsense.recordings.source import file_source
from rfsense.recordings.stores import whole


@pytest.mark.parametrize("dtype", [">c8", ">c16", ">f4", "<f2", ">i2", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_numpy_byte_and_axis_orders(tmp_path, dtype, order):
    values = np.arange(60).reshape(3, 4, 5).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "x.npz", values)
    for name in ("x.npy", "x.npz"):
        samples = rfsense.open(tmp_path / name).read()
        np.testing.assert_array_equal(samples, values)
        assert samples.dtype.isnative and samples.dtype.kind in "fc"


def test_pickles_are_never_loaded(tmp_path, iq, refusal):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    np.savez(tmp_path / "x.npz", x=iq, settings=np.array({"a": 1}))
    assert "pickled" in refusal(tmp_path / "x.npy")
    assert rfsense.open(tmp_path / "x.npz").metadata == {}


def test_a_cut_matrix_is_refused(tmp_path, refusal):
    np.save(path := tmp_path / "x.npy", np.ones((4, 100)))
    path.write_bytes(path.read_bytes()[:-9])
    assert "cut short" in refusal(path)


def test_a_workbook_is_named_as_such(tmp_path, refusal):
    with zipfile.ZipFile(tmp_path / "x.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert "as CSV" in refusal(tmp_path / "x.xlsx")


@pytest.mark.parametrize(
    "fields", [("r", "i"), ("re", "im"), ("real", "imag"), ("I", "Q"), ("Real", "Imaginary"), ("f0", "f1")]
)
@pytest.mark.parametrize("dtype", ["<i2", ">f4"])
def test_compound_types(tmp_path, pairs, fields, dtype):
    counts = (1000 * pairs).astype(dtype)
    records = counts.view([(field, dtype) for field in fields])[:, 0]
    np.save(tmp_path / "x.npy", records)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("run/iq", data=records, chunks=(100,), compression="gzip")
    for name in ("x.npy", "x.h5"):
        np.testing.assert_array_equal(rfsense.open(tmp_path / name)[7:2000:3], counts[7:2000:3] @ [1, 1j])


def test_hdf5_takes_the_nearest_attributes(tmp_path, iq):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.attrs.update(sample_rate=1.0, center_frequency=9e8, site="roof")
        for name, rate in (("run/a", 2.0), ("run/b", 3.0)):
            file.create_dataset(name, data=rate * iq).attrs["fs"] = rate
    for var in ("b", "run/b", "/run/b"):
        recording = rfsense.open(tmp_path / "x.h5", var=var)
        assert (recording.sample_rate, recording.center_frequency, recording.metadata["site"]) == (
            3,
            9e8,
            "roof",
        )
        np.testing.assert_array_equal(recording, 3 * iq)


def test_hdf5_reads_no_other_file(tmp_path, iq, refusal):
    iq.tofile(tmp_path / "other.bin")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", iq.shape, iq.dtype, external=tmp_path / "other.bin")
        file["link"] = h5py.ExternalLink("other.h5", "/x")
    assert "no array" in refusal(tmp_path / "x.h5")


def test_matlab_structs_and_cells(tmp_path, iq):
    cells = np.array([np.ones(3), np.arange(4.0)], object)
    scipy.io.savemat(tmp_path / "x.mat", {"rec": {"rx": {"data": iq}, "Fs": 2e6, "note": "roof"}, "c": cells})
    recording = rfsense.open(tmp_path / "x.mat")
    np.testing.assert_array_equal(recording, iq)
    assert (recording.variable, recording.sample_rate) == ("rec.rx.data", 2e6)
    assert recording.metadata["rec.note"] == "roof"
    np.testing.assert_array_equal(rfsense.open(tmp_path / "x.mat", var="c{2}"), np.arange(4))


def arrays_in(name, value):
    """The numeric arrays in what SciPy loaded, under MATLAB's names."""
    if type(value) is not np.ndarray:
        return
    if value.dtype.kind in "iufc":
        yield name, value.ravel() if value.ndim == 2 and 1 in value.shape else value
    elif value.dtype.hasobject:
        for index, item in enumerate(value.ravel(order="F"), 1):
            for field in value.dtype.names or ():
                yield from arrays_in(f"{name}{f'({index})' * (value.size > 1)}.{field}", item[field])
            if not value.dtype.names:
                yield from arrays_in(f"{name}{{{index}}}", item)


def test_files_written_by_matlab_read_as_scipy_reads_them():
    paths = list(Path(scipy.io.__file__).parent.glob("matlab/tests/data/test*_[567].[1345]*.mat"))
    if not paths:
        pytest.skip("this SciPy was installed without its sample files")
    compared = 0
    for path in paths:
        order = matlab5.BYTE_ORDERS[path.read_bytes()[126:128]]
        if "hdf5" not in path.name:
            ours = matlab5.variables(file_source(path, []), order)
            loaded = {name: value for name, value in scipy.io.loadmat(path).items() if name[0] != "_"}
            for name, array in (pair for item in loaded.items() for pair in arrays_in(*item)):
                if array.size:
                    np.testing.assert_array_equal(whole(ours[name]), array, strict=False)
                    compared += 1
    assert compared > 50


def test_matlab_version_4(tmp_path, iq):
    scipy.io.savemat(tmp_path / "x.mat", {"x": iq}, format="4")
    np.testing.assert_array_equal(rfsense.open(tmp_path / "x.mat"), iq)


@pytest.mark.parametrize("shape", [(3000, 1), (1, 3000), (30, 100), (3, 10, 100)])
def test_matlab_version_7_3(tmp_path, iq, shape):
    values = iq[:3000].reshape(shape)
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        for name, kind, stored in [
            ("s/x", "single", values.T.copy().view([("real", "f4"), ("imag", "f4")])),
            ("s/fs", "double", np.array([[5e6]])),
            ("note", "char", np.array([[ord(letter)] for letter in "roof"], np.uint16)),
        ]:
            file.create_dataset(name, data=stored).attrs["MATLAB_class"] = np.bytes_(kind)
    with (tmp_path / "x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    recording = rfsense.open(tmp_path / "x.mat")
    np.testing.assert_array_equal(recording.read(), values.squeeze())
    assert (recording.format, recording.variable, recording.sample_rate) == ("mat", "s.x", 5e6)
    assert recording.metadata["note"] == "roof"


@pytest.mark.parametrize("extension", ["mat", "npz", "h5"])
def test_a_cut_container_is_called_damaged(tmp_path, iq, refusal, extension):
    rfsense.recordings.write_recording(path := tmp_path / f"x.{extension}", iq)
    path.write_bytes(path.read_bytes()[:5000])
    assert "damaged" in refusal(path)


def test_a_large_compressed_chunk_is_not_unpacked_for_every_block(tmp_path, iq, monkeypatch):
    channels = iq[:3000].reshape(3, 1000)
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_dataset("iq", data=channels, compression="gzip", chunks=(2, 600))
    recording, reads, read = rfsense.open(path), [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *given: reads.append(given) or read(*given))
    np.testing.assert_array_equal(np.hstack(list(recording.blocks(7))), channels)
    assert len(reads) == 3  # the first chunks, both, and the last
    recording[1:, 700:800:3][:] = 0
    np.testing.assert_array_equal(recording[1:, 700:800:3], channels[1:, 700:800:3])
