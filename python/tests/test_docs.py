"""Runs each Python example in the README and docs/ as a program of its own."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FRAMEWORKS = r"^(import|from) (torch|transformers|dask|distributed|faiss|huggingface_hub|sentence_transformers)\b"


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if page.name == "onnxruntime.md":  # test/onnxruntime/run has what its examples need
            continue
        text = page.read_text("utf-8")
        for block in re.finditer(r"^ *```python *\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            code, line = textwrap.dedent(block[1]), text.count("\n", 0, block.start()) + 1
            marks = [pytest.mark.frameworks] if re.search(FRAMEWORKS, code, re.MULTILINE) else []
            yield pytest.param("\n" * line + code, id=f"{page.name}:{line}", marks=marks)


@pytest.mark.parametrize("code", list(examples()))
def test_example(code, tmp_path):
    (tmp_path / "example.py").write_text(code, "utf-8")
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
