"""Batched subspace detectors: a statistic for each test vector, its null law, and the decision."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from array_api_compat import array_namespace

from rfsense.core.checks import check_pfa, choose
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array, Seed
from rfsense.radar.detector_laws import (
    BorrowedLaw,
    OddsLaw,
    check_assumptions,
    simulated_law,
    typical_covariance,
)
from rfsense.radar.methods import SUBSPACE_METHODS
from rfsense.radar.paper.glrt import FLOOR, constrained_glrt
from rfsense.stats.covariance import Estimator, as_estimator
from rfsense.stats.laws.base import Law
from rfsense.stats.montecarlo.devices import to_host
from rfsense.stats.registry import law as formula_law
from rfsense.stats.subspace import check_subspaces, extend_basis, project_out, subspace_energies
from rfsense.stats.training import Windows, as_columns, as_complex, check_cells
from rfsense.stats.whitening import estimate_covariance, inverse_root, whitened_energies, whitening_matrix

#: A simulated threshold rests on this many exceedances, which fixes its rate to about 10%.
_EXCEEDANCES = 100
_FEWEST_TRIALS, _MOST_TRIALS = 10_000, 2_000_000


@dataclass(frozen=True)
class Decisions:
    """The outcome of a batch of tests. ``basis`` says where the threshold came from."""

    statistic: Array
    p_value: Array
    detected: Array
    threshold: float
    pfa: float
    basis: str


@dataclass(frozen=True, eq=False)
class SubspaceDetector:
    """Decides between H0: y = Bφ + noise and H1: y = Hθ + Bφ + noise, for unknown θ and φ.

    The noise covariance is either given, or estimated from target-free training vectors. After whitening and
    projecting out B, q is the test vector's energy and d its part in the span of H. Kelly's statistic is
    d / (1 + q), the AMF's d, ACE's d / q and Rao's d / ((1 + q)(1 + q − d)). Each has an exact law in Gaussian
    noise that does not depend on its covariance; see `law`.

    References:
        Kelly, "An adaptive detection algorithm", IEEE Trans. AES, 1986. Robey, Fuhrmann, Kelly and Nitzberg,
        "A CFAR adaptive matched filter detector", IEEE Trans. AES, 1992. Kraut and Scharf, "The CFAR adaptive
        subspace detector is a scale-invariant GLRT", IEEE Trans. SP, 1999.

    Attributes:
        method: ``kelly``, ``amf``, ``ace`` or ``rao`` (with training); ``matched-subspace`` or ``nmf`` (with
            a covariance); or, with either, Rekavandi's ``asd`` (eq. 4), ``residual-ratio`` (eq. 5) and
            ``constrained-glrt``, and ``power-pooling``.
        signal: H, ``(N,)`` or ``(N, p)``.
        interference: B, ``(N,)`` or ``(N, t)``.
        estimator: A name or an `rfsense.stats.Estimator`. The default is ``sample``, or ``tyler``
            for ``constrained-glrt``.
        scan: Test each column of ``signal`` alone, which adds a last axis to the statistic.
        neighbours: For ``power-pooling``, how many target-free vectors share each test vector's power. The
            test data is then ``(..., 1 + neighbours, N)``, the cell under test first.
        epsilon: For ``constrained-glrt``, the bound on ‖R − Rs‖².
        floor: For ``constrained-glrt``, the least eigenvalue of R.

    >>> from rfsense.signals.noise import complex_noise
    >>> rng = np.random.default_rng(0)
    >>> test, training = complex_noise(rng, (3, 8)), complex_noise(rng, (8, 32))
    >>> test[1] += 3
    >>> SubspaceDetector("kelly", np.ones(8)).detect(test, training, pfa=1e-4).detected.tolist()
    [False, True, False]
    """

    method: str
    signal: AnyArray
    _: KW_ONLY
    interference: AnyArray = None
    estimator: str | Estimator | None = None
    scan: bool = False
    neighbours: int = 0
    epsilon: float = 0.05
    floor: float = FLOOR

    def __post_init__(self) -> None:
        spare = choose(self.method, SUBSPACE_METHODS, "method").spare
        signal = np.atleast_1d(to_host(as_complex(self.signal)))
        signal = as_columns(signal, "the signal subspace", signal, len(signal))
        nulls = self.interference
        if nulls is not None:
            nulls = as_columns(to_host(as_complex(nulls)), "the interference subspace", signal, len(signal))
        if signal.ndim > 2 or np.ndim(nulls) > 2:
            raise InputError("a detector takes one (channels, columns) matrix for each subspace")
        check_subspaces(signal.T[..., None] if self.scan else signal, nulls, spare)
        if self.scan and self.method in ("asd", "constrained-glrt"):
            raise InputError(f"{self.method} cannot scan; make a detector for each steering vector")
        if self.neighbours < 0 or (self.neighbours > 0) != (self.method == "power-pooling"):
            raise InputError("power-pooling needs neighbours of 1 or more, and no other method takes any")
        estimator = self.estimator or ("tyler" if self.method == "constrained-glrt" else "sample")
        object.__setattr__(self, "signal", signal)
        object.__setattr__(self, "interference", nulls)
        object.__setattr__(self, "estimator", as_estimator(estimator))

    def statistic(
        self, test: AnyArray, training: AnyArray | Windows = None, *, covariance: AnyArray = None
    ) -> AnyArray:
        """The statistic of ``(..., N)`` test vectors, in the array library of the data.

        Give either ``training``, ``(..., N, K)`` or `rfsense.stats.Windows`, or a known
        ``(..., N, N)`` ``covariance``. Leading axes broadcast, so one set can serve all cells.
        """
        self._check_noise(training is not None, covariance is not None)
        test, n = as_complex(test), len(self.signal)
        wanted = (1 + self.neighbours, n) if self.neighbours else (n,)
        if tuple(test.shape[-len(wanted) :]) != wanted:
            raise InputError(f"the test data has shape {tuple(test.shape)}; its last axes must be {wanted}")
        rows, estimator = test if self.neighbours else test[..., None, :], self._estimator
        xp = array_namespace(test)
        if self.method == "constrained-glrt":
            known = estimate_covariance(training, estimator) if covariance is None else covariance
            return constrained_glrt(
                test,
                self.signal,
                known,
                interference=self.interference,
                epsilon=self.epsilon,
                floor=self.floor,
                jobs=1,
            )
        if covariance is not None:
            signal, total = self._energies(rows, inverse_root(as_complex(covariance, test)))
        elif self.method == "asd" or rows.ndim != len(_shape(training)):
            signal, total = self._energies(rows, whitening_matrix(training, estimator))
        else:
            found = whitened_energies(
                rows, self.signal, training, estimator, interference=self.interference, scan=self.scan
            )
            signal, total = (each if self.scan else each[..., None] for each in (found.signal, found.total))
        count = 1 if training is None else _shape(training)[-1]
        pooled = xp.sum(total, axis=-2) if self.neighbours else total[..., 0, :]
        values = SUBSPACE_METHODS[self.method].statistic(signal[..., 0, :] / count, pooled / count)
        return values if self.scan else values[..., 0]

    def law(
        self, k: int | None, *, covariance: AnyArray = None, trials: int = 100_000, seed: Seed = 0
    ) -> Law:
        """The statistic's null law with ``k`` training vectors, or with a known covariance if ``k`` is None.

        It is exact where a formula exists. Otherwise it is calibrated on ``trials`` draws of Gaussian noise
        of ``covariance`` (white by default), on which it depends for ``asd``, ``constrained-glrt`` and the
        shrinking estimators.
        """
        self._check_noise(k is not None, k is None)
        if exact := self._exact_law(k):
            return exact
        noise = np.eye(len(self.signal)) if covariance is None else to_host(as_complex(covariance))
        shape = (1 + self.neighbours,) if self.neighbours else ()
        return simulated_law(self.statistic, noise, shape, k, trials, seed)

    def detect(
        self,
        test: AnyArray,
        training: AnyArray | Windows = None,
        *,
        pfa: float = 1e-3,
        covariance: AnyArray = None,
        law: Law | None = None,
    ) -> Decisions:
        """Test every vector at the false-alarm probability ``pfa``.

        The threshold comes from ``law``, such as ``stats.calibrate`` of target-free statistics. By default it
        comes from `law`, simulated if need be with the data's own average covariance. Below a
        ``pfa`` of 5e-5 that takes too long: ACE with Tyler's estimator then has an approximate law.
        """
        check_pfa(pfa)
        values = to_host(self.statistic(test, training, covariance=covariance))
        if law is None:
            check_assumptions(test, training)
            law = self._law_for(training, covariance, pfa)
        return Decisions(
            values, law.p_value(values), law.detects(values, pfa), law.threshold(pfa), pfa, law.basis
        )

    @property
    def _estimator(self) -> Estimator:
        return as_estimator(self.estimator or "sample")

    def _check_noise(self, trained: bool, known: bool) -> None:
        needs = SUBSPACE_METHODS[self.method].needs
        if trained == known or needs == ("covariance" if trained else "training"):
            raise InputError(
                f"{self.method} needs {needs or 'either training or covariance'}; give only that"
            )

    def _energies(self, rows: AnyArray, whitener: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Signal and total energy, ``(..., vectors, subspaces or 1)``, after a given whitener."""
        check_cells(rows, tuple(whitener.shape[:-2]), "the test data")
        signal = whitener @ as_columns(self.signal, "the signal subspace", rows, whitener.shape[-1])
        nulls = None if self.interference is None else whitener @ as_complex(self.interference, rows)
        if not array_namespace(rows).all(array_namespace(rows).isfinite(rows)):
            raise InputError("the test data holds NaN or infinity; remove or repair those samples")
        white = whitener @ rows.mT
        if self.method == "asd" and nulls is not None:  # eq. 4 leaves the interference in the signal subspace
            white, nulls = project_out(white, extend_basis(None, nulls)), None
        found = subspace_energies(white, signal, nulls, scan=self.scan)
        return found[..., 1:], found[..., :1]

    def _exact_law(self, k: int | None) -> Law | None:
        return self._formula(k) if k is None or self._estimator == Estimator() else None

    def _formula(self, k: float | None) -> Law | None:
        method = SUBSPACE_METHODS[self.method]
        name = method.known_law if k is None else method.trained_law
        if name is None:
            return None
        cells, rank = 1 + self.neighbours, 0 if self.interference is None else self.interference.shape[1]
        sizes: dict[str, float] = {"p": 1 if self.scan else self.signal.shape[1]}
        if name != "matched-subspace":
            sizes |= {"n": cells * len(self.signal), "t": cells * rank} | ({} if k is None else {"k": k})
        found = formula_law(name, **sizes)
        return found if method.odds_offset is None else OddsLaw(found, method.odds_offset)

    def _law_for(self, training: AnyArray, covariance: AnyArray, pfa: float) -> Law:
        k = None if training is None else _shape(training)[-1]
        if exact := self._exact_law(k):
            return exact
        trials = max(math.ceil(_EXCEEDANCES / pfa), _FEWEST_TRIALS)
        if trials > _MOST_TRIALS:
            n, is_ace = len(self.signal), SUBSPACE_METHODS[self.method].trained_law == "ace"
            is_tyler_ace = is_ace and self._estimator == Estimator(robust=True)
            # Tyler's estimate from K vectors tends to a sample covariance from K·N / (N + 1).
            if k and is_tyler_ace and (near := self._formula(k * n / (n + 1))):
                return BorrowedLaw(near)
            raise InputError(
                f"{self.method} has no exact law here, and simulating one for a pfa of {pfa:g} takes "
                f"{trials:,} trials; give a pfa of {_EXCEEDANCES / _MOST_TRIALS:g} or more, or run them once "
                "with law=detector.law(k, trials=...)"
            )
        return self.law(k, covariance=typical_covariance(training, covariance), trials=trials)


def _shape(training: AnyArray) -> tuple[int, ...]:
    return tuple(training.shape if hasattr(training, "shape") else np.shape(training))
