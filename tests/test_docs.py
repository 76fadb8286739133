"""The code in the README and the guides runs. A block fenced as ``py`` is only a sketch."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAMS = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", PROGRAMS)
def test_the_code_of_a_page_runs(page):
    exec(compile(PROGRAMS[page], page, "exec"), {})
