import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SNIPPETS = [
    pytest.param(code, id=f"{page.name}-{place}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for place, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")  # from pyopencl's own kernels
@pytest.mark.parametrize("code", SNIPPETS)
def test_snippet_runs_and_its_assertions_hold(code):
    exec(code, {})
