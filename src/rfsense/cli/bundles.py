"""Sets of options that several commands share, each handed to the command as one object."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def bundled(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them up again for the call."""
    parameters = inspect.signature(command).parameters
    bundles: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}
    flat = [each for name in parameters for each in members.get(name, {name: parameters[name]}).values()]

    @wraps(command)
    def gathered(**options: Any) -> None:
        for name, bundle in bundles.items():
            options[name] = bundle(**{member: options.pop(member) for member in members[name]})
        command(**options)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    gathered.__signature__ = signature  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered
