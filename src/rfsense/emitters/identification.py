"""Naming the transmitter of each burst and of a whole recording, or calling it a stranger."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.result import Result, detail
from rfsense.core.types import Array, PathLike, Progress
from rfsense.emitters.bursts.segmentation import Rows, Span
from rfsense.emitters.classify.strangers import DEFAULT_PFA, Calibration
from rfsense.emitters.classify.waveform_check import OTHER_SIGNAL, only_noise, other_signals
from rfsense.emitters.enrollment import Enrollment, as_model
from rfsense.emitters.measurement import NO_SIGNAL
from rfsense.emitters.model import Model
from rfsense.learning.evaluation import class_scores
from rfsense.recordings import annotation
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Recording

UNKNOWN = "unknown"
#: A second transmitter is reported once it has this share of the bursts.
_SECOND_SHARE = 0.15
#: The log p-value of a signal that is not of the enrolled kind.
_IMPOSSIBLE = -700.0


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Who sent something.

    Attributes:
        emitter: The transmitter's name, or None for a stranger.
        nearest: The likeliest known transmitter, even if it is a stranger.
        p_value: How often that transmitter itself would look as unlike its fingerprint.
        scores: Higher is likelier. The highest is the logarithm of `p_value`, and the others lie below it by
            their log-likelihood ratio, or by the margin of the chosen classifier.
    """

    emitter: str | None
    nearest: str | None
    p_value: float | None
    scores: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Burst(Verdict):
    """A burst, record or CSI packet. ``row`` counts along an array's leading axes, and is None without them."""

    row: int | None
    start: int
    count: int
    start_s: float | None
    end_s: float | None
    low_hz: float | None
    high_hz: float | None


@dataclass(frozen=True, kw_only=True)
class Identification(Verdict, Result):
    """The verdict on a whole recording. ``status`` is ``known``, ``unknown`` or ``no-signal``."""

    source: str
    method: str
    pfa: float
    status: str
    bursts: Sequence[Burst]
    model: Model = detail()
    features: Array = detail()


def identify(
    model: Model | Enrollment | PathLike,
    recording: Any,
    sample_rate: float | None = None,
    *,
    pfa: float | None = None,
    annotate: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Identification:
    """Say which known transmitter sent each burst of a recording, and the recording as a whole.

    H0: it is the likeliest of the known transmitters. H1: it is a stranger. A known transmitter is called a
    stranger with probability `pfa`, if its recordings differ no more than the enrolled ones did.

    Args:
        model: What `enroll` returns, or the path of a saved model.
        recording: An array, a path, or what `rfsense.open` returns, of the kind that was enrolled.
        sample_rate: Samples per second, if the recording does not say.
        pfa: 0.01 by default.
        annotate: Write a SigMF copy of the recording here, with each burst annotated.
        jobs: Processes for long recordings; every core by default.
        progress: Called with the bursts done and the total.

    >>> from rfsense.emitters import enroll, simulate
    >>> van, drone, stranger = simulate(transmitters=3, recordings=5, records=6).recordings.values()
    >>> known = enroll({"van": van[:4], "drone": drone[:4]})
    >>> identify(known, drone[4]).emitter, identify(known, stranger[0]).status
    ('drone', 'unknown')
    """
    pfa = check_pfa(DEFAULT_PFA if pfa is None else pfa)
    model, recording = as_model(model), as_recording(recording, sample_rate)
    instrument, rows = model.instrument, Rows(recording)
    if annotate is not None:
        annotation.check_annotatable(recording, annotate)
        if recording.ndim > 1:
            raise InputError(
                "annotations mark stretches of one capture, not rows of an array; leave --annotate out"
            )
    segments = instrument.locate(rows)
    remarks = instrument.tuning.remarks(recording) if segments.kind in ("iq", "real") else []
    features, bursts = np.empty((0, 0)), []
    verdict, status, doubts = (
        Verdict(emitter=None, nearest=None, p_value=None, scores={}),
        "no-signal",
        [NO_SIGNAL],
    )
    if segments.records:
        batches = instrument.batches(rows, segments)
        features = instrument.measure(batches, segments.records, {"jobs": jobs, "progress": progress})
        model.check_width(features)
    if segments.records and not only_noise(model, features, rows, segments):
        verdicts, verdict, doubts = _judge(model, features, pfa)
        timed = recording.sample_rate if segments.kind in ("iq", "real") else None
        bursts = [
            _burst(*pair, recording.ndim > 1, timed) for pair in zip(verdicts, segments.records, strict=True)
        ]
        status = UNKNOWN if verdict.emitter is None else "known"
    if annotate is not None:
        _save_annotations(recording, bursts, annotate)
    return Identification(
        **vars(verdict),
        source=recording.source,
        method=instrument.recipe.method,
        pfa=pfa,
        status=status,
        bursts=bursts,
        model=model,
        features=features,
        warnings=(*recording.warnings, *remarks, *doubts),
    )


def _judge(model: Model, features: Array, pfa: float) -> tuple[list[Verdict], Verdict, list[str]]:
    """The verdicts on each burst and on all together, and a warning if several transmitters were heard."""
    scores, log_p = model.gate.assess(features)
    if model.namer is not None:
        scores = class_scores(model.namer, features, model.namer.predict(features))
    unlike = other_signals(model, features)
    log_p[unlike] = _IMPOSSIBLE
    verdicts = _verdicts(model, scores, log_p, model.record_calibration, pfa)
    nearest = scores.argmax(axis=1)
    leader = int(np.bincount(nearest).argmax())
    # Bursts that fit another known transmitter and cannot be the leader's must not blur the leader's average.
    foreign = np.array([v.emitter is not None for v in verdicts]) & (nearest != leader)
    foreign &= model.record_calibration(log_p[:, leader]) < np.log(DEFAULT_PFA)
    others = Counter(verdicts[index].emitter for index in np.flatnonzero(foreign))
    heard = [str(name) for name, count in others.items() if count >= max(_SECOND_SHARE * len(verdicts), 2)]
    own = ~foreign if heard else np.ones(len(verdicts), bool)
    pooled_scores, pooled_p = model.gate.assess(features[own], np.zeros(own.sum()))
    if model.namer is not None:
        pooled_scores = scores[own].mean(axis=0, keepdims=True)
    if unlike.any():
        pooled_p[:] = _IMPOSSIBLE
    whole = _verdicts(model, pooled_scores, pooled_p, model.recording_calibration, pfa)[0]
    doubt = (
        f"it also holds bursts of {', '.join(sorted(heard))}; the answer for the file is for the most heard"
    )
    return verdicts, whole, [doubt] * bool(heard) + [OTHER_SIGNAL] * bool(unlike.any())


def _verdicts(
    model: Model, scores: Array, log_p: Array, calibration: Calibration, pfa: float
) -> list[Verdict]:
    names, best = model.transmitters, scores.argmax(axis=1)
    typical = calibration(log_p[np.arange(len(best)), best])
    shifted = scores - scores.max(axis=1, keepdims=True) + typical[:, None]
    return [
        Verdict(
            emitter=names[index] if p_value >= pfa else None,
            nearest=names[index],
            p_value=p_value,
            scores=dict(zip(names, row, strict=True)),
        )
        for index, p_value, row in zip(best, np.exp(typical).tolist(), shifted.tolist(), strict=True)
    ]


def _burst(verdict: Verdict, span: Span, has_rows: bool, rate: float | None) -> Burst:
    place = {"row": span.row if has_rows else None, "start": span.start, "count": span.stop - span.start}
    burst = Burst(**vars(verdict), **place, start_s=None, end_s=None, low_hz=None, high_hz=None)  # type: ignore[arg-type]
    if rate:
        burst = replace(burst, start_s=span.start / rate, end_s=span.stop / rate)
    return (
        replace(burst, low_hz=span.band[0] * rate, high_hz=span.band[1] * rate)
        if rate and span.band
        else burst
    )


def _save_annotations(recording: Recording, bursts: Sequence[Burst], out: PathLike) -> None:
    annotations = (
        annotation.Annotation(
            b.start,
            b.count,
            b.low_hz,
            b.high_hz,
            b.emitter or UNKNOWN,
            f"nearest {b.nearest}, p = {b.p_value:.2g}",
        )
        for b in bursts
    )
    annotation.annotate(recording, annotations, out)
