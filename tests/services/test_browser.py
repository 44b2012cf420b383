import html
import json
import os
import re
import shutil
import subprocess

import pytest

import mcsim

pytestmark = pytest.mark.services
LABELS = ["<b>x</b>", "=1+1", "<script>alert(1)</script>"]
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"""

# Chromium's windows are wider than a phone, so a frame of that width holds the page.
FRAME = """<iframe src="page.html" width="360" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    cells: [...page.querySelectorAll('td')].map(cell => cell.textContent),
    markup: page.querySelectorAll('b, script').length,
    images: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  })"></iframe><pre></pre>"""


def test_the_page_in_chromium_at_phone_width(run, small, tmp_path):
    ds = run(
        small | {"detectors": {label: {"kind": "matched_filter"} for label in LABELS}}, trials=500
    )
    mcsim.write_report(ds, tmp_path / "page.html")
    (tmp_path / "frame.html").write_text(FRAME)
    flags = [
        *FLAGS.split(),
        f"--user-data-dir={tmp_path}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dom = subprocess.run(
        [shutil.which("chromium"), *flags, (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert set(LABELS) <= set(seen["cells"])
    assert (seen["markup"], seen["overflow"], seen["fetched"]) == (0, 0, 0)
    assert len(seen["images"]) >= 10 and all(seen["images"])
