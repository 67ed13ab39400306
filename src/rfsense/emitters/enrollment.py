"""Learning known transmitters from their recordings."""

import os
from dataclasses import dataclass, replace
from typing import Any, Unpack

from rfsense.core.errors import InputError
from rfsense.core.result import detail
from rfsense.core.types import PathLike, Seed
from rfsense.emitters.evaluation import Evaluation, score
from rfsense.emitters.measurement import measure_sources
from rfsense.emitters.model import Model, load_model
from rfsense.emitters.recipe import Options
from rfsense.emitters.sources import list_sources

_FIXED_BY_MODEL = ("method", "features", "classifier", "waveform", "record_length")


@dataclass(frozen=True, kw_only=True)
class Enrollment(Evaluation):
    """The `model`, with its held-out accuracy and warnings. `identify` takes either."""

    model: Model = detail()

    def save(self, path: PathLike) -> None:
        """Write the model, never over one of the recordings."""
        self.model.save(path, self.measurements.paths)


def as_model(model: Model | Enrollment | PathLike) -> Model:
    """The model of an enrollment, or of a file."""
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    return model.model if isinstance(model, Enrollment) else model


def enroll(
    data: Any,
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
            are not needed, and it is not changed.
        seed: For the folds behind the reported accuracy.
        **options: See `Options`.

    >>> from rfsense.emitters import simulate
    >>> first, second, third = simulate(transmitters=3, recordings=2, records=5).recordings.values()
    >>> known = enroll({"van": first, "drone": second})
    >>> enroll({"mast": third}, add_to=known).model
    Model(hardware, ['drone', 'mast', 'van'])
    """
    base = None if add_to is None else as_model(add_to)
    if base and (fixed := [name for name in _FIXED_BY_MODEL if options.get(name) is not None]):
        raise InputError(f"the model that is added to has fixed --{fixed[0].replace('_', '-')}; leave it out")
    measured = measure_sources(
        list_sources(data, bool(options.get("format"))), options, base.instrument if base else None
    )
    if base:
        base.check_width(measured.table.features)
        examples = {row + len(base.table.labels): record for row, record in measured.examples.items()}
        measured = replace(measured, table=base.table.joined(measured.table), examples=examples)
    result = score(data, measured, "recording", None, seed)[0]
    return Enrollment(**vars(result), model=Model.learn(measured.instrument, measured.table))
