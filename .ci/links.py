"""Fails if a link in the given Markdown files leads to no file, or to no heading in it."""

import re
import sys
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


broken = [
    f"{page}: {link} leads nowhere"
    for page in map(Path, sys.argv[1:])
    for link in re.findall(r"\]\(([^):\s]+)\)", prose(page))
    if is_broken(page, link)
]
sys.exit("\n".join(broken) or 0)
