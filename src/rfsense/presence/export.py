"""The chests' waveforms as a table."""

from collections.abc import Iterable

from rfsense.core.files import write_csv
from rfsense.core.types import PathLike
from rfsense.presence.result import PresenceResult

WAVEFORM_COLUMNS = "source", "person", "time_s", "movement"


def save_waveforms(
    results: PresenceResult | Iterable[PresenceResult],
    path: PathLike,
    inputs: Iterable[PathLike | None] = (),
    overwrite: bool = False,
) -> None:
    """Write each person's chest movement as CSV, with the columns source, person, time_s and movement.

    A person is numbered from 0 as in `detections`. The movement is in arbitrary units. Someone who only walks has
    no rows.

    Args:
        results: What `detect` returned, or several such.
        path: The file to write.
        inputs: Files that must not be replaced; none by default.
        overwrite: Replace a file that is not an earlier table of waveforms; False by default.
    """
    rows = (
        (result.source, person, round(time_s, 3), float(f"{value:.6g}"))
        for result in ([results] if isinstance(results, PresenceResult) else results)
        for person, found in enumerate(result.detections)
        if found.waveform is not None and found.waveform_times_s is not None
        for time_s, value in zip(found.waveform_times_s.tolist(), found.waveform.tolist(), strict=True)
    )
    write_csv(path, WAVEFORM_COLUMNS, rows, inputs, overwrite)
