"""Trials of several detectors on the same draws, reduced chunk by chunk so that memory does not grow."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.stats.montecarlo.devices import resolve_device, to_host
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import count_above
from rfsense.studies.scenes.base import NOISE_ONLY, Scene, Statistic

#: Numbers drawn at a time, which fit in a core's cache, and in the largest chunk, a fraction of a second.
_BATCH_NUMBERS = 1 << 17
_CHUNK_NUMBERS = 1 << 24
_FIRST_CHUNK = 500


@dataclass(frozen=True)
class Scorer:
    """A scene and the statistics to compare. A *score* is a statistic times its sign: larger with a signal."""

    scene: Scene
    statistics: Mapping[str, Statistic]
    signs: Sequence[int]
    numbers: int
    device: Any = "cpu"

    def scores(self, rng: np.random.Generator, trials: int, snr_db: Sequence[float]) -> Iterator[Array]:
        """An array `(detectors, trials)` for each SNR."""
        for data in self.scene.draw(rng, trials, snr_db, resolve_device(self.device)):
            yield np.stack([self._score(index, data, trials) for index in range(len(self.signs))])

    def _score(self, index: int, data: Any, trials: int) -> Array:
        name, statistic = list(self.statistics.items())[index]
        values = to_host(statistic(*data) if isinstance(data, tuple) else statistic(data))
        if values.shape != (trials,) or values.dtype.kind not in "fiub":
            raise InputError(
                f"detector {name!r} gave {values.dtype} values of shape {values.shape} for {trials} trials; "
                "it must give one real number for each trial"
            )
        if np.isnan(values).any():
            raise InputError(f"detector {name!r} gave NaN; it must give a number in every trial")
        return np.multiply(values, self.signs[index], dtype=float)

    def try_out(self, snr_db: Sequence[float]) -> None:
        """Run a few trials here, so that a faulty scene or detector shows before any real work."""
        list(replace(self, device="cpu").scores(np.random.default_rng(0), 3, [NOISE_ONLY, *snr_db[:1]]))

    def batches(self, trials: int) -> list[int]:
        """The sizes in which one chunk is drawn."""
        size = max(_BATCH_NUMBERS // self.numbers, 8)
        return [min(size, trials - done) for done in range(0, trials, size)]

    def chunks(self, trials: int) -> Iterator[int]:
        """Chunk sizes that grow with the work done: short runs spread well, and long ones have few chunks.

        A longer run starts with the same chunks as a shorter one, so it resumes from it.
        """
        first = max(_FIRST_CHUNK, _BATCH_NUMBERS // self.numbers)
        largest = max(_CHUNK_NUMBERS // self.numbers, 1)
        done = 0
        while done < trials:
            size = min(max(first, done // 16), largest, trials - done)
            done += size
            yield size


def running_counts(
    runner: Runner, label: str, scorer: Scorer, snr_db: Sequence[float], thresholds: Array, trials: int
) -> Iterator[tuple[int, Array]]:
    """The trials so far, and the scores above each threshold as `(SNRs, detectors, thresholds)`."""
    done, total = 0, np.zeros((len(snr_db), *thresholds.shape), np.int64)
    work = partial(_count, scorer, tuple(snr_db), thresholds)
    for chunk in runner.stream(label, work, scorer.chunks(trials)):
        done += chunk["trials"]
        total += chunk["above"]
        if runner.progress:
            runner.progress(done, trials)
        yield done, total


def final_counts(
    runner: Runner, label: str, scorer: Scorer, snr_db: Sequence[float], thresholds: Array, trials: int
) -> Array:
    """The last of `running_counts`."""
    _, total = deque(running_counts(runner, label, scorer, snr_db, thresholds, trials), maxlen=1).pop()
    return total


def _count(
    scorer: Scorer, snr_db: Sequence[float], thresholds: Array, rng: np.random.Generator, trials: int
) -> dict[str, Any]:
    above = np.zeros((len(snr_db), *thresholds.shape), np.int64)
    for size in scorer.batches(trials):
        for counts, scores in zip(above, scorer.scores(rng, size, snr_db), strict=True):
            counts += [count_above(*pair) for pair in zip(scores, thresholds, strict=True)]
    return {"trials": trials, "above": above}


def largest_null_scores(runner: Runner, label: str, scorer: Scorer, trials: int, keep: int) -> Array:
    """The `keep` largest noise-only scores of each detector in `trials` trials, in falling order."""
    kept, done = np.empty((len(scorer.signs), 0)), 0
    for chunk in runner.stream(label, partial(_largest, scorer, keep / trials), scorer.chunks(trials)):
        kept = _top(np.hstack([kept, chunk["scores"]]), keep)
        done += chunk["trials"]
        if runner.progress:
            runner.progress(done, trials)
    return -np.sort(-kept)


def _largest(scorer: Scorer, share: float, rng: np.random.Generator, trials: int) -> dict[str, Any]:
    scores = np.hstack([next(scorer.scores(rng, size, [NOISE_ONLY])) for size in scorer.batches(trials)])
    # The chance that a chunk holds more of the overall largest than this is below 1e-30.
    return {"trials": trials, "scores": _top(scores, math.ceil(2 * share * trials) + 100)}


def _top(scores: Array, keep: int) -> Array:
    return scores if scores.shape[1] <= keep else np.partition(scores, -keep)[:, -keep:]
