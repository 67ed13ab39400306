"""The enrolled transmitters, and their file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array, PathLike
from rfsense.emitters.bursts.tuning import Tuning
from rfsense.emitters.classify.drift_model import DriftModel
from rfsense.emitters.classify.strangers import DEFAULT_PFA, Thresholds, fit_model
from rfsense.emitters.classify.table import Table
from rfsense.emitters.features.columns import widened, within_limits
from rfsense.emitters.features.hardware import HardwareExtractor
from rfsense.emitters.features.templates import Preamble
from rfsense.emitters.measurement import Instrument, Widths
from rfsense.emitters.recipe import CUSTOM, Recipe
from rfsense.learning import models

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_KIND = "emitters"
#: What the extractor of CSI has learnt.
_CSI_STATE = ("used_", "common_")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Known transmitters. It keeps each record's features, not its samples, so that more can be added later.

    Attributes:
        stranger_recordings_named: The share of recordings that were given a name when their own transmitter was
            left out of the model; None with a single transmitter, or if the file does not say.
    """

    instrument: Instrument
    table: Table
    thresholds: Thresholds
    stranger_recordings_named: float | None = None

    @property
    def transmitters(self) -> list[str]:
        """The names, in the order of every table of scores."""
        return [str(name) for name in self.drift_model.classes]

    @cached_property
    def widths(self) -> Widths:
        """The bandwidths that were enrolled, if the features are the hardware's."""
        return Widths.of(self.table.features)

    @cached_property
    def drift_model(self) -> DriftModel:
        """The fitted model of each transmitter's features."""
        return fit_model(self.instrument.recipe.drift_settings, self.table)

    @cached_property
    def classifier(self) -> "BaseEstimator | None":
        """The fitted scikit-learn classifier that picks the name; None if `drift_model` does."""
        if self.instrument.recipe.classifier == "drift" or len(self.transmitters) < 2:
            return None
        with explaining(self.instrument.recipe):
            return self.instrument.recipe.make_classifier().fit(self.table.features, self.table.labels)

    def __repr__(self) -> str:
        return f"Model({self.instrument.recipe.method}, {self.transmitters})"

    def check_width(self, features: Array) -> None:
        """Refuse rows that are not as wide as the model's own."""
        if features.shape[1] != self.table.features.shape[1]:
            raise InputError(
                f"its records have {features.shape[1]} features, but the model's have "
                f"{self.table.features.shape[1]}; give the same features as were enrolled"
            )

    def save(self, path: PathLike, inputs: Iterable[PathLike | None] = (), overwrite: bool = False) -> None:
        """Write the model as plain arrays and settings, which any later release can open.

        It never replaces one of ``inputs``, nor without ``overwrite`` any file but an earlier model.
        """
        instrument, recipe = self.instrument, self.instrument.recipe
        if recipe.method == CUSTOM or not isinstance(recipe.classifier, str):
            raise InputError(
                "a model file holds no code, so your own features or classifier cannot go in it; "
                "save your feature vectors and enroll those with the method given"
            )
        state = {
            **vars(recipe),
            **vars(instrument.tuning),
            **vars(self.table),
            "kind": instrument.kind,
            "record_length": instrument.record_length,
            "extractor": _extractor_state(recipe, instrument.extractor),
            "preambles": [preamble.state() for preamble in instrument.templates],
            "thresholds": self.thresholds.state(),
            "stranger_recordings_named": self.stranger_recordings_named,
        }
        models.save_model(path, _KIND, state, inputs=inputs, overwrite=overwrite)


def load_model(path: PathLike) -> Model:
    """Open a saved model of transmitters. No code in the file is run.

    Args:
        path: What `enroll` saved, in this release or an earlier one.

    Returns:
        The model, which `identify` takes.
    """
    return models.load_model(path, _KIND, _from_state)


def _extractor_state(recipe: Recipe, extractor: Any) -> dict[str, Any]:
    """What an extractor has been told or has learnt, apart from its templates."""
    if recipe.method == "hardware":
        return {
            "waveform": extractor.waveform,
            "reference": extractor.reference,
            "waveforms_": extractor.waveforms,
        }
    return {name: getattr(extractor, name) for name in _CSI_STATE} if recipe.method == "csi" else {}


def _restored_extractor(recipe: Recipe, state: dict[str, Any]) -> Any:
    own = state["extractor"]
    if recipe.method == "hardware":
        preambles = [Preamble.restored(each) for each in state.get("preambles", ())]
        return HardwareExtractor(own["waveforms_"], preambles, own["waveform"], own["reference"])
    extractor = recipe.make_extractor().fit([np.ones(1)])
    for name in _CSI_STATE if recipe.method == "csi" else ():
        setattr(extractor, name, own[name])
    return extractor


def _from_state(state: dict[str, Any]) -> Model:
    recipe = Recipe.of({"method": str(state["method"]), "classifier": str(state["classifier"])})
    extractor, features = _restored_extractor(recipe, state), state["features"]
    if recipe.method == "hardware":
        features = within_limits(features if "preambles" in state else widened(features))
    tuning = Tuning(state["sample_rate"], state["center_frequency"])
    table = Table(features, state["labels"], state["recordings"])
    # Format 1 has no thresholds for a name, but holds the features that they follow from.
    stored = state.get("thresholds")
    model = Model(
        Instrument(recipe, state["kind"], tuning, int(state["record_length"]), extractor),
        table,
        Thresholds.restored(stored) if stored else Thresholds.learn(recipe.drift_settings, table),
        state.get("stranger_recordings_named"),
    )
    # A damaged file fails here, and is reported as such.
    model.thresholds.judge(model.drift_model, features[:1], DEFAULT_PFA)
    return model


@contextmanager
def explaining(recipe: Recipe) -> Iterator[None]:
    """Turn a classifier's refusal, usually of too few records, into an input error."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{recipe.method} with {recipe.classifier_name} cannot learn from these records ({cause}); "
            "add records, lower `record_length`, or use the default method and classifier"
        ) from error
