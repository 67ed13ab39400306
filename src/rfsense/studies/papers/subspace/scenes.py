"""Figs. 3 and 4: every detector in the paper's four scenes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from rfsense.core.types import Array
from rfsense.radar.paper.scenes import CHANNELS, INTERFERENCE, PAPER_SCENES, SIGNAL
from rfsense.radar.pipeline.measurement import Measurement
from rfsense.radar.pipeline.power_rank import ace_power
from rfsense.report.page import BLUE, RED, new_figure
from rfsense.stats.montecarlo.engine import Runner
from rfsense.stats.whitening import whitened_energies
from rfsense.studies.estimates import roc_rows
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.subspace.common import CHUNK, PFA, auc_gain, detector, draw_pairs, performance

PROPOSED, EQ5, EQ4 = "proposed", "eq. 5", "eq. 4"
KNOWN, CLAIRVOYANT, DEFAULT = "eq. 5, known covariance", "matched filter, known power", "rfsense default"
#: By whether the run is quick. The paper has 2,000.
TRIALS = {True: 2_000, False: 20_000}
#: Differences in area under the ROC: the least gain that counts, the most that is level, and a large one.
_SLIGHT, _LEVEL, _LARGE = 0.001, 0.01, 0.02

Scores = dict[str, dict[str, Array]]


def _chunk(name: str, rng: np.random.Generator, count: int) -> dict[str, Array]:
    scene = PAPER_SCENES[name]
    test, training, weighted = draw_pairs(scene, rng, count)
    sample = (training @ training.conj().mT)[:, None]
    tyler = whitened_energies(test, SIGNAL, training, "tyler", interference=INTERFERENCE)
    return {
        PROPOSED: detector("constrained-glrt", epsilon=scene.epsilon).statistic(test, covariance=weighted),
        EQ5: detector("residual-ratio").statistic(test, covariance=sample),
        EQ4: detector("asd").statistic(test, covariance=sample),
        KNOWN: detector("residual-ratio").statistic(test, covariance=scene.covariance),
        CLAIRVOYANT: detector("matched-subspace").statistic(test, covariance=scene.covariance),
        "signal": tyler.signal,
        "total": tyler.total,
    }


def _default(signal: Array, total: Array) -> Array:
    """The statistic of `rfsense radar detect`, with power ranked among the target-free test vectors."""
    dimension = CHANNELS - INTERFERENCE.shape[1]
    # It takes one steering vector, so the rank-2 ACE becomes the rank-1 ACE that is just as rare.
    rarity = detector("nmf").law(None).p_value(signal / total)
    along = total * (1 - rarity ** (1 / (dimension - 1)))
    absent, present = (Measurement(total[None, None, :, i], along[None, None, :, i]) for i in range(2))
    return np.stack([ace_power(each, absent, dimension)[0, 0] for each in (absent, present)], axis=1)


def score_all(runner: Runner) -> Scores:
    """The scores of each detector in each scene, all on the same draws."""
    scores = {}
    for name in PAPER_SCENES:
        found = runner.trials(f"{name} scene", partial(_chunk, name), TRIALS[runner.quick], CHUNK)
        found[DEFAULT] = _default(found.pop("signal"), found.pop("total"))
        scores[name] = {each: found[each] for each in (PROPOSED, EQ5, EQ4, KNOWN, CLAIRVOYANT, DEFAULT)}
    return scores


def _tables(scores: Scores, names: Sequence[str]) -> tuple[list[Row], list[Row]]:
    """The summary and the ROCs of some scenes."""
    summary, rocs = [], []
    for name in names:
        for method, values in scores[name].items():
            keys = {"scene": name, "detector": method}
            summary.append(keys | performance(values) | auc_gain(values, scores[name][EQ5]))
            rocs += [keys | row for row in roc_rows(*values.T)]
    return summary, rocs


def _find(summary: Sequence[Row], name: str, method: str) -> Row:
    return next(row for row in summary if (row["scene"], row["detector"]) == (name, method))


def _brief(row: Row) -> str:
    return f"AUC {row['auc']:.3f}, Pd {row['pd']:.2f}"


def _against_eq5(summary: Sequence[Row], name: str, paper: str, better: bool) -> Claim:
    """The paper's claim that its detector is `better` than eq. 5 in a scene, or else level with it."""
    proposed = _find(summary, name, PROPOSED)
    gain = proposed["gain"]
    holds = proposed["gain_low"] > 0 and gain > _SLIGHT if better else abs(gain) < _LEVEL
    return Claim(
        f"{name} scene, against eq. 5 ({_brief(_find(summary, name, EQ5))})",
        paper,
        f"{_brief(proposed)}; AUC gain {proposed['gain_low']:+.4f} to {proposed['gain_high']:+.4f}",
        _brief(_find(summary, name, DEFAULT)),
        "holds" if holds else "does not hold",
    )


def _histograms(scores: dict[str, Array]) -> tuple[list[Row], Figure]:
    """Fig. 3's right half, with eq. 5 raised to the power N so that all three share a scale."""
    edges, rows, figure = np.linspace(0, 25, 41), [], new_figure(11, 3.4)
    for axes, method in zip(figure.subplots(1, 3, sharey=True), (PROPOSED, EQ5, KNOWN), strict=True):
        values = scores[method] if method == PROPOSED else CHANNELS * np.log(scores[method])
        for column, label, colour in zip(values.T, ("no target", "target"), (BLUE, RED), strict=True):
            shares = np.histogram(np.minimum(column, edges[-1]), edges)[0] / len(column)
            axes.stairs(shares, edges, fill=True, alpha=0.45, color=colour, label=label)
            rows += [
                {"detector": method, "hypothesis": label, "log_ratio": float(start), "share": float(share)}
                for start, share in zip(edges, shares, strict=False)
            ]
        axes.set(title=method, xlabel="log likelihood ratio")
    figure.axes[0].set_ylabel("share of trials")
    figure.axes[0].legend(frameon=False)
    return rows, figure


def homogeneous(scores: Scores) -> Experiment:
    """Fig. 3."""
    summary, rocs = _tables(scores, ["homogeneous"])
    bins, figure = _histograms(scores["homogeneous"])
    return Experiment(
        "Fig. 3: the homogeneous scene",
        "Five channels, a rank-2 signal at 8 dB, a rank-1 interferer and 500 training vectors. The paper "
        f"calls eq. 5 AMF. Pd is at a measured Pfa of {PFA:g}, and gain is the area under the ROC less that "
        "of eq. 5.\n\nThe rfsense default also ranks each vector's power among target-free cells with the "
        "same noise. The matched filter is told that power, and shows what knowing it can "
        "give.",
        {"fig3-summary": summary, "fig3-roc": rocs, "fig3-histograms": bins},
        {"fig3-roc": curve_figure(rocs, "pfa", "pd", by="detector"), "fig3-histograms": figure},
        [
            _against_eq5(summary, "homogeneous", "as good", better=False),
            _against_eq5(summary, "homogeneous", "slightly better", better=True),
        ],
    )


def changing(scores: Scores) -> Experiment:
    """Fig. 4."""
    summary, rocs = _tables(scores, [name for name in PAPER_SCENES if name != "homogeneous"])
    proposed, known, default = (_find(summary, "heterogeneous", each) for each in (PROPOSED, KNOWN, DEFAULT))
    gap = Claim(
        f"heterogeneous scene, against eq. 5 with the known covariance ({_brief(known)})",
        "a large gap",
        _brief(proposed),
        _brief(default),
        "holds" if known["auc"] - proposed["auc"] > _LARGE else "does not hold",
    )
    return Experiment(
        "Fig. 4: a test cell unlike its training data",
        "Partially homogeneous: 40 training vectors, and a test cell 6 dB stronger. Non-stationary: 500 in "
        "two groups of different power. Heterogeneous: the same, but the test cell's noise is strongly "
        "correlated, and the proposed detector has ε = 0.2 in place of 0.",
        {"fig4-summary": summary, "fig4-roc": rocs},
        {"fig4-roc": curve_figure(rocs, "pfa", "pd", by="detector", panels="scene")},
        [
            _against_eq5(summary, "partially-homogeneous", "follows it closely", better=False),
            _against_eq5(summary, "non-stationary", "slightly better", better=True),
            _against_eq5(summary, "heterogeneous", "outperforms it", better=True),
            gap,
        ],
    )
