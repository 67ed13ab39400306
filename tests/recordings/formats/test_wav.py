import struct
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile

import rfsense

CODES = np.random.default_rng(1).integers(-3000, 3000, (2048, 2), dtype="<i2")
DATA, EXPECTED = CODES.tobytes(), CODES @ [1, 1j] / 32768


@pytest.fixture
def opened(tmp_path):
    def open_bytes(content):
        (tmp_path / "x.wav").write_bytes(content)
        return rfsense.open(tmp_path / "x.wav")

    return open_bytes


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(
    ("format", "endian"), [("WAV", "FILE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]
)
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_agrees_with_libsndfile(tmp_path, rng, subtype, format, endian, channels):
    soundfile.write(
        path := tmp_path / "x.wav", rng.uniform(-1, 1, (333, channels)), 96000, subtype, endian, format
    )
    frames = soundfile.read(path)[0]
    expected = frames if channels == 1 else (frames.reshape(333, -1, 2) @ [1, 1j]).T.squeeze()
    recording = rfsense.open(path)
    np.testing.assert_allclose(recording.read(), expected, atol=1e-9)
    assert (recording.sample_rate, recording.warnings) == (96000, [])


@pytest.mark.parametrize("pad", [True, False])
def test_other_chunks_around_the_data(riff, opened, pad):
    before = riff.chunk(b"JUNK", b"odd", pad=pad) + riff.fmt() + riff.chunk(b"Xtra", b"data!", pad=pad)
    after = riff.chunk(b"LIST", b"INFOdata!") + riff.chunk(b"mine", b"12")
    recording = opened(riff.file(before, riff.chunk(b"data", DATA), after))
    np.testing.assert_array_equal(recording, EXPECTED)
    assert recording.warnings == []


@pytest.mark.parametrize("trailer", [b"TAG" + bytes(125), bytes(468)])
def test_tags_and_padding_after_the_file(riff, opened, trailer):
    np.testing.assert_array_equal(
        opened(riff.file(riff.fmt(), riff.chunk(b"data", DATA)) + trailer), EXPECTED
    )


@pytest.mark.parametrize("size", [0, 400, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("has_list", [False, True])
def test_a_wrong_length_field(riff, opened, size, has_list):
    after = riff.chunk(b"LIST", b"INFO") * has_list
    recording = opened(riff.file(riff.fmt(), riff.chunk(b"data", DATA, size), after, size=size))
    np.testing.assert_array_equal(recording, EXPECTED)
    assert "header gives" in recording.warnings[0]


@pytest.mark.parametrize("is_rf64", [False, True])
def test_past_four_gigabytes(riff, tmp_path, is_rf64):
    size = 2**32 + 2 * len(DATA)
    sizes = riff.chunk(b"ds64", struct.pack("<QQQI", 0, size, size // 4, 0)) * is_rf64
    header = riff.file(sizes, riff.fmt(), riff.chunk(b"data", b"", 2**32 - 1 if is_rf64 else size % 2**32))
    with (tmp_path / "x.wav").open("wb") as file:
        file.write(header.replace(b"RIFF", b"RF64") if is_rf64 else header)
        file.seek(size - len(DATA), 1)
        file.write(DATA + riff.chunk(b"LIST", b"INFO"))
    recording = rfsense.open(tmp_path / "x.wav")
    assert recording.samples == size // 4
    np.testing.assert_array_equal(recording[-len(EXPECTED) :], EXPECTED)


def test_kiwisdr_chunks_are_joined_even_if_the_last_is_cut(riff, opened):
    chunks = [
        riff.chunk(b"kiwi", bytes(10)) + riff.chunk(b"data", DATA[i : i + 2048]) for i in range(0, 8192, 2048)
    ]
    np.testing.assert_array_equal(opened(riff.file(riff.fmt(), *chunks))[500:1500], EXPECTED[500:1500])
    np.testing.assert_array_equal(opened(riff.file(riff.fmt(), *chunks)[:-401]), EXPECTED[:-101])


def test_tuning_and_time_from_sdr_programs(riff, opened):
    auxi = struct.pack("<8H16xI128x", 2020, 9, 1, 7, 18, 40, 33, 250, 88_110_000)
    recording = opened(riff.file(riff.fmt(), riff.chunk(b"auxi", auxi), riff.chunk(b"data", DATA)))
    assert recording.center_frequency == 88.11e6
    assert recording.start_time == datetime(2020, 9, 7, 18, 40, 33, 250_000, UTC)
    xml = '<?xml version="1.0"?><Definition RadioCenterFreq="7100000"/>'.encode("utf-16-le")
    recording = opened(riff.file(riff.fmt(), riff.chunk(b"data", DATA), riff.chunk(b"auxi", xml)))
    assert recording.center_frequency == 7.1e6


def recorded(riff, path, auxi):
    path.write_bytes(riff.file(riff.fmt(), riff.chunk(b"auxi", auxi), riff.chunk(b"data", DATA)))
    return rfsense.open(path)


@pytest.mark.parametrize(
    ("name", "field", "tuning"),
    [
        ("x_5800000000Hz", 5_800_000_000 % 2**32, 5.8e9),
        ("x_10.5GHz", 10_489_550_000 % 2**32, 10_489_550_000),
        ("x_5800000kHz", 2**32 - 1, 5.8e9),
        ("x_433MHz", 433_920_000, 433.92e6),
        ("x_5800123456Hz", 5_800_123_456 % 2**32, 5_800_123_456),
        ("x", 5_800_000_000 % 2**32, 5.8e9),
        ("x", 832_344_126, 832_344_126),
        ("wifi_5GHz", 5_800_000_000 % 2**32, 5.8e9),
        ("wifi_5.8GHz", 5_740_000_000 % 2**32, 5.74e9),
        ("wifi_5GHz_SDRSharp_20240305_101112Z_5800123456Hz_IQ", 5_800_123_456 % 2**32, 5_800_123_456),
    ],
)
def test_a_tuning_past_32_bits(riff, tmp_path, name, field, tuning):
    assert recorded(riff, tmp_path / f"{name}.wav", struct.pack("<32xI32x", field)).center_frequency == tuning


@pytest.mark.parametrize("field", [739_750_000, 739_750_123, 1_410_000_000])
def test_a_band_in_the_name_does_not_replace_the_tuning(riff, tmp_path, field):
    recording = recorded(riff, tmp_path / "qo100_10GHz.wav", struct.pack("<32xI32x", field))
    assert recording.center_frequency == field
    assert "name says 10,000,000,000 Hz" in recording.warnings[0]


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize(
    "name", ["audio_137100000Hz_14-32-11_05-03-2024", "gqrx_20240305_101112_137100000", "noaa_137.1MHz"]
)
def test_equal_channels_are_real_audio_without_a_tuning(tmp_path, name, subtype):
    soundfile.write(path := tmp_path / f"{name}.wav", CODES[:, [0, 0]], 48000, subtype)
    recording, left = rfsense.open(path), soundfile.read(path)[0][:, 0]
    np.testing.assert_array_equal(recording, left)
    assert (recording.dtype.kind, recording.center_frequency) == ("f", None)
    assert "left and right channels are equal" in recording.warnings[0]
    assert rfsense.open(path, center_frequency=7e6).center_frequency == 7e6
    insisted = rfsense.open(path, var="I,Q")
    np.testing.assert_array_equal(insisted, left * (1 + 1j))
    assert insisted.warnings == []


@pytest.mark.parametrize(("columns", "kind"), [([0, 0], "f"), ([0, 1], "c")])
def test_a_short_sound_in_silence_tells_audio_from_iq(tmp_path, columns, kind):
    frames = np.zeros((400_000, 2), "<i2")
    soundfile.write(path := tmp_path / "x.wav", frames, 48000)
    assert rfsense.open(path).dtype.kind == "c"
    frames[310_000 : 310_000 + len(CODES)] = CODES[:, columns]
    soundfile.write(path, frames, 48000)
    assert rfsense.open(path).dtype.kind == kind


def test_a_name_that_says_audio(tmp_path):
    soundfile.write(path := tmp_path / "HDSDR_20240305_101112Z_7100kHz_AF.wav", CODES[:, 0], 48000)
    mono = rfsense.open(path)
    assert (mono.center_frequency, mono.start_time.hour, mono.warnings) == (None, 10, [])
    assert rfsense.open(path.rename(tmp_path / "ft8_14074kHz.wav")).center_frequency == 14.074e6
    soundfile.write(path, CODES, 48000)
    stereo = rfsense.open(path)
    assert stereo.dtype.kind == "c"
    assert "name says audio" in stereo.warnings[0]


def test_a_high_tuning_is_written_too(tmp_path):
    rfsense.recordings.write_recording(tmp_path / "x.wav", EXPECTED, sample_rate=1e3, center_frequency=5.8e9)
    assert rfsense.open(tmp_path / "x.wav").center_frequency == 5.8e9
    assert soundfile.info(tmp_path / "x.wav").frames == len(EXPECTED)


def test_local_time_is_not_taken_for_utc(riff, tmp_path):
    local, utc = (2023, 7, 1, 3, 14, 30, 5, 0), datetime(2023, 7, 3, 12, 30, 5, tzinfo=UTC)
    sdrangel = struct.pack("<8H16xII124x", *local, 10**8, 48000)
    assert recorded(riff, tmp_path / "rec0_2023-07-03T12_30_05_000.wav", sdrangel).start_time == utc
    assert recorded(riff, tmp_path / "renamed.wav", sdrangel).start_time is None
    other = struct.pack("<16HI128x", *local, *local, 10**8)
    assert recorded(riff, tmp_path / "x_20230703_123005Z.wav", other).start_time == utc


def test_sdr_console_gives_the_time(riff, tmp_path):
    xml = '<?xml version="1.0"?><Definition RadioCenterFreq="10489550000" UTCSeconds="1579485024"/>'
    recording = recorded(riff, tmp_path / "x.wav", xml.encode("utf-16-le"))
    assert recording.center_frequency == 10_489_550_000
    assert recording.start_time == datetime(2020, 1, 20, 1, 50, 24, tzinfo=UTC)


def test_refusals(riff, opened):
    data = riff.chunk(b"data", DATA)
    for chunks, cause in [
        (riff.fmt(), "no data chunk"),
        (data, "no format chunk"),
        (riff.fmt(code=6, bits=8) + data, "not plain PCM"),
        (riff.fmt(channels=0) + data, "contradicts"),
        (riff.fmt() + riff.chunk(b"data", b"") + riff.chunk(b"LIST", b"INFO"), "empty"),
    ]:
        with pytest.raises(rfsense.InputError, match=cause):
            opened(riff.file(chunks))
