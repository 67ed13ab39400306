"""Learning known transmitters from their recordings."""

import os
from dataclasses import dataclass, replace
from typing import Unpack

from rfsense.core.errors import InputError
from rfsense.core.records import detail
from rfsense.core.status import Status
from rfsense.core.types import PathLike, Seed
from rfsense.emitters.classify.strangers import DEFAULT_PFA, Thresholds
from rfsense.emitters.evaluation import Evaluation, score, with_strangers
from rfsense.emitters.measurement import measure_sources
from rfsense.emitters.model import Model, load_model
from rfsense.emitters.recipe import Options
from rfsense.emitters.sources import Labelled, list_sources

_CHECKED_RECORDS = 24
_FIXED_BY_MODEL = ("method", "features", "classifier", "waveform", "record_length")


@dataclass(frozen=True, kw_only=True)
class Enrollment(Evaluation):
    """The `model`, with its held-out accuracy and warnings. `identify` takes either."""

    model: Model = detail()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model: never over one of the recordings, nor without ``overwrite`` over any but a model."""
        self.model.save(path, self.measurements.paths, overwrite)


def as_model(model: Model | Enrollment | PathLike) -> Model:
    """The model of an enrollment, or of a file."""
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    return model.model if isinstance(model, Enrollment) else model


def enroll(
    data: Labelled,
    *,
    add_to: Model | Enrollment | PathLike | None = None,
    seed: Seed = 0,
    **options: Unpack[Options],
) -> Enrollment:
    """Learn each transmitter's fingerprint, and how far it drifts between recordings.

    Args:
        data: A folder with a folder of recordings per transmitter, or a mapping from each name to a list of
            recordings. A recording is a raw capture, ``(records, samples)``, or CSI ``(packets, subcarriers)``.
        add_to: A model to extend, with new transmitters or new recordings of known ones. Its own recordings
            are not needed, and it is not changed. None by default.
        seed: For the folds behind the reported accuracy; 0 by default.
        **options: See `Options`.

    Returns:
        The model, with its held-out accuracy and how often it would name a stranger.

    >>> from rfsense.emitters import simulate
    >>> first, second, third = simulate(transmitters=3, recordings=2, records=5).recordings.values()
    >>> known = enroll({"van": first, "drone": second})
    >>> enroll({"mast": third}, add_to=known).model
    Model(hardware, ['drone', 'mast', 'van'])
    """
    base = None if add_to is None else as_model(add_to)
    if base and (fixed := [name for name in _FIXED_BY_MODEL if options.get(name) is not None]):
        raise InputError(f"the model that is added to has fixed `{fixed[0]}`; leave it out")
    measured = measure_sources(
        list_sources(data, bool(options.get("format"))), options, base.instrument if base else None
    )
    if base:
        base.check_width(measured.table.features)
        examples = {row + len(base.table.labels): record for row, record in measured.examples.items()}
        measured = replace(measured, table=base.table.joined(measured.table), examples=examples)
    result = with_strangers(score(data, measured, "recording", None, seed)[0], DEFAULT_PFA)[0]
    thresholds = Thresholds.learn(measured.instrument.recipe.drift_settings, measured.table)
    model = Model(measured.instrument, measured.table, thresholds, result.stranger_recordings_named)
    return Enrollment(**vars(replace(result, warnings=(*_unnamed(model), *result.warnings))), model=model)


def _unnamed(model: Model) -> list[str]:
    """A warning about the transmitters of which the model would not name even the enrolled records."""
    table = model.table.thinned(_CHECKED_RECORDS)
    answers, _ = model.thresholds.judge(
        model.drift_model, table.features, DEFAULT_PFA, recordings=table.recordings
    )
    is_named = answers.status == Status.KNOWN
    names = [name for name in model.transmitters if is_named[table.labels == name].mean() <= 0.5]
    warning = (
        f"the answer for {', '.join(names)} will mostly be unsure, since the features differ too little between "
        "transmitters for how much they vary; more recordings or stronger signals may help"
    )
    return [warning] if names else []
