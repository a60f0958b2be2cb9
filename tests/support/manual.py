import re
from pathlib import Path


def run_py_blocks(name):
    """The blocks that need more than `make test` has. Marked `py`, they escape test_docs.py."""
    page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"^```py\n(.*?)^```", page, re.M | re.S))
    assert "assert" in code
    exec(code, {})
