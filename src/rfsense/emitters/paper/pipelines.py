"""The pipelines of Oppong et al. (2022): integrated bispectra, CCA, PCA, modulation parameters, a classifier."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from rfsense.core.checks import check_choice, choose
from rfsense.core.types import Array
from rfsense.emitters.features.band import find_band, kurtosis
from rfsense.emitters.features.base import Records, at_least, evenly, unit_power
from rfsense.emitters.features.estimators import RecordTransformer
from rfsense.emitters.methods import METHODS, PAPER_METHODS
from rfsense.emitters.paper.bispectra import INTEGRALS, integrated_bispectra
from rfsense.emitters.paper.fusion import CcaFusion

COMPONENTS = 15
NEIGHBOURS = 10
_TUNING_ROWS = 90


class IntegratedBispectra(RecordTransformer):
    """`integrated_bispectra` as a transformer: the chosen ``integrals`` of each record, side by side.

    >>> IntegratedBispectra(("cib", "rib")).fit_transform(np.ones((2, 5000))).shape
    (2, 95)
    """

    def __init__(
        self, integrals: Sequence[str] = INTEGRALS, fft_size: int = 128, of: str = "envelope"
    ) -> None:
        self.integrals = integrals
        self.fft_size = fft_size
        self.of = of

    def fit(self, X: Records, y: ArrayLike | None = None) -> Self:
        """Check the input; there is nothing to learn."""
        self._records(X, reset=True)
        self.integrals_ = [check_choice(name, INTEGRALS, "integral") for name in self.integrals]
        return self

    def transform(self, X: Records) -> Array:
        """One row per record. A record shorter than the FFT is padded with zeros."""
        check_is_fitted(self)
        records = [at_least(record, self.fft_size) for record in self._records(X, reset=False)]
        alike = len({len(record) for record in records}) == 1
        batches = [np.array(records)] if alike else [record[None] for record in records]
        found = [integrated_bispectra(batch, self.fft_size, self.of) for batch in batches]
        return np.vstack([np.hstack([each[name] for name in self.integrals]) for each in found], dtype=float)


class ModulationParameters(RecordTransformer):
    """Centre frequency, bandwidth, and how much the envelope and the frequency vary, for each record.

    The paper appends "modulation parameters" without naming them; these are the classical four.

    >>> ModulationParameters().fit_transform(np.exp(0.5j * np.pi * np.arange(4096))[None]).round(2) + 0.0
    array([[0.25, 0.  , 1.  , 0.  ]])
    """

    count = 4

    def fit(self, X: Records, y: ArrayLike | None = None) -> Self:
        """Check the input; there is nothing to learn."""
        self._records(X, reset=True)
        self.fitted_ = True
        return self

    def transform(self, X: Records) -> Array:
        """``(records, 4)``, with frequencies in cycles per sample."""
        check_is_fitted(self)
        rows = []
        for record in self._records(X, reset=False):
            samples = at_least(unit_power(record), 32) + 1e-6
            band, steps = find_band(samples), samples[1:] * samples[:-1].conj()
            wander = np.angle(steps * steps.sum().conj()).std() / (2 * np.pi)
            rows.append((band.center, band.spread, kurtosis(samples, 1), wander))
        return np.array(rows)


class _TuningFolds:
    """Three stratified folds of a sample of each class's rows, so that tuning does not grow with the data."""

    def get_n_splits(self, *_: object, **__: object) -> int:
        return 3

    def split(self, X: Array, y: Array, groups: None = None) -> Iterator[tuple[Array, Array]]:
        labels = np.asarray(y)
        rows = np.sort(
            np.concatenate([evenly(np.flatnonzero(labels == name), _TUNING_ROWS) for name in set(labels)])
        )
        return ((rows[train], rows[test]) for train, test in StratifiedKFold(3).split(rows, labels[rows]))


def _svm() -> GridSearchCV:
    """One RBF machine for each pair of transmitters; their votes decide."""
    return GridSearchCV(SVC(), {"C": [1, 30], "gamma": [0.005, 0.02, 0.08]}, cv=_TuningFolds())


ESTIMATORS: dict[str, Callable[[], Any]] = {
    "knn": lambda: KNeighborsClassifier(NEIGHBOURS),
    "naive-bayes": GaussianNB,
    "svm": _svm,
}


def integrals_of(method: str) -> list[str]:
    """The one or two integrals that ``method`` uses."""
    return list(METHODS[check_choice(method, PAPER_METHODS, "method")].integrals)


def paper_features(method: str, of: str = "envelope") -> FeatureUnion:
    """What ``method`` measures on each record: its integrals, then the modulation parameters."""
    return make_union(IntegratedBispectra(tuple(integrals_of(method)), of=of), ModulationParameters())


def paper_reduction(method: str) -> ColumnTransformer:
    """What ``method`` learns from `paper_features`: CCA for a pair, then PCA, beside the scaled parameters."""
    first, *second = integrals_of(method)
    split = integrated_bispectra(np.zeros(128))[first].size
    fusion = CcaFusion(split, "sum" if method.endswith("-sum") else "concatenate")
    bispectral = make_pipeline(fusion if second else StandardScaler(), PCA(COMPONENTS, svd_solver="full"))
    parameters = ModulationParameters.count
    return ColumnTransformer(
        [
            ("bispectra", bispectral, slice(-parameters)),
            ("modulation", StandardScaler(), slice(-parameters, None)),
        ]
    )


def paper_pipeline(method: str = "cib-aib", classifier: str = "svm", of: str = "envelope") -> Pipeline:
    """One of the paper's systems, from ``(records, samples)`` to names.

    Args:
        method: ``cib-aib`` (the default), ``cib-rib`` or ``rib-aib``, each also with ``-sum``; or ``sib``,
            ``aib``, ``rib`` or ``cib`` alone.
        classifier: ``knn``, ``naive-bayes`` or ``svm`` (the default).
        of: What stands for a complex record: ``envelope`` (the default) or ``real``.

    Returns:
        An unfitted scikit-learn pipeline.

    >>> list(paper_pipeline("rib-aib", "knn").named_steps)
    ['features', 'reduction', 'classifier']
    """
    final = choose(classifier, ESTIMATORS, "classifier")()
    return Pipeline(
        [
            ("features", paper_features(method, of)),
            ("reduction", paper_reduction(method)),
            ("classifier", final),
        ]
    )
