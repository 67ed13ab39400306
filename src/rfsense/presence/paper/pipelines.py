"""The trained methods by name. Each classifies single frames that have been through `pulse_rows`."""

from typing import TYPE_CHECKING

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.types import Array
from rfsense.presence.methods import DEFAULT_PIPELINE, PIPELINES
from rfsense.presence.paper.ahpd import ahpd_filter

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

#: The paper's threshold of 0.3, in multiples of the noise of its recordings.
_NOISE_THRESHOLD = 35.0


def pulse_rows(frames: Array) -> Array:
    """One recording through the AHPD filter, in multiples of its noise, with any I and Q side by side.

    Args:
        frames: The recording, as (frames, range bins), real or complex.

    Returns:
        A row for each frame: (frames, range bins), or (frames, 2 × range bins) for complex frames.
    """
    real = np.hstack([frames.real, frames.imag]) if frames.dtype.kind == "c" else frames
    steps = np.abs(np.diff(real, axis=0))
    noise = float(np.median(steps) or steps.mean()) or 1.0
    return ahpd_filter(real.astype(float) / noise, _NOISE_THRESHOLD)


def make_pipeline(method: str = DEFAULT_PIPELINE, random_state: int = 0) -> "Pipeline":
    """An unfitted scikit-learn pipeline, whose steps are those in its name.

    Args:
        method: ``envelope-svm`` (the default), ``svm``, ``ga-svm``, ``ica-svm`` or ``ga-ica-svm``.
        random_state: Seeds the steps that draw at random; 0 by default.

    Returns:
        A classifier of the rows that `pulse_rows` makes.

    >>> list(make_pipeline("ga-ica-svm").named_steps)
    ['ga', 'ica', 'svm']
    """
    from sklearn.pipeline import Pipeline

    from rfsense.presence.paper.estimators import Envelope, Ica, RbfSvm
    from rfsense.presence.paper.selection import GeneticSelector

    names = check_choice(method, PIPELINES, "`method`").split("-")
    on_raw_samples = not {"envelope", "ica"} & set(names)
    steps = {
        "envelope": Envelope(),
        "ga": GeneticSelector(random_state=random_state),
        "ica": Ica(random_state=random_state),
        "svm": RbfSvm(sharpness=5.0 if on_raw_samples else 2.0, random_state=random_state),
    }
    return Pipeline([(name, steps[name]) for name in names])
