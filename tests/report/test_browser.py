"""Pages as a real browser shows them."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not BROWSER, reason="no chromium, chromium-browser or google-chrome on PATH"),
]

NAMES = [
    '<img src=x onerror="document.title=1">',
    "_$\\frac{$ & {{ 1+1 }} 電波 é",
    "=1+1<script>" + "long " * 30,
]

# A page allows no script of its own, so another page frames it and reports what the browser made of it.
INSPECTOR = """<!doctype html><meta charset="utf-8"><pre id="seen"></pre>
<script>
function inspect(page) {
  const all = [...page.querySelectorAll("*")];
  const attributes = all.flatMap(element => [...element.attributes]);
  const widthsOf = kind => [...page.querySelectorAll(kind)].map(image => image.complete ? image.naturalWidth : 0);
  document.getElementById("seen").textContent = JSON.stringify({
    widths: widthsOf("img:not(.thumbnail)"),
    thumbnails: widthsOf("img.thumbnail"),
    links: attributes.filter(a => /src|href|action|data|poster/.test(a.name)).map(a => a.value.slice(0, 30)),
    handlers: attributes.map(a => a.name).filter(name => name.startsWith("on")),
    scripts: page.scripts.length,
    styles: [...page.styleSheets].flatMap(sheet => [...sheet.cssRules]).map(rule => rule.cssText).join(),
    headings: [...page.querySelectorAll("h2")].map(heading => heading.textContent),
    text: page.body.textContent,
  });
}
</script>
<iframe src="page.html" onload="inspect(this.contentDocument)"></iframe>
"""


def shown(page):
    """What the browser shows of a self-contained page, after checking that it is one."""
    inspector = page.with_name("inspector.html")
    inspector.write_text(INSPECTOR, encoding="utf-8")
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={page.with_name('profile')}",
        *(["--no-sandbox"] if os.name == "posix" and os.geteuid() == 0 else []),
    ]
    done = subprocess.run(
        [BROWSER, *options, "--dump-dom", inspector.as_uri()], capture_output=True, timeout=300
    )
    found = re.search(r'<pre id="seen">(.+?)</pre>', done.stdout.decode(), re.DOTALL)
    assert found, done.stderr.decode()[-2000:]
    seen = json.loads(html.unescape(found[1]))
    assert page.stat().st_size < 10_000_000
    assert min(seen["widths"]) >= 300
    assert [link for link in seen["links"] if not link.startswith(("data:", "#"))] == []
    assert (seen["scripts"], seen["handlers"], re.findall(r"url\(|@import", seen["styles"])) == (0, [], [])
    return seen


def test_the_demo_shows_every_job(cli, tmp_path):
    assert cli("demo", "--report", tmp_path / "page.html", "--json").json["warnings"] == []
    seen = shown(tmp_path / "page.html")
    assert {"Spectrum", "Radar", "Surface", "Presence", "Emitters"} <= set(seen["headings"])
    assert len(seen["widths"]) >= len(seen["headings"])
    assert min(seen["thumbnails"]) >= 100  # the survey's table has a small picture of each signal


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_and_labels_stay_text(cli, tmp_path):
    folder = tmp_path / "<b>radios"
    sizes = "--transmitters 3 --recordings 2 --records 5 --samples 2000"
    assert cli("simulate", "emitters", "-o", folder, *sizes.split()).status == 0
    for number, name in enumerate(NAMES, 1):
        (folder / f"tx{number}").rename(folder / name)
    model, page = tmp_path / "model", tmp_path / "page.html"
    assert cli("emitters", "enroll", folder, "-o", model).status == 0
    recordings = [str(folder / name / "rec1.npz") for name in NAMES]
    assert cli("emitters", "identify", model, *recordings, "--report", page).status == 0
    text = shown(page)["text"]
    assert [name for name in recordings if name not in text] == []
    assert min(text.count(name) for name in NAMES) > 2  # as a label too, besides the menu and the source
