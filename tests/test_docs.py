"""Every `sh` and `python` example of the manual runs: page by page, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE.search(page.read_text())
]

# One interpreter per page, so that a page's Python examples share their names.
DRIVER = """
import subprocess
for language, code in {examples!r}:
    if language == "sh":
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
    else:
        exec(code, globals())
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path):
    driver = DRIVER.format(examples=EXAMPLE.findall(page.read_text()))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", driver], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_site_builds_and_lists_every_public_name(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for stub in ROOT.glob("src/rfsense/*/__init__.pyi"):
        package = stub.parent.name
        page = (tmp_path / "api" / f"{package}.html").read_text(encoding="utf-8")
        names = re.findall(r" as (\w+)", stub.read_text())
        assert [name for name in names if f'id="rfsense.{package}.{name}"' not in page] == []
