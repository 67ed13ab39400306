"""The experiments of *GLRT for Reconfigurable Intelligent Surface aided Spectrum Sensing*."""

from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.findings import Experiment
from rfsense.studies.papers.ris import detection, estimation, schemes

TITLE = "Spectrum sensing through a reconfigurable surface"


def experiments(runner: Runner) -> list[Experiment]:
    """Figs. 2 to 4, then the paper's scheme beside the others."""
    parts = (
        estimation.errors,
        detection.rocs,
        detection.correlation,
        schemes.required_snr,
        schemes.false_alarms,
    )
    return [part(runner) for part in parts]
