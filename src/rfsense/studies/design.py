"""A study of the user's own: scenes × detectors × a sweep."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from functools import partial
from typing import Any

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.stats.montecarlo.devices import Device
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.curve_report import report_curves
from rfsense.studies.curves import Curves, Detectors, prepare, run_plan
from rfsense.studies.findings import Experiment, Row
from rfsense.studies.operating_points import Plan
from rfsense.studies.scenes.base import Scene, SceneFunction
from rfsense.studies.sweep import MOST_POINTS, Sweep

AnyScene = Scene | SceneFunction


@dataclass(frozen=True)
class Design:
    """What to study. `scenes` is one scene, or several by name.

    A scene is built in, such as `RadarCell`, or is a function `(rng, trials, snr_db) -> data`. `vary` lists
    values for other settings of the scenes, or keywords of their functions; every combination is measured.
    """

    scenes: AnyScene | Mapping[str, AnyScene]
    detectors: Detectors
    sweep: Sweep
    vary: Mapping[str, Sequence[object]] = field(default_factory=dict)
    title: str = "Detector study"
    seed: int = 0

    def cases(self) -> Iterator[tuple[Row, AnyScene]]:
        """Each scene at each combination of `vary`, with the table columns that tell it from the others."""
        if math.prod(map(len, self.vary.values())) not in range(1, MOST_POINTS + 1):
            raise InputError(f"give {', '.join(self.vary)} from 1 to {MOST_POINTS:,} combinations of values")
        for name, scene in self._named().items():
            for values in itertools.product(*self.vary.values()):
                changes = dict(zip(self.vary, values, strict=True))
                yield ({"scene": name} if name else {}) | changes, _varied(scene, changes)

    def _named(self) -> Mapping[str, AnyScene]:
        return self.scenes if isinstance(self.scenes, Mapping) else {"": self.scenes}

    def settings(self) -> dict[str, JsonValue]:
        """The design as plain values, with functions by name."""
        scenes = {f"scene {name}".strip(): _described(scene) for name, scene in self._named().items()}
        return {"detectors": list(self.detectors), **scenes, "sweep": asdict(self.sweep) | dict(self.vary)}

    def plans(self, quick: bool = False, device: Device = "cpu") -> list[tuple[Row, Plan]]:
        """Check every case without starting any."""
        sweep = self.sweep.quickened() if quick else self.sweep
        return [
            (case, prepare(one, self.detectors, sweep, _label(case), device)) for case, one in self.cases()
        ]

    def experiments(self, runner: Runner) -> list[Experiment]:
        """Measure each case."""
        plans = self.plans(runner.quick, runner.device)
        joined = Curves()
        for case, plan in plans:
            curves = run_plan(runner, plan)
            joined.warnings += [f"{plan.label}: {text}" if case else text for text in curves.warnings]
            for table in ("pd", "roc", "required_snr", "false_alarms"):
                getattr(joined, table).extend(case | row for row in getattr(curves, table))
        return report_curves(joined, list(plans[0][0]))


def _varied(scene: Any, changes: Mapping[str, Any]) -> Any:
    if not changes:
        return scene
    if not (isinstance(scene, Scene) and is_dataclass(scene)):
        return partial(scene, **changes)
    for key in changes:
        check_choice(key, [one.name for one in fields(scene)], "setting of the scene")
    return replace(scene, **changes)


def _described(scene: Any) -> dict[str, Any]:
    if isinstance(scene, partial):
        return _described(scene.func) | {key: _shown(value) for key, value in scene.keywords.items()}
    named = {"kind": getattr(scene, "kind", getattr(scene, "__qualname__", type(scene).__qualname__))}
    settings = fields(scene) if is_dataclass(scene) else ()
    return named | {one.name: _shown(getattr(scene, one.name)) for one in settings}


def _shown(value: Any) -> Any:
    simple = value is None or isinstance(value, str | int | float)
    if isinstance(value, tuple | list) and len(value) <= MOST_POINTS:
        return [_shown(item) for item in value]
    return value if simple else f"<{type(value).__name__}>"


def _label(case: Row) -> str:
    return ", ".join(str(v) if key == "scene" else f"{key} = {v}" for key, v in case.items()) or "scene"
