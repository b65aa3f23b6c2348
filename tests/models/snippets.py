"""The Python examples of docs/models.md."""

from pathlib import Path


def snippet(heading):
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    return page.split(f"# {heading}\n")[1].split("```python\n")[1].split("```")[0]
