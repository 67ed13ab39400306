import bz2
import gzip
import lzma
import struct
import subprocess
import zipfile
import zlib

import h5py
import numpy as np
import pytest

from rfsense.recordings import limits

ZEROS = bytes(8 << 20)


def sparse(path, head, size):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)


@pytest.fixture
def oversized(tmp_path, riff):
    """Small or sparse files that each ask for far more than a limit allows."""
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        (tmp_path / f"bomb.cu8.{suffix}").write_bytes(module.compress(ZEROS) * 1000)
    np.save(tmp_path / "axes.npy", np.zeros((1,) * 20))
    sparse(tmp_path / "header.npy", b"\x93NUMPY\x02\x00" + struct.pack("<I", 3 << 30), 4 << 30)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 3 << 30
    tag = zlib.compress(struct.pack("<II", 14, 3 << 30))
    (tmp_path / "bomb.mat").write_bytes(
        b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(tag)) + tag
    )
    with h5py.File(tmp_path / "unwritten.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), np.complex64, chunks=(100, 100))
    sparse(tmp_path / "header.sigmf-meta", b"{", 3 << 30)
    (tmp_path / "chunks.wav").write_bytes(riff.file(riff.chunk(b"JUNK", b"") * 100_000))
    (tmp_path / "columns.csv").write_bytes(b"1," * (limits.MAX_COLUMNS + 9))
    sparse(tmp_path / "line.csv", b"samples", 3 << 30)
    sparse(tmp_path / "size.csv", b"1,2\n", 5 << 30)
    return sorted(tmp_path.iterdir())


@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_memory_cap(oversized, command):
    capped = ["sh", "-c", 'ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 exec "$@"', "sh", *command, "info"]
    done = subprocess.run([*capped, *oversized], capture_output=True, text=True, timeout=120)
    messages = [line for line in done.stderr.splitlines() if line.startswith("rfsense: error")]
    assert (done.returncode, done.stdout, len(messages)) == (2, "", len(oversized)), done.stderr
    for path, message in zip(oversized, messages, strict=True):
        assert path.name in message and "over the limit" in message
