import io
import struct
import tarfile
import zlib

import h5py
import numpy as np
import pytest

import rfsense


@pytest.fixture
def iq(rng):
    """Noise that fits every format's range."""
    return (0.1 * (rng.normal(size=3001) + 1j * rng.normal(size=3001))).astype(np.complex64)


@pytest.fixture
def pairs(iq):
    return np.stack([iq.real, iq.imag], axis=-1)


@pytest.fixture
def refusal():
    """The message with which a file is refused, on opening or reading. It must name the file and a fix."""

    def message(path, **options):
        with pytest.raises(rfsense.InputError) as caught:
            rfsense.open(path, **options).read()
        text = str(caught.value)
        assert text.startswith(f"{path}: ") and "; " in text
        return text.removeprefix(f"{path}: ")

    return message


class Riff:
    """Builds WAV files byte by byte."""

    @staticmethod
    def chunk(name, body, size=None, pad=True):
        size = len(body) if size is None else size
        return name + struct.pack("<I", size) + body + b"\0" * (len(body) % 2 * pad)

    def fmt(self, channels=2, bits=16, rate=48000, code=1):
        frame = channels * bits // 8
        return self.chunk(b"fmt ", struct.pack("<HHIIHH", code, channels, rate, rate * frame, frame, bits))

    def file(self, *chunks, size=None):
        return self.chunk(b"RIFF", b"WAVE" + b"".join(chunks), size, pad=False)


class Recorders:
    """Writes files as other programs and instruments do."""

    @staticmethod
    def tar(members, mode="w"):
        with tarfile.open(fileobj=(out := io.BytesIO()), mode=mode, format=tarfile.GNU_FORMAT) as archive:
            for name, content in members.items():
                (info := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(info, io.BytesIO(content))
        return out.getvalue()

    @staticmethod
    def sdriq(data, rate=48000, tuning=10**10, stamp=1_700_000_000, bits=16):
        header = struct.pack("<IQQI4x", rate, tuning, stamp, bits)
        return header + struct.pack("<I", zlib.crc32(header)) + data

    def iq_tar(self, data, **fields):
        fields = {
            "Clock": "6.5e+006",
            "Format": "complex",
            "DataType": "float32",
            "DataFilename": "d",
        } | fields
        elements = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        tuning = '<UserData><RohdeSchwarz><CenterFrequency unit="Hz">9e9</CenterFrequency></RohdeSchwarz></UserData>'
        xml = f'<?xml version="1.0"?><RS_IQ_TAR_FileFormat>{elements}{tuning}</RS_IQ_TAR_FileFormat>'
        return self.tar({"x.xml": xml.encode(), "d": data, "preview.xslt": b""})

    @staticmethod
    def digital_rf(channel, rows, index, second=1_700_000_000, **attributes):
        """One file of a channel sampled at 1 kHz. `index` has the milliseconds and the row of each block."""
        (channel / "2023-11-14T22-00-00").mkdir(parents=True, exist_ok=True)
        h5py.File(channel / "drf_properties.h5", "w").close()
        with h5py.File(path := channel / f"2023-11-14T22-00-00/rf@{second}.000.h5", "w") as file:
            file["rf_data"], file["rf_data_index"] = rows, np.uint64(index) + np.uint64([1000 * second, 0])
            file["rf_data"].attrs.update(
                {"sample_rate_numerator": 1000, "sample_rate_denominator": 1} | attributes
            )
        return path

    @staticmethod
    def sm2117(file, name, pairs, **attributes):
        """A dataset of `pairs`, ``(samples, channels, 2)``."""
        fields = [
            (f"Channel_{n + 1}", [("Real", pairs.dtype), ("Imag", pairs.dtype)])
            for n in range(pairs.shape[1])
        ]
        records = np.zeros(len(pairs), [*fields, ("BitField", "<u2")])
        for (field, _), channel in zip(fields, pairs.transpose(1, 2, 0), strict=True):
            records[field]["Real"], records[field]["Imag"] = channel
        file[name] = records
        file[name].attrs.update({"ITU-R data set class": "I/Q", "Sampling frequency (Hz)": 1e6} | attributes)


@pytest.fixture(scope="session")
def recorders():
    return Recorders()


@pytest.fixture(scope="session")
def riff():
    return Riff()
