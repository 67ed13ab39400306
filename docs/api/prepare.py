"""Tells mkdocstrings which names are public, and that the doctests in docstrings are code."""

import re

import griffe

DOCTEST = re.compile(r"^( *)>>> .*(?:\n\1 *\S.*)*", re.MULTILINE)


class Prepare(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)

    def on_package(self, *, pkg, **_):
        """A package exports what its `__init__.pyi` imports. Functions are listed first."""
        for package in pkg.modules.values():
            names = package.imports.keys() - {"lazy_loader"}
            package.exports = sorted(names, key=str.swapcase)
