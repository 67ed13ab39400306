"""A trained pipeline: its file, and its verdict on a recording."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.status import Status
from rfsense.core.types import Array, PathLike
from rfsense.learning import models
from rfsense.presence.detection.verdicts import unusable
from rfsense.presence.methods import PIPELINES
from rfsense.presence.paper.ahpd import read_whole
from rfsense.presence.paper.pipelines import make_pipeline, pulse_rows
from rfsense.presence.result import Detection, PresenceResult
from rfsense.presence.sensors.frames import Frames

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

KIND = "presence"
_CAUTION = "a trained model holds no false-alarm rate, and may fail behind an obstacle it was not trained on"


@dataclass(frozen=True, kw_only=True)
class Model(Result):
    """What `train` returns. `pipeline` is the fitted scikit-learn pipeline."""

    method: str
    recordings: int
    frames: int
    range_bins: int
    is_complex: bool
    pipeline: "Pipeline" = detail()

    def headline(self) -> str:
        """The method, and what it was trained on."""
        return f"{self.method}, from {self.frames:,} frames of {self.recordings} recordings"

    def save(self, path: PathLike, inputs: Iterable[PathLike | None] = (), overwrite: bool = False) -> None:
        """Write the model as plain arrays in a skops archive.

        Args:
            path: The file to write.
            inputs: Files that must not be replaced; none by default.
            overwrite: Replace a file that is not an earlier presence model; False by default.
        """
        steps = {
            name: {key: value for key, value in vars(step).items() if key.endswith("_")}
            for name, step in self.pipeline.steps
        }
        models.save_model(path, KIND, self.to_dict() | {"steps": steps}, inputs=inputs, overwrite=overwrite)

    def detect(self, frames: Frames, frame_rate: float | None, ranges: Array | None) -> PresenceResult:
        """Classify every frame, and let the majority decide."""
        is_complex = frames.recording.dtype.kind == "c"
        if (frames.bins, is_complex) != (self.range_bins, self.is_complex):
            raise InputError(
                f"it has {describe_frames(frames.bins, is_complex)}, but the model was trained on "
                f"{describe_frames(self.range_bins, self.is_complex)}; use the same radar settings"
            )
        samples = read_whole(frames)
        reason = unusable(samples, None)
        score = None if reason else float(self.pipeline.predict(pulse_rows(samples)).mean())
        column = int((samples / (np.abs(samples).max() or 1)).var(axis=0).argmax())
        range_m = None if ranges is None else float(ranges[column])
        present = score is not None and score > 0.5
        return PresenceResult(
            source=frames.recording.source,
            method=self.method,
            basis="learnt",
            pfa=math.nan,
            tests=1,
            detections=(Detection(range_bin=column, range_m=range_m, breaths_per_minute=None),)
            if present
            else (),
            status=Status.of(present, conclusive=not reason),
            reason=reason,
            frame_rate=frame_rate,
            duration_s=frames.count / frame_rate if frame_rate else None,
            score=score,
            warnings=(*frames.warnings, _CAUTION),
        )


def describe_frames(bins: int, is_complex: bool) -> str:
    """A frame's size and kind, for messages."""
    return f"{bins} {'complex' if is_complex else 'real'} range bins"


def load_model(path: PathLike) -> Model:
    """Open what `Model.save` wrote. A damaged or foreign file is refused, and nothing in it is run.

    Args:
        path: The model's file.

    Returns:
        The model, for the `model` of `detect`.
    """
    return models.load_model(path, KIND, _from_state)


def _from_state(state: dict[str, Any]) -> Model:
    pipeline = make_pipeline(PIPELINES[PIPELINES.index(state["method"])])
    for name, step in pipeline.steps:
        vars(step).update({key: value for key, value in state["steps"][name].items() if key.endswith("_")})
    model = Model(
        pipeline=pipeline,
        **{key: state[key] for key in ("method", "recordings", "frames", "range_bins", "is_complex")},
    )
    # Arrays that are missing or do not fit together fail here, as a damaged file, and not on a recording.
    pipeline.predict(np.zeros((1, pipeline.n_features_in_)))
    return model
