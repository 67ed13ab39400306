"""Jiya, Oluwafemi and Ajisegiri (2025), on the public recordings of Moro and others."""

from rfsense.core.errors import InputError
from rfsense.presence.paper.dataset import find_labelled
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.findings import Experiment
from rfsense.studies.papers.presence import classifiers, detectors

TITLE = "Human detection behind obstacles with UWB radar"


def experiments(runner: Runner) -> list[Experiment]:
    """The paper's detector and its classifiers on the labelled recordings, then our false-alarm rate."""
    if runner.data is None:
        raise InputError("the presence study needs recordings; give their folder with `data`")
    items, warnings = find_labelled(runner.data)
    return [
        detectors.on_recordings(runner, items, warnings),
        classifiers.printed_figures(),
        *classifiers.on_frames(runner, items),
        detectors.in_empty_scenes(runner),
    ]
