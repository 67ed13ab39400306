"""Naming the transmitter of each burst and of a whole recording, or saying why not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.status import Status
from rfsense.core.tables import Table
from rfsense.core.types import Array, PathLike, Progress
from rfsense.emitters.bursts.segmentation import Place, Rows, Span, place_of
from rfsense.emitters.classify.strangers import DEFAULT_PFA
from rfsense.emitters.classify.waveform_check import OTHER_SIGNAL, only_noise, other_signals
from rfsense.emitters.enrollment import Enrollment, as_model
from rfsense.emitters.measurement import NO_SIGNAL
from rfsense.emitters.model import Model
from rfsense.learning.evaluation import class_scores
from rfsense.recordings import Recording, RecordingLike, annotation, as_recording

#: A second transmitter is reported once it has this share of the bursts.
_SECOND_SHARE = 0.15
#: The log p-value of a signal that is not of the enrolled kind.
_IMPOSSIBLE = -700.0


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Who sent something.

    Attributes:
        status: ``known``, ``unsure``, ``unknown`` for a stranger, or ``no-signal`` for a recording without bursts.
        emitter: The transmitter's name if it is known, and else None.
        nearest: The likeliest known transmitter, whatever the status.
        p_value: How often that transmitter itself would look as unlike its fingerprint; of a recording, the
            median over its bursts.
        scores: Higher is likelier. The highest is the logarithm of `p_value`, and the others lie below it by
            their log-likelihood ratio, or by the margin of the chosen classifier.
    """

    status: Status
    emitter: str | None
    nearest: str | None
    p_value: float | None
    scores: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Burst(Place, Verdict):
    """The verdict on a burst, record or CSI packet, and where it lies."""


@dataclass(frozen=True, kw_only=True)
class Identification(Result, Verdict):
    """The verdict on a whole recording, which is that of most of its ``bursts``."""

    source: str
    method: str
    pfa: float
    bursts: Sequence[Burst]
    model: Model = detail()
    features: Array = detail()

    def _answer(self) -> str:
        if not self.bursts:
            return "no signal"
        answer = self.emitter or f"{self.status}, nearest to {self.nearest}"
        return f"{answer} (p = {self.p_value:.2g}; unknown below {self.pfa:g})"

    def display_tables(self, most: int) -> list[Table]:
        """How many bursts had each answer, in at most ``most`` rows."""
        counts = Counter((burst.status, burst.nearest) for burst in self.bursts)
        rows = [(*answer, count) for answer, count in counts.most_common(most)]
        return [Table("Answers", ["status", "nearest", "bursts"], rows, len(counts))] * bool(rows)


def identify(
    model: Model | Enrollment | PathLike,
    recording: RecordingLike,
    sample_rate: float | None = None,
    *,
    pfa: float | None = None,
    annotate: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Identification:
    """Say which known transmitter sent each burst of a recording, and the recording as a whole.

    H0: a burst is from the likeliest known transmitter. H1: it is a stranger's. The statistic is the weighted
    sum of the features' Student log-densities about that transmitter's means. Its law under H0 is taken as a
    Gamma law, corrected by held-out recordings. Below `pfa` the answer is ``unknown``. It is ``known`` only if
    the burst fits well, fits no other transmitter, and shows features that set transmitters clearly apart.
    Otherwise it is ``unsure``.

    Args:
        model: What `enroll` returns, or the path of a saved model.
        recording: A path, what `rfsense.open` returns, or an array of the kind that was enrolled: ``(samples,)``,
            ``(records, samples)`` or ``(packets, subcarriers)``.
        sample_rate: Samples per second; by default, what the recording says.
        pfa: The rate of calling a known transmitter a stranger; 0.01 by default.
        annotate: Write a SigMF copy of the recording here, with each burst annotated. None by default.
        overwrite: Let that copy replace a file that is no earlier copy. False by default.
        jobs: Workers for long recordings; every core by default.
        progress: Called with the bursts done and the total. None by default.

    Returns:
        The answer for the recording, with one for each burst.

    >>> from rfsense.emitters import enroll, simulate
    >>> van, drone, stranger = simulate(transmitters=3, recordings=5, records=6).recordings.values()
    >>> known = enroll({"van": van[:4], "drone": drone[:4]})
    >>> identify(known, drone[4]).emitter, identify(known, stranger[0]).status
    ('drone', 'unknown')
    """
    pfa = check_pfa(DEFAULT_PFA if pfa is None else pfa)
    model, opened = as_model(model), as_recording(recording, sample_rate)
    instrument, rows = model.instrument, model.instrument.rows(opened)
    if annotate is not None:
        annotation.check_annotatable(opened, annotate, overwrite=overwrite)
        if opened.ndim > 1:
            raise InputError(
                "annotations mark stretches of one capture, not rows of an array; leave `annotate` out"
            )
    segments = instrument.locate(rows)
    remarks = instrument.tuning.remarks(opened) if segments.kind in ("iq", "real") else []
    verdict = Verdict(status=Status.NO_SIGNAL, emitter=None, nearest=None, p_value=None, scores={})
    features, bursts, doubts = np.empty((0, 0)), [], [NO_SIGNAL]
    if segments.records:
        batches = instrument.batches(rows, segments)
        features = instrument.measure(batches, segments.records, {"jobs": jobs, "progress": progress})
        model.check_width(features)
    if segments.records and not only_noise(model, features, rows, segments):
        verdicts, verdict, doubts = _judge(model, features, pfa, _clipped(rows, segments.records))
        bursts = [
            Burst(**vars(own), **vars(place_of(span, rows.recording, segments.kind)))
            for own, span in zip(verdicts, segments.records, strict=True)
        ]
    if annotate is not None:
        _save_annotations(opened, bursts, annotate, overwrite)
    return Identification(
        **vars(verdict),
        source=opened.source,
        method=instrument.recipe.method,
        pfa=pfa,
        bursts=bursts,
        model=model,
        features=features,
        warnings=(*opened.warnings, *remarks, *doubts),
    )


def _judge(
    model: Model, features: Array, pfa: float, clipped: Array
) -> tuple[list[Verdict], Verdict, list[str]]:
    """The verdicts on each burst and on all together, and the warnings."""
    names, classifier = model.transmitters, model.classifier
    scores = None if classifier is None else class_scores(classifier, features, classifier.predict(features))
    answers, scores = model.thresholds.judge(model.drift_model, features, pfa, scores)
    unlike = other_signals(model, features)
    answers.log_p[unlike], answers.status[unlike] = _IMPOSSIBLE, Status.UNKNOWN
    # Clipping adds flaws of its own, so a burst that fits nobody proves nothing.
    spoilt = clipped & (answers.status == Status.UNKNOWN)
    answers.status[spoilt] = Status.UNSURE

    def verdict(nearest: int, log_p: float, status: str, own: Array) -> Verdict:
        return Verdict(
            status=Status(status),
            emitter=names[nearest] if status == Status.KNOWN else None,
            nearest=names[nearest],
            p_value=float(np.exp(log_p)),
            scores=dict(zip(names, (own - own.max() + log_p).tolist(), strict=True)),
        )

    verdicts = list(map(verdict, *answers, scores))
    nearest, log_p, status = answers.vote()
    whole = verdict(nearest, log_p, status, scores[answers.nearest == nearest].mean(axis=0))
    doubts = _other_senders(verdicts, whole)
    if spoilt.any():
        doubts.append("the receiver clips, which hides the transmitter's flaws; lower its gain")
    if (unlike & ~clipped).any():
        doubts.append(OTHER_SIGNAL)
    return verdicts, whole, doubts


def _other_senders(verdicts: Sequence[Verdict], whole: Verdict) -> list[str]:
    """Warnings that the answer for the whole recording leaves out other transmitters, known or not."""
    least, warnings = max(_SECOND_SHARE * len(verdicts), 2), []
    others = Counter(each.emitter for each in verdicts if each.emitter and each.emitter != whole.emitter)
    if heard := sorted(name for name, count in others.items() if count >= least):
        warnings.append(f"it {'also holds' if whole.emitter else 'holds'} bursts of {', '.join(heard)}")
    strange = sum(each.status == Status.UNKNOWN for each in verdicts)
    if whole.emitter and strange >= least:
        warnings.append(f"{strange} of its bursts fit no known transmitter")
    return warnings


def _clipped(rows: Rows, spans: Sequence[Span]) -> Array:
    """Which bursts have more than one sample in a thousand at the recorder's full scale, if that is known."""
    if not (limit := rows.recording.full_scale):
        return np.zeros(len(spans), bool)
    return np.array(
        [np.mean(np.maximum(abs(x.real), abs(x.imag)) >= 0.99 * limit) > 1e-3 for x in map(rows.read, spans)]
    )


def _save_annotations(recording: Recording, bursts: Sequence[Burst], out: PathLike, overwrite: bool) -> None:
    annotations = (
        annotation.Annotation(
            burst.start,
            burst.count,
            burst.low_hz,
            burst.high_hz,
            burst.emitter or str(burst.status),
            f"nearest {burst.nearest}, p = {burst.p_value:.2g}",
        )
        for burst in bursts
    )
    annotation.annotate(recording, annotations, out, overwrite=overwrite)
