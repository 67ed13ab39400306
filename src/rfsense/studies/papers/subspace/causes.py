"""Why the results differ from the paper's: its thresholds, its optimiser, its ε, and the unknown power."""

from functools import partial

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.paper.admm import printed_admm
from rfsense.radar.paper.scenes import INTERFERENCE, PAPER_SCENES, SIGNAL
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import auc_columns, rate_columns
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment
from rfsense.studies.papers.subspace.common import CHUNK, PFA, auc_gain, detector, draw_pairs, performance
from rfsense.studies.papers.subspace.scenes import EQ4, EQ5, PROPOSED, Scores

#: By whether the run is quick.
ADMM_TRIALS = {True: 25, False: 250}
SLACK_TRIALS = {True: 1_000, False: 10_000}
POOLING_TRIALS = {True: 2_000, False: 20_000}
_EPSILONS = (0.0, 0.01, 0.05, 0.1, 0.2, 0.5, 0.9)
_NEIGHBOURS = (0, 1, 2, 4, 8, 16)
_SCENE = PAPER_SCENES["heterogeneous"]


def false_alarms(scores: Scores) -> Experiment:
    """Whether a threshold set in the homogeneous scene holds in the others."""
    rows = []
    for method in (PROPOSED, EQ5, EQ4):
        threshold = np.quantile(scores["homogeneous"][method][:, 0], 1 - PFA)
        for name, found in scores.items():
            alarms = rate_columns("pfa", np.sum(found[method][:, 0] > threshold), len(found[method]))
            rows.append({"detector": method, "scene": name, **alarms})
    return Experiment(
        "Does one threshold serve all four scenes?",
        f"A ROC hides where the threshold comes from. Here each is set for a Pfa of {PFA:g} in the "
        "homogeneous scene, and then used in the others. Part of the change in the partially homogeneous "
        "scene comes from its 40 training vectors, for which eq. 5's exact law would allow.",
        {"fixed-threshold": rows},
    )


def _admm_chunk(name: str, rng: np.random.Generator, count: int) -> dict[str, Array]:
    scene = PAPER_SCENES[name]
    test, _, weighted = draw_pairs(scene, rng, count)
    admm = partial(printed_admm, signal=SIGNAL, interference=INTERFERENCE, epsilon=scene.epsilon)
    few = max(count // 10, 1)
    return {
        "solved": detector("constrained-glrt", epsilon=scene.epsilon).statistic(test, covariance=weighted),
        "admm": admm(test, covariance=weighted).statistic,
        "literal": admm(test[:few], covariance=weighted[:few], literal=True).failed,
    }


def optimiser(runner: Runner) -> Experiment:
    """The paper's ADMM beside the solution of the problem that it is meant to solve."""
    rows = []
    for name in PAPER_SCENES:
        found = runner.trials(
            f"ADMM, {name} scene", partial(_admm_chunk, name), ADMM_TRIALS[runner.quick], 50
        )
        failed = np.isnan(found["admm"])
        rows.append(
            {
                "scene": name,
                **rate_columns("failed_as_printed", found["literal"].sum(), found["literal"].size),
                **rate_columns("failed_with_u", failed.sum(), failed.size),
                "median_error": float(np.median(np.abs(found["admm"] - found["solved"])[~failed])),
                **auc_columns(*np.where(failed, -np.inf, found["admm"]).T),
                "auc_solved": auc_columns(*found["solved"].T)["auc"],
            }
        )
    printed, corrected = (max(row[key] for row in rows) for key in ("failed_as_printed", "failed_with_u"))
    return Experiment(
        "The printed ADMM",
        "2,000 steps with the paper's ρ and η. A cell fails if either covariance ends indefinite or NaN. As "
        "printed, the gradients hold the transpose of the multiplier U; the other columns use U itself, and "
        "count a failed cell as no detection. The error is in the log likelihood ratio. Every other result "
        "here uses the solved problem.",
        {"admm": rows},
        claims=[
            Claim(
                "the ADMM",
                "converges to a minimum",
                f"fails in up to {printed:.0%} of cells as printed, {corrected:.0%} with U for Uᵀ",
                "not used",
                "does not hold" if printed or corrected else "holds",
            )
        ],
    )


def _slack_chunk(rng: np.random.Generator, count: int) -> dict[str, Array]:
    test, _, weighted = draw_pairs(_SCENE, rng, count)
    return {
        str(epsilon): detector("constrained-glrt", epsilon=epsilon).statistic(test, covariance=weighted)
        for epsilon in _EPSILONS
    }


def slack(runner: Runner) -> Experiment:
    """Whether another ε would rescue the heterogeneous scene."""
    found = runner.trials("sweep of ε", _slack_chunk, SLACK_TRIALS[runner.quick], CHUNK)
    rows = [
        {"epsilon": each, **performance(found[str(each)]), **auc_gain(found[str(each)], found["0.0"])}
        for each in _EPSILONS
    ]
    truth = _SCENE.covariance / np.linalg.norm(_SCENE.covariance)
    distance = np.linalg.norm(truth - np.eye(len(truth)) / len(truth) ** 0.5) ** 2
    labels = {"epsilon": "ε", "gain": "gain in area under the ROC over ε = 0"}
    return Experiment(
        "Would another ε do better?",
        f"The heterogeneous scene's own ‖R − Rs‖² is {distance:.2f}, outside the paper's ε of 0.2. At "
        "ε = 0 the proposed detector is eq. 5 with the weighted covariance.",
        {"epsilon": rows},
        {"epsilon": curve_figure(rows, "epsilon", "gain", labels=labels)},
    )


def _pooling_chunk(rng: np.random.Generator, count: int) -> dict[str, Array]:
    test, _, weighted = draw_pairs(_SCENE, rng, count)
    cells = np.concatenate([test[:, :, None], _SCENE.draw_test((count, 2, max(_NEIGHBOURS)), rng)], axis=2)
    found = {"known": detector("matched-subspace").statistic(test, covariance=_SCENE.covariance)}
    for shape, covariance in [("training", weighted), ("true", _SCENE.covariance)]:
        found[f"{shape} 0"] = detector("residual-ratio").statistic(test, covariance=covariance)
        for each in _NEIGHBOURS[1:]:
            pooled = detector("power-pooling", neighbours=each)
            found[f"{shape} {each}"] = pooled.statistic(cells[:, :, : 1 + each], covariance=covariance)
    return found


def pooling(runner: Runner) -> Experiment:
    """What neighbours that share the test cell's power are worth."""
    found = runner.trials("power pooling", _pooling_chunk, POOLING_TRIALS[runner.quick], CHUNK)
    curves = {
        "training covariance": [performance(found[f"training {each}"]) for each in _NEIGHBOURS],
        "true covariance shape": [performance(found[f"true {each}"]) for each in _NEIGHBOURS],
        "true shape and power": [performance(found["known"])] * len(_NEIGHBOURS),
    }
    rows = [
        {"knows": name, "neighbours": each, **point}
        for name, points in curves.items()
        for each, point in zip(_NEIGHBOURS, points, strict=True)
    ]
    alone, *_, most = curves["training covariance"]
    return Experiment(
        "What is missing is the test cell's power",
        "In the heterogeneous scene, the signal energy is divided by the residual energy of the test cell "
        "and of target-free neighbours with the same noise. With none that is eq. 5. Pd is at a Pfa of "
        f"{PFA:g}.",
        {"pooling": rows},
        {"pooling": curve_figure(rows, "neighbours", "pd", by="knows")},
        [
            Claim(
                "more observations of the test cell's noise",
                "would make up the loss",
                f"Pd {alone['pd']:.2f} from one vector, {most['pd']:.2f} with {_NEIGHBOURS[-1]} neighbours",
                "ranks the power instead",
                "holds" if most["pd_low"] > alone["pd_high"] else "does not hold",
            )
        ],
    )
