"""Model files: a skops archive that holds plain values only, with a kind and a format version.

No estimator object is stored, only the arrays and parameters it learnt. A file therefore opens under any
version of scikit-learn. It is read here and not by skops, whose own reader first imports every estimator, which takes
longer than most commands. Nothing but plain values is ever built from a file.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.files import OutputKind, atomic_write
from rfsense.core.types import Array, PathLike

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 1 << 30
MAX_SCHEMA_BYTES = 1 << 25

Model = TypeVar("Model")
#: What a model file holds: plain values and arrays by name.
State = dict[str, Any]

#: The NumPy types that a model may hold.
_NUMPY_TYPES = ("ndarray", "bool", "int64", "float32", "float64", "str_")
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
    _read_archive(io.BytesIO(archive), path)  # what could not be read back is not written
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
        content = _read_archive(Path(path), path)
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


def _read_archive(file: Path | io.BytesIO, path: PathLike) -> Any:
    """The content of an archive, unless it is too large or holds anything but plain values."""
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_MODEL_BYTES or archive.getinfo("schema.json").file_size > MAX_SCHEMA_BYTES:
            raise InputError(f"{path} unpacks to more than a model may hold (1 GiB); train on less data")
        read_array = cache(lambda name: np.load(io.BytesIO(archive.read(name)), allow_pickle=False))
        return _value(json.loads(archive.read("schema.json")), read_array)


def _value(node: dict[str, Any], read_array: Callable[[str], Array]) -> Any:
    """What a node of the archive's table of contents stands for."""
    match node["__loader__"], node["__module__"], node["__class__"]:
        case "DictNode", "builtins", "dict":
            if all(key["__class__"] == "str" for key in node["key_types"]["content"]):
                return {key: _value(item, read_array) for key, item in node["content"].items()}
        case "ListNode", "builtins", "list":
            return [_value(item, read_array) for item in node["content"]]
        case "TupleNode", "builtins", "tuple":
            return tuple(_value(item, read_array) for item in node["content"])
        case "JsonNode", "builtins", "str":
            return json.loads(node["content"])
        case "NdArrayNode", "numpy", name if name in _NUMPY_TYPES and node["type"] == "numpy":
            array = read_array(node["file"])
            return array if name == "ndarray" else array[()]
    raise TypeError(f"a model holds plain values only, not {node['__module__']}.{node['__class__']}")
