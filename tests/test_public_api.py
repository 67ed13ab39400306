"""What every public name owes its reader, and what every message owes a Python caller."""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import pytest

import rfsense

SOURCE = Path(rfsense.__file__).parent
PACKAGES = ["rfsense", *(f"rfsense.{stub.parent.name}" for stub in sorted(SOURCE.glob("*/__init__.pyi")))]


def for_each(packages):
    return pytest.mark.parametrize("package", packages)


def public(package):
    module = importlib.import_module(package)
    return {name: getattr(module, name) for name in module.__all__}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("rfsense")


def functions(package):
    found = {name: inspect.unwrap(value) for name, value in public(package).items() if callable(value)}
    return {name: value for name, value in found.items() if inspect.isfunction(value) and is_ours(value)}


def classes(package):
    return {
        name: value for name, value in public(package).items() if inspect.isclass(value) and is_ours(value)
    }


def definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def parameters(function):
    given = function.args
    return [
        each
        for each in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
        if each
    ]


def annotations(node):
    """The annotations that a user reads: a function's, or those of a class's public fields and methods."""
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            yield from annotations(member)
    elif isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
        yield node.target.id, node.annotation
    elif isinstance(node, ast.FunctionDef) and (node.name == "__init__" or not node.name.startswith("_")):
        yield from ((f"{node.name}({each.arg})", each.annotation) for each in parameters(node))
        yield f"{node.name} ->", node.returns


@for_each(PACKAGES)
def test_no_public_signature_says_any(package):
    vague = [
        f"{name}: {place}"
        for name, value in (functions(package) | classes(package)).items()
        for place, annotation in annotations(definition(value))
        if annotation and re.search(r"\bAny\b", ast.unparse(annotation))
    ]
    assert not vague, "\n".join(vague)


def undocumented(function):
    node, text = definition(function), inspect.getdoc(function) or ""
    entries = re.findall(
        r"^    \**(\w+):", "".join(re.findall(r"^Args:\n((?:    .*\n?)+)", text, re.M)), re.M
    )
    yield from (each.arg for each in parameters(node) if each.arg not in entries)
    if ast.unparse(node.returns) != "None" and not re.search(r"^(Returns|Yields):", text, re.M):
        yield "Returns"


@for_each(PACKAGES)
def test_every_public_function_documents_its_parameters_and_what_it_returns(package):
    assert functions(package)
    lacking = {name: list(undocumented(function)) for name, function in functions(package).items()}
    lacking = [f"{name}: {', '.join(parts)}" for name, parts in lacking.items() if parts]
    assert not lacking, "\n".join(lacking)


def texts(path):
    """The strings of a module, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield node.lineno, ast.unparse(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.lineno, node.value


@pytest.mark.slow
@for_each(sorted(p.parent.name for p in SOURCE.glob("*/__init__.py") if p.parent.name != "cli"))
def test_the_library_names_parameters_and_not_options(package):
    flags = {
        f"{path.relative_to(SOURCE)}:{line}"
        for path in (SOURCE / package).rglob("*.py")
        for line, text in texts(path)
        if re.search(
            r"(?<![\w-])--[a-z{]", re.sub(r"`rfsense [^`]*`", "", text)
        )  # a whole command may be quoted
    }
    assert not flags, "\n".join(sorted(flags))
