import gzip
import os
import sys
import threading

import numpy as np
import pytest

import rfsense
from rfsense.recordings import write_recording


@pytest.fixture
def writer(monkeypatch):
    """The writing end of a pipe that is standard input."""
    read_end, write_end = os.pipe()
    with os.fdopen(read_end) as stdin, os.fdopen(write_end, "wb", buffering=0) as end:
        monkeypatch.setattr(sys, "stdin", stdin)
        before = set(threading.enumerate())
        yield end
        end.close()
        # A reader that outlived its pipe would drain the next test's, which gets the same descriptor.
        for thread in set(threading.enumerate()) - before:
            thread.join(5)


def send(writer, data):
    def write():
        with writer:
            writer.write(data)

    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    return thread


def test_samples_come_while_the_writer_stalls_even_inside_a_sample(writer, iq):
    recording = rfsense.open("-", format="cf32", sample_rate=1e3)
    assert recording.samples is None and recording.duration_s is None
    blocks, data = recording.blocks(1 << 20), iq.tobytes()
    writer.write(data[:83])
    np.testing.assert_array_equal(next(blocks), iq[:10])
    writer.write(data[83:165])
    np.testing.assert_array_equal(next(blocks), iq[10:20])
    writer.close()
    assert list(blocks) == []
    assert "5 byte" in recording.warnings[0]


def test_a_fast_writer_loses_nothing_and_blocks_keep_their_limit(writer, rng):
    codes = rng.normal(0, 300, (700_001, 2)).astype("<i2")
    send(writer, codes.tobytes())
    blocks = list(rfsense.open("-", format="cs16").blocks(30_011, raw=True))
    assert max(map(len, blocks)) <= 30_011
    np.testing.assert_array_equal(np.concatenate(blocks), codes)


@pytest.mark.parametrize("extension", ["wav", "npy", "sigmf", "csv"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_containers_need_no_format(writer, tmp_path, iq, extension, pack):
    write_recording(tmp_path / f"x.{extension}", iq, sample_rate=1e3)
    send(writer, pack((tmp_path / f"x.{extension}").read_bytes()))
    np.testing.assert_allclose(rfsense.open("-"), iq, rtol=1e-7)


@pytest.mark.parametrize(
    ("extension", "format", "cause"),
    [("cf64", None, "`format`"), ("cf64", "cu8", "look like cf64"), ("wav", "cs16", "contents are wav")],
)
def test_a_missing_or_wrong_format(writer, tmp_path, iq, extension, format, cause):
    write_recording(tmp_path / f"x.{extension}", iq, sample_rate=1e3)
    send(writer, (tmp_path / f"x.{extension}").read_bytes()).join()
    with pytest.raises(rfsense.InputError, match=cause):
        rfsense.open("-", format=format).read()


@pytest.mark.parametrize("format", [None, "cu8"])
def test_an_empty_pipe(writer, format):
    writer.close()
    with pytest.raises(rfsense.InputError, match="empty"):
        rfsense.open("-", format=format).read()


def test_a_pipe_cannot_be_sliced(writer):
    with pytest.raises(rfsense.InputError, match="only once"):
        rfsense.open("-", format="cu8")[10:]


def test_a_named_pipe_takes_hints_from_its_name(tmp_path, iq):
    os.mkfifo(path := tmp_path / "live_433M_250k.cf32")
    threading.Thread(target=path.write_bytes, args=[iq.tobytes()], daemon=True).start()
    summary = rfsense.recordings.info(path)
    assert (summary.samples, summary.sample_rate) == (len(iq), 250e3)
