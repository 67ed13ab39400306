"""The files of presence sensors, as their makers' tools save them."""

import lzma
import struct

import numpy as np
import pytest
from scipy.io import savemat

import rfsense

RNG = np.random.default_rng(2)
CSI = RNG.integers(-100, 100, (12, 64)) + 1j * RNG.integers(-100, 100, (12, 64))
PULSE = np.exp(-0.5 * ((np.arange(40) - 20) / 4) ** 2)


@pytest.fixture
def opened(tmp_path):
    def write_and_open(name, content):
        (tmp_path / name).write_bytes(content)
        return rfsense.open(tmp_path / name)

    return write_and_open


def floats(*parts):
    return np.concatenate(parts).astype("<f4").tobytes()


def test_xethru_baseband_with_a_lost_and_a_cut_frame(opened):
    frames = [
        struct.pack("<IIffff", n, 40, 0.05, 2.9e9, 7.29e9, 0.3) + floats(n * PULSE, -PULSE)
        for n in (1, 2, 3, 5, 6)
    ]
    recording = opened("x.dat", b"".join(frames)[:-10])
    np.testing.assert_allclose(recording.read(), np.outer([1, 2, 3, 5], PULSE) - 1j * PULSE, rtol=1e-6)
    assert recording.metadata["frame_number"].tolist() == [1, 2, 3, 5]
    assert recording.metadata["range_m"][[0, 10]] == pytest.approx([0.3, 0.8])
    assert "cut short" in recording.warnings[0]


def test_xethru_plain_frames_are_a_carrier_or_two_halves(opened):
    carrier = PULSE * np.cos(2 * np.pi * 0.3125 * np.arange(40))
    for values, expected in ((carrier, carrier), (np.r_[PULSE, -PULSE], PULSE * (1 - 1j))):
        content = b"".join(struct.pack("<III", 0, n, len(values)) + floats(values) for n in range(4))
        np.testing.assert_allclose(opened("x.dat", content)[0], expected, atol=1e-6)


def test_pulson_keeps_the_raw_scans(tmp_path):
    scans = [(1000 + 50 * (n // 2), 1 + 3 * (n % 2), n * PULSE) for n in range(8)]
    savemat(tmp_path / "log.mat", {"scn": np.array(scans, [("Tstmp", "O"), ("Nfilt", "O"), ("scn", "O")])})
    recording = rfsense.open(tmp_path / "log.mat")
    np.testing.assert_allclose(recording.read(), np.outer([0, 2, 4, 6], PULSE))
    assert recording.metadata["frame_time_s"] == pytest.approx([0, 0.05, 0.1, 0.15])


@pytest.mark.parametrize(
    "line",
    [
        'CSI_DATA,1,{mac},{asides},{tick},0,67,0,128,1,"[{commas}]"',
        "CSI_DATA,AP,{mac},{asides},{tick},0,67,0,0,1.5,128,[{spaces} ]",
        'CSI_DATA,7,{mac},-23,11,-96,32,4,11,{tick},47,0,128,0,"[{commas}]"\r',
    ],
)
def test_esp32_keeps_one_sender_over_the_wrap_of_its_clock(opened, line):
    lines = ["I (312) boot: ready"]
    for number, packet in enumerate(CSI):
        numbers = [str(int(value)) for value in np.c_[packet.imag, packet.real].ravel()]
        tick, mac = (2**32 - 30_000 + 10_000 * number) % 2**32, "aa:01" if number else "bb:02"
        fields = {"asides": ",".join("0" * 15), "commas": ",".join(numbers), "spaces": " ".join(numbers)}
        # The parts of an aggregated packet are logged once each.
        lines += [line.format(mac=mac, tick=tick, **fields)] * (1 + number % 2)
    recording = opened("log.csv", "\n".join(lines).encode())
    np.testing.assert_array_equal(recording.read(), CSI[1:, 2:])
    assert recording.metadata["frame_time_s"] == pytest.approx(np.arange(11) / 100)
    assert recording.metadata["sensor"] == "csi"


@pytest.mark.parametrize("mark", [b"\x11\x11\x11\x11", b"\x11\x11\xc4\x08"])
def test_nexmon(opened, mark):
    content = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for number, packet in enumerate(CSI):
        payload = mark + bytes(6) + struct.pack("<4H", number, 0, 0x1006, 0x65)
        frame = bytes(42) + payload + np.c_[packet.real, packet.imag].astype("<i2").tobytes()
        content += struct.pack("<4I", 100, 20_000 * number, len(frame), len(frame)) + frame
    recording = opened("log.pcap", content[:-5])
    np.testing.assert_array_equal(recording.read(), CSI[:-1])
    assert recording.metadata["frame_time_s"][-1] == pytest.approx(0.2)
    with pytest.raises(rfsense.InputError, match="no packet with channel state"):
        opened("other.pcap", content[:24])


@pytest.mark.parametrize(("chip", "code"), [("4339", 1), ("43455c0", 0xA6DC), ("4358", 3), ("4366c0", 0x6A)])
@pytest.mark.parametrize(("megahertz", "padding"), [(20, 0), (80, 0), (80, 26), (80, 52)])
def test_each_nexmon_chip_equals_what_csiread_reads_from_the_file(
    tmp_path, rng, chip, code, megahertz, padding
):
    import csiread

    packets = [
        bytes(6)
        + b"NEXMON"
        + bytes(30)
        + b"\x11" * 4
        + struct.pack("<6x4H", number, 0, 0x1006, code)
        + rng.bytes(megahertz * 64 // 5)
        for number in range(4)
    ]
    for name, extra in (("plain.pcap", 0), ("padded.pcap", padding)):
        records = (
            struct.pack("<4I", 100, 20_000 * number, *[len(packet) + extra] * 2) + packet + bytes(extra)
            for number, packet in enumerate(packets)
        )
        (tmp_path / name).write_bytes(
            struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(records)
        )
    peer = csiread.Nexmon(str(tmp_path / "plain.pcap"), chip, megahertz, if_report=False)
    peer.read()
    np.testing.assert_array_equal(rfsense.open(tmp_path / "padded.pcap"), peer.csi)


def test_an_intel_log_equals_what_csiread_reads_from_the_file(data, tmp_path):
    import csiread

    path = tmp_path / "log.dat"
    path.write_bytes(lzma.decompress((data / "breathing/intel5300_person.dat.xz").read_bytes()))
    peer = csiread.Intel(str(path), if_report=False)
    peer.read()
    np.testing.assert_array_equal(rfsense.open(path), peer.csi.transpose(0, 2, 3, 1).reshape(-1, 6, 30))


@pytest.mark.parametrize(
    ("name", "shape", "frame_rate"),
    [
        ("corner-reflector", (113, 1, 74), 50),
        ("smart_presence", (97, 16, 11), 12),
        ("a111-presence", (100, 64, 17), 35),
    ],
)
def test_acconeer_beside_calibration_arrays_in_several_sessions_and_the_a111(data, name, shape, frame_rate):
    recording = rfsense.open(data / "acconeer" / f"{name}.h5")
    assert (recording.shape, recording.metadata["frame_rate"]) == (shape, pytest.approx(frame_rate, rel=0.01))
    assert len(recording.metadata["range_m"]) == shape[-1]
    assert abs(recording.read().mean()) < 3000
    assert any("3 sets of frames" in warning for warning in recording.warnings) == (name == "smart_presence")
