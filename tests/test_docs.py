"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def test_the_demo_runs_and_the_examples_run_on_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = subprocess.check_output([sys.executable, "-m", "vol_assets.demo"], text=True)
    assert "60 days of DEMO" in printed and len(printed.splitlines()) < 20
    assert Path(printed.split("Dashboard: ")[1].strip()).exists()
    shutil.copytree("data/demo", "data", dirs_exist_ok=True)

    ran = 0
    for page in PAGES:
        namespace = {}
        for code in blocks(page, "python"):
            exec(compile(code, page.name, "exec"), namespace)
            ran += 1
        for query in blocks(page, "sql"):
            with duckdb.connect("data/vol.duckdb", read_only=True) as db:
                assert db.sql(query).fetchall(), query
            ran += 1
    assert ran >= 15


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
