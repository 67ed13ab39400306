"""Model files: a skops archive that holds plain values only, with a kind and a format version.

No estimator object is stored, only the arrays and parameters it learnt. A file therefore opens under any
version of scikit-learn, and one that holds anything else is refused before any part of it is built.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from rfsense.core.errors import InputError
from rfsense.core.files import OutputKind, atomic_write
from rfsense.core.types import PathLike

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 1 << 30
MAX_SCHEMA_BYTES = 1 << 25

Model = TypeVar("Model")
#: What a model file holds: plain values and arrays by name.
State = dict[str, Any]

_PLAIN_NODES = {
    ("DictNode", "builtins", "dict"),
    ("ListNode", "builtins", "list"),
    ("TupleNode", "builtins", "tuple"),
    ("JsonNode", "builtins", "str"),
    ("TypeNode", "builtins", "str"),
    ("NdArrayNode", "numpy", "ndarray"),
    *(("NdArrayNode", "numpy", name) for name in ("bool", "int64", "float32", "float64", "str_")),
}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    LookupError,
    AttributeError,
    TypeError,
    RuntimeError,
)


def model_kind(kind: str) -> OutputKind:
    """The files that a new model may replace: the earlier models of its job.

    Args:
        kind: The job's name, as given to `save_model`.

    Returns:
        What `rfsense.core.files.check_output` takes, to refuse an output before training.
    """

    def recognises(path: Path) -> bool:
        with zipfile.ZipFile(path) as archive, archive.open("schema.json") as file:
            content = json.loads(file.read(MAX_SCHEMA_BYTES))["content"]
        return "rfsense" in content and json.loads(content["kind"]["content"]) == kind

    return OutputKind(f"an earlier model for {kind}", recognises)


def save_model(
    path: PathLike,
    kind: str,
    state: Mapping[str, object],
    *,
    inputs: Iterable[PathLike | None] = (),
    overwrite: bool = False,
) -> None:
    """Write a model atomically, as a skops archive of plain values.

    Args:
        path: Where to write.
        kind: The job's name, so that one job's model is not taken for another's.
        state: Strings, numbers, None, NumPy arrays, and lists, tuples and string-keyed dictionaries of them.
        inputs: Files that must never be replaced; none by default.
        overwrite: Replace a file even if it is not an earlier model of this kind; False by default.
    """
    import skops.io

    content = {"rfsense": FORMAT_VERSION, "kind": kind, "state": dict(state)}
    archive = skops.io.dumps(content, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    _check_archive(io.BytesIO(archive), path)
    with atomic_write(path, inputs, model_kind(kind), overwrite) as temporary:
        temporary.write_bytes(archive)


def load_model(path: PathLike, kind: str, build: Callable[[State], Model]) -> Model:
    """Read what `save_model` wrote. Nothing in the file is run.

    A file that is damaged, foreign, of another kind or from a later format raises InputError.

    Args:
        path: The model's file.
        kind: The job's name, as given to `save_model`.
        build: Makes the model from its state. A KeyError, AttributeError, TypeError or ValueError from it
            counts as damage.

    Returns:
        What `build` returns.
    """
    try:
        _check_archive(Path(path), path)
        import skops.io

        content = skops.io.load(Path(path))
        if content["rfsense"] > FORMAT_VERSION:
            raise InputError(f"{path} has model format {content['rfsense']}; upgrade rfsense to open it")
        if content["kind"] != kind:
            raise InputError(f"{path} is a model for {content['kind']}; give one made for {kind}")
        return build(content["state"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the model's path") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not an rfsense model; train the model again") from error


def _check_archive(file: Path | io.BytesIO, path: PathLike) -> None:
    """Refuse an archive that is too large, or whose table of contents lists anything but plain values."""
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_MODEL_BYTES or archive.getinfo("schema.json").file_size > MAX_SCHEMA_BYTES:
            raise InputError(f"{path} unpacks to more than a model may hold (1 GiB); train on less data")
        json.loads(archive.read("schema.json"), object_hook=_require_plain)


def _require_plain(node: dict[str, Any]) -> dict[str, Any]:
    if (
        "__loader__" in node
        and (node["__loader__"], node["__module__"], node["__class__"]) not in _PLAIN_NODES
    ):
        raise TypeError(f"a model holds plain values only, not {node['__module__']}.{node['__class__']}")
    return node
