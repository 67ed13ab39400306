import struct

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


@pytest.fixture(scope="session")
def riff():
    return Riff()
