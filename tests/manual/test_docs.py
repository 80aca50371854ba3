import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_MANY_KERNELS = ("ndimage.md", "science.md", "signal.md")
SNIPPETS = [
    pytest.param(code, id=f"{page.name}-{place}", marks=[pytest.mark.slow] * (page.name in WITH_MANY_KERNELS))
    for page in PAGES
    for place, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")  # from pyopencl's own kernels
@pytest.mark.parametrize("code", SNIPPETS)
def test_snippet_runs_and_its_assertions_hold(code):
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
