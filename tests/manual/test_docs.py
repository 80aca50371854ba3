import re
from pathlib import Path

import pytest

from tools.record_release import public_names

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_MANY_KERNELS = ("README.md", "ndimage.md", "science.md", "signal.md")
TUTORIAL = ROOT / "docs/tutorial.md"  # its blocks build on each other


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


SNIPPETS = [
    pytest.param(code, id=f"{page.name}-{place}", marks=[pytest.mark.slow] * (page.name in WITH_MANY_KERNELS))
    for page in PAGES
    if page != TUTORIAL
    for place, code in enumerate(blocks(page))
]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")  # from pyopencl's own kernels
@pytest.mark.parametrize("code", SNIPPETS)
def test_snippet_runs_and_its_assertions_hold(code):
    exec(code, {})


@pytest.mark.slow
def test_the_tutorial_runs_and_saves_the_pictures_that_it_shows(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(TUTORIAL)), {})
    shown = re.findall(r"\]\((\w+\.png)\)", TUTORIAL.read_text(encoding="utf-8"))
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(shown) != []


def test_the_reference_has_every_public_module():
    listed = re.findall(r"clarrays[\w.]*", (ROOT / "docs/reference.rst").read_text(encoding="utf-8"))
    homes = {name.rpartition(".")[0] for name, value in public_names() if callable(value)}
    assert sorted(listed) == sorted(homes)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
