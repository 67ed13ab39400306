"""The experiments of Rekavandi's *Towards Adaptive Subspace Detection in Heterogeneous Environment*."""

from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.findings import Experiment
from rfsense.studies.papers.subspace import causes, scenes

TITLE = "Adaptive subspace detection in a heterogeneous environment"


def experiments(runner: Runner) -> list[Experiment]:
    """Figs. 3 and 4, then why the results differ from the paper's."""
    scores = scenes.score_all(runner)
    return [
        scenes.homogeneous(scores),
        scenes.changing(scores),
        causes.false_alarms(scores),
        causes.optimiser(runner),
        causes.slack(runner),
        causes.pooling(runner),
    ]
