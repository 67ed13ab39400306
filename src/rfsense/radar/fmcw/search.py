"""Run the frame detector over a recording or a pipe."""

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.types import Array, Progress
from rfsense.radar.fmcw.frames import FEWEST_CHIRPS, FEWEST_RANGES, TAIL_START, FrameDetector, FrameResult
from rfsense.radar.gathering import Gatherer
from rfsense.radar.methods import DEFAULT_METHOD
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.diagnostics import measured_rates
from rfsense.radar.pipeline.overview import Overview
from rfsense.radar.results import RadarResult, Setup

_MOST_FRAME_TESTS = 1 << 27


def has_fmcw_frames(cube: Cube) -> bool:
    """Whether the cube's blocks are FMCW frames that are large enough."""
    return cube.radar.fmcw and cube.pulses >= FEWEST_CHIRPS and cube.ranges >= FEWEST_RANGES


def frame_shape(cube: Cube) -> tuple[int, int]:
    """The Dopplers and spatial frequencies tested."""
    return cube.pulses, cube.aperture.shape[0]


def search_frames(
    cube: Cube, pfa: float, gatherer: Gatherer, jobs: int | None, progress: Progress | None
) -> RadarResult:
    """Test frame after frame. No frame depends on another."""
    detector = FrameDetector(cube.pulses, len(cube.tested_ranges), cube.aperture, cube.calibration, pfa)
    if detector.tests > _MOST_FRAME_TESTS:
        raise InputError(f"a frame makes {detector.tests:,} tests, over {_MOST_FRAME_TESTS:,}; lower `cpi`")
    gatherer.check_rate(detector.tests * pfa)

    def work(numbered: tuple[int, Array]) -> FrameResult | None:
        return detector.detect(cube.corrected(numbered[1]), numbered[0])

    power, evidence = np.zeros((2, cube.pulses, cube.ranges), np.float32)
    overview = Overview(cube.ranges, 1, (cube.pulses, 1), max(pfa, TAIL_START))
    blocks, blank, dead = 0, 0, set[int]()
    # Threads would hold back a pipe's frames until later ones had come.
    for found in ordered_map(work, enumerate(cube.chirp_blocks()), jobs if cube.blocks > 1 else 1):
        blocks += 1
        if progress:
            progress(blocks, cube.blocks or None)
        if found is None:
            blank += 1
            continue
        tail = found.tail
        np.maximum(power, found.power, out=power)
        np.maximum.at(evidence, (tail["steering"] // cube.aperture.shape[0], tail["range"]), tail["evidence"])
        overview.count(tail["evidence"])
        gatherer.add(tail[tail["evidence"] > detector.threshold], found.targets)
        dead.update(found.dead_antennas)
    if blank == blocks:
        raise InputError("every sample is zero, or every chirp a constant; check the file")
    overview.hold_maps(np.fft.fftshift(power, axes=0).T, evidence.T)
    warnings = []
    if blank:
        warnings.append(f"{blank:,} frames hold only zeros and were not tested")
    if dead:
        warnings.append(
            f"dead channels (20 dB below the other antennas) were left out: antennas {sorted(dead)}"
        )
    tests = detector.tests * (blocks - blank)
    return gatherer.result(
        cube,
        blocks=blocks,
        tests=tests,
        warnings=warnings,
        by="snr",
        method=DEFAULT_METHOD,
        basis="approximate",
        pfa=pfa,
        steering_vectors=detector.tests // detector.cells,
        setup=Setup(chain="frames", cpi=cube.pulses, dimension=cube.antennas, window="hann"),
        measured_rates=measured_rates(overview, tests),
        overview=overview,
    )
