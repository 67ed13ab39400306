"""The configuration of a TI mmWave radar: a ``.cfg`` of the SDK's commands, or mmWave Studio's JSON."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.recordings.faults import parsing

Places = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Board:
    """A board's antennas as the SDK's geometry tables give them: half wavelengths of azimuth and elevation.

    An echo's phase rises along both, so a raised transmitter has the *lower* elevation number.
    """

    transmitters: Places
    receivers: Places = ((0, 0), (1, 0), (2, 0), (3, 0))
    signs: tuple[int, ...] = (1, 1, 1, 1)
    lanes: int = 2


_RAISED_MIDDLE = ((0, 1), (2, 0), (4, 1))
BOARDS = {
    "xwr1243": Board(_RAISED_MIDDLE, lanes=4),
    "xwr1443": Board(_RAISED_MIDDLE, lanes=4),
    "xwr2243": Board(_RAISED_MIDDLE, lanes=4),
    "xwr1642": Board(((0, 0), (4, 0))),
    "xwr1843": Board(_RAISED_MIDDLE),
    "xwr1843aop": Board(((0, 0), (0, 1), (0, 2)), ((3, 0), (2, 0), (1, 0), (0, 0))),
    "xwr6843isk": Board(_RAISED_MIDDLE),
    "xwr6843aop": Board(((0, 0), (2, 2), (0, 2)), ((1, 1), (1, 0), (0, 1), (0, 0)), (1, -1, 1, -1)),
    "xwr6843ods": Board(((0, 0), (2, 0), (2, 2)), ((0, 0), (0, 1), (1, 1), (1, 0)), (1, -1, -1, 1)),
}
_FAMILIES = {"12": "1243", "14": "1443", "22": "2243", "16": "1642", "18": "1843", "64": "6843", "68": "6843"}
_DEVICE = re.compile(r"[aix]wr(\d\d)(?:\d\d|xx)[_ -]?(?:boost|isk)?[_ -]?(aop|ods)?", re.IGNORECASE)


@dataclass
class Configuration:
    """What is needed to read and scale a capture, in SI units. `turns` has each chirp's transmitter mask."""

    start_frequency: float
    slope: float
    idle_s: float
    adc_start_s: float
    ramp_s: float
    samples: int
    sample_rate: float
    turns: list[int]
    loops: int
    frames: int
    frame_s: float
    receivers: list[int]
    bits: int
    is_complex: bool
    q_first: bool = False
    interleaved: bool | None = None
    lanes: list[int] | None = None
    device: str | None = None
    commands: dict[str, list[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        counts = (self.samples, self.loops, len(self.receivers), len(self.turns), min(self.turns, default=0))
        if min(*counts, self.slope, self.sample_rate, self.ramp_s, self.frame_s) <= 0:
            raise InputError(
                "the configuration needs a positive slope, sample rate and frame period, and at least one "
                "sample, loop, receiver and transmitter"
            )
        scales = (self.start_frequency, self.slope, self.sample_rate, self.idle_s, self.ramp_s, self.frame_s)
        if not np.isfinite(np.concatenate([scales, *self.commands.values()])).all():
            raise InputError("the configuration has a number that is not finite; correct it")
        count = len(self.turns)
        period = next(n for n in range(1, count + 1) if self.turns[:n] * (count // n) == self.turns)
        self.turns, self.loops = self.turns[:period], self.loops * count // period
        if period > 1 and any(mask & (mask - 1) for mask in self.turns):
            raise InputError(
                "chirps that combine transmitters in different ways are not read; use one a chirp"
            )

    def board(self, wish: str | None) -> Board:
        """The board that is named, else the one that the configuration shows."""
        if named := wish or self.device:
            return choose(_board_name(named), BOARDS, "`board`")
        if self.interleaved is None and self.start_frequency > 70e9:
            raise InputError(f"the configuration does not name its board; give `board`: {', '.join(BOARDS)}")
        if self.interleaved:
            return BOARDS["xwr1443"]
        # On the other boards, the pair for azimuth is the first and the third.
        return BOARDS["xwr1642" if self.start_frequency > 70e9 and max(self.turns) < 4 else "xwr1843"]

    def array(self, board: Board) -> tuple[Any, Any]:
        """``(antennas, 2)`` positions in wavelengths, and the ``(antennas,)`` factors that calibrate them."""
        senders = [(mask & -mask).bit_length() - 1 for mask in self.turns]
        if max(senders) >= len(board.transmitters):
            raise InputError(
                f"the configuration uses transmitter {max(senders) + 1}, which this board lacks; check `board`"
            )
        pairs = [(tx, rx) for tx in senders for rx in self.receivers]
        index = [4 * tx + rx for tx, rx in pairs]
        places = np.array([np.add(board.transmitters[tx], board.receivers[rx]) for tx, rx in pairs])
        factors = np.array([board.signs[rx] for _, rx in pairs], complex)
        stated = {
            name: np.array(values) for name, values in self.commands.items() if len(values) > max(index)
        }
        if "antGeometry0" in stated and "antGeometry1" in stated:
            places = -np.column_stack([stated["antGeometry0"][index], stated["antGeometry1"][index]])
        measured = np.array(self.commands.get("compRangeBiasAndRxChanPhase", [0])[1:])
        measured = measured[:-1:2] + 1j * measured[1::2]
        is_measured = len(measured) > max(index) and np.any(measured != 1)
        if "antPhaseRot" in stated:
            factors = stated["antPhaseRot"][index] * (measured[index] if is_measured else 1 + 0j)
        elif is_measured:  # the measurement includes the board's signs
            factors = measured[index]
        return places / 2, factors

    @property
    def range_bias(self) -> float:
        return self.commands.get("compRangeBiasAndRxChanPhase", [0.0])[0]


def _board_name(text: str) -> str:
    found = _DEVICE.search(text)
    if not found or found[1] not in _FAMILIES:
        return text
    chip = _FAMILIES[found[1]]
    return f"xwr{chip}{(found[2] or 'isk' * (chip == '6843')).lower()}"


def parse(text: str) -> Configuration:
    """Read either kind of configuration."""
    with parsing("mmWave configuration"):
        return _from_studio(json.loads(text)) if text.lstrip().startswith("{") else _from_commands(text)


def _bits_set(mask: float) -> list[int]:
    return [bit for bit in range(4) if int(mask) >> bit & 1]


def _turns(
    chirps: list[tuple[float, float, float, float]], first: float, last: float
) -> tuple[list[int], int]:
    """The transmitter masks of a loop and its profile, from ``(first, last, profile, mask)`` of each entry."""
    used = []
    for index in range(int(first), min(int(last), 511) + 1):
        defined = [chirp for chirp in chirps if chirp[0] <= index <= chirp[1]]
        if not defined:
            raise InputError(
                f"the configuration's frame uses chirp {index}, which it does not define; add it"
            )
        used.append(defined[-1])
    if len({chirp[2] for chirp in used}) != 1:
        raise InputError("the configuration's frame does not have exactly one chirp profile; record with one")
    return [int(chirp[3]) for chirp in used], int(used[0][2])


def _from_commands(text: str) -> Configuration:
    lines: dict[str, list[list[float]]] = {}
    for line in text.splitlines():
        name, *words = line.partition("%")[0].split() or [""]
        if words and all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", word, re.IGNORECASE) for word in words):
            lines.setdefault(name, []).append(list(map(float, words)))
    last = {name: entries[-1] for name, entries in lines.items()}
    stream = last.get("lvdsStreamCfg", [0, 0, 0, 0])
    for cause, is_used in {
        "advanced frames": last.get("dfeDataOutputMode", [1])[0] != 1,
        "binary phase modulation": last.get("bpmCfg", [0, 0])[1],
        "headers or other data among the samples (lvdsStreamCfg)": stream[1] or stream[2] > 1 or stream[3],
    }.items():
        if is_used:
            raise InputError(f"the configuration uses {cause}; such captures are not read, so record without")
    if missing := [name for name in ("channelCfg", "profileCfg", "chirpCfg", "frameCfg") if name not in last]:
        raise InputError(f"the configuration has no {missing[0]} line; give the .cfg that the radar was sent")
    frame, adc, buffer = last["frameCfg"], last.get("adcCfg", [2, 1]), last.get("adcbufCfg")
    turns, number = _turns([(*chirp[:3], chirp[7]) for chirp in lines["chirpCfg"]], *frame[:2])  # type: ignore[misc]
    profile = {entry[0]: entry for entry in lines["profileCfg"]}[number]
    platform = re.search(r"Platform:\s*(\S+)", text)
    return Configuration(
        start_frequency=profile[1] * 1e9,
        idle_s=profile[2] * 1e-6,
        adc_start_s=profile[3] * 1e-6,
        ramp_s=profile[4] * 1e-6,
        slope=profile[7] * 1e12,
        samples=int(profile[9]),
        sample_rate=profile[10] * 1e3,
        turns=turns,
        loops=int(frame[2]),
        frames=int(frame[3]),
        frame_s=frame[4] * 1e-3,
        receivers=_bits_set(last["channelCfg"][0]),
        bits=12 + 2 * int(adc[0]),
        is_complex=adc[1] in (1, 2),
        q_first=bool(buffer and buffer[-3]),  # later SDKs put a subframe's number first
        interleaved=None if buffer is None else not buffer[-2],
        device=platform[1] if platform else None,
        commands=last,
    )


def _from_studio(document: Any) -> Configuration:
    if len(document.get("mmWaveDevices", ())) != 1:
        raise InputError("it does not describe one radar; give the .mmwave.json that mmWave Studio exports")

    def number(value: Any) -> int:
        return int(value, 0) if isinstance(value, str) else int(value)

    device = document["mmWaveDevices"][0]
    radio, capture = device["rfConfig"], device.get("rawDataCaptureConfig", {})
    if "rlFrameCfg_t" not in radio or radio.get("waveformType") in ("advancedFrameChirp", "continuousWave"):
        raise InputError(
            "the configuration uses advanced frames or a continuous wave, which are not read; use plain frames"
        )
    if number(capture.get("rlDevDataPathCfg_t", {}).get("transferFmtPkt0", 1)) != 1:
        raise InputError("the capture holds other data among the samples; record with ADC_ONLY packets")
    frame, adc, order = radio["rlFrameCfg_t"], radio["rlAdcOutCfg_t"]["fmt"], capture["rlDevDataFmtCfg_t"]
    chirps = [entry["rlChirpCfg_t"] for entry in radio["rlChirps"]]
    turns, used = _turns(
        [(c["chirpStartIdx"], c["chirpEndIdx"], c["profileId"], number(c["txEnable"])) for c in chirps],
        frame["chirpStartIdx"],
        frame["chirpEndIdx"],
    )
    profiles = [entry["rlProfileCfg_t"] for entry in radio["rlProfiles"]]
    profile = {each["profileId"]: each for each in profiles}[used]
    lanes = capture.get("rlDevLaneEnable_t", {}).get("laneEn")
    return Configuration(
        start_frequency=profile["startFreqConst_GHz"] * 1e9,
        idle_s=profile["idleTimeConst_usec"] * 1e-6,
        adc_start_s=profile["adcStartTimeConst_usec"] * 1e-6,
        ramp_s=profile["rampEndTime_usec"] * 1e-6,
        slope=profile["freqSlopeConst_MHz_usec"] * 1e12,
        samples=number(profile["numAdcSamples"]),
        sample_rate=profile["digOutSampleRate"] * 1e3,
        turns=turns,
        loops=number(frame["numLoops"]),
        frames=number(frame["numFrames"]),
        frame_s=frame["framePeriodicity_msec"] * 1e-3,
        receivers=_bits_set(number(radio["rlChanCfg_t"]["rxChannelEn"])),
        bits=12 + 2 * number(adc["b2AdcBits"]),
        is_complex=number(adc["b2AdcOutFmt"]) in (1, 2),
        q_first=bool(number(order["iqSwapSel"])),
        interleaved=not number(order["chInterleave"]),
        lanes=None if lanes is None else _bits_set(number(lanes)),
    )
