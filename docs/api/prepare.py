"""Tells mkdocstrings which names are public, that doctests are code, and that Returns describes one value."""

import re

import griffe

DOCTEST = re.compile(r"^( *)>>> .*(?:\n\1 *\S.*)*", re.MULTILINE)
RETURNS = re.compile(r"^((?:Returns|Yields):\n +)(\S.*(?:\n +\S.*)*)", re.MULTILINE)


def _one_line(match):
    """Griffe would take each line of the description for another value."""
    return match[1] + " ".join(match[2].split())


class Prepare(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
            obj.docstring.value = RETURNS.sub(_one_line, obj.docstring.value)

    def on_package(self, *, pkg, **_):
        """A package exports what its `__init__.pyi` imports. Functions are listed first."""
        for package in pkg.modules.values():
            names = package.imports.keys() - {"lazy_loader"}
            package.exports = sorted(names, key=str.swapcase)
