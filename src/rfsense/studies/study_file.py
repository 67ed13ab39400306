"""A `Design` from a TOML file. Every key and value is checked before any work starts."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from rfsense.core.checks import check_choice, choose
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike
from rfsense.studies.design import Design
from rfsense.studies.scenes.base import Scene
from rfsense.studies.scenes.cfar_window import CfarWindow
from rfsense.studies.scenes.radar_cell import RadarCell
from rfsense.studies.scenes.sensing_block import SensingBlock
from rfsense.studies.sweep import MOST_POINTS, Sweep, number, whole

SCENES: dict[str, Any] = {scene.kind: scene for scene in (RadarCell, CfarWindow, SensingBlock)}
_MOST_BYTES = 1 << 20


def load_design(path: PathLike) -> Design:
    """Read a study file. An error names the file and the key.

    Args:
        path: The TOML file, of at most 1 MiB.

    Returns:
        The design, checked and ready for `study`.
    """
    try:
        with Path(path).open("rb") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise InputError(
                "this is too large for a study file; give the TOML file that describes the study"
            )
        design = _design(tomllib.loads(text.decode("utf-8-sig")), Path(path).stem)
        design.plans()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give a study's name or its file") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct it and save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return design


def _design(content: Mapping[str, Any], name: str) -> Design:
    _check_keys(content, ("title", "seed", "detectors", "scene", "sweep"), "at the top of the file")
    tables = content.get("scene")
    tables = tables if isinstance(tables, list) else [tables]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError('there is no scene; add a table [scene] with a kind, such as kind = "radar"')
    scenes = {str(table.get("name", f"scene {i + 1}")): _scene(table) for i, table in enumerate(tables)}
    if len(scenes) < len(tables):
        raise InputError("two scenes have the same name; give each its own")
    sweep, vary = _sweep(content.get("sweep", {}), scenes.values())
    detectors = content.get("detectors")
    if not isinstance(detectors, list) or not all(isinstance(one, str) for one in detectors):
        raise InputError('detectors must be a list of names above the first table, such as ["kelly", "amf"]')
    nameless = len(tables) == 1 and "name" not in tables[0]
    title, seed = str(content.get("title", name)), whole("seed", content.get("seed", 0), 0, 2**63)
    return Design(next(iter(scenes.values())) if nameless else scenes, detectors, sweep, vary, title, seed)


def _scene(table: Mapping[str, Any]) -> Scene:
    if "kind" not in table:
        raise InputError(
            f"[scene] has no kind, only {', '.join(table) or 'a heading'}; add one of {[*SCENES]}"
        )
    kind = choose(str(table["kind"]), SCENES, "kind of scene")
    _check_keys(table, ("kind", "name", *_names(kind)), f"in a {kind.kind} [scene]")
    scene: Scene = kind(**{key: value for key, value in table.items() if key not in ("kind", "name")})
    return scene


def _sweep(table: Any, scenes: Iterable[Scene]) -> tuple[Sweep, dict[str, list[Any]]]:
    """The sweep's own settings, and the scenes' settings that it varies."""
    if not isinstance(table, dict):
        raise InputError("sweep must be one table; start it with [sweep]")
    for scene in scenes:
        _check_keys(table, (*_names(Sweep), *_names(scene)), "in [sweep]")
    values = {key: _range(key, value) if isinstance(value, dict) else value for key, value in table.items()}
    own: dict[str, Any] = {key: values.pop(key) for key in _names(Sweep) if key in values}
    return Sweep(**own), {key: value if isinstance(value, list) else [value] for key, value in values.items()}


def _range(key: str, table: Mapping[str, Any]) -> list[float]:
    """`{start, stop, step}`, with `stop` included."""
    parts = ("start", "stop", "step")
    _check_keys(table, parts, f"in {key}")
    start, stop, step = (number(f"{key}.{part}", table.get(part)) for part in parts)
    if not (step > 0 and 0 <= (stop - start) / step < MOST_POINTS):
        raise InputError(f"{key} must go up from start to stop in at most {MOST_POINTS:,} positive steps")
    count = math.floor((stop - start) / step + 1e-9) + 1
    return [round(table["start"] + index * table["step"], 10) for index in range(count)]


def _check_keys(table: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    for key in table:
        try:
            check_choice(key, known, "key")
        except InputError as error:
            misplaced = " (it belongs above the first table)" if key in ("title", "seed", "detectors") else ""
            raise InputError(f"{where}: {error}{misplaced}") from None


def _names(settings: Any) -> list[str]:
    return [one.name for one in fields(settings)]
