"""The docs' pages and sections, and the commands in them."""

import re
import shlex
from collections import defaultdict

from benchmarks.data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_THE_DEMO = ("Try it on the demo", "Records and evaluation", "Export")
SECTIONS = defaultdict(str)
for section in "".join(page.read_text() for page in PAGES).split("\n## "):
    SECTIONS[section.partition("\n")[0]] += section


def commands(text):
    return [shlex.split(line) for line in re.findall(r"^casekin (.+)$", text, re.MULTILINE)]


def example_in(text):
    return text.split("```")[1].removeprefix("python")


def run_sections(system, *titles, **instead):
    """`instead` replaces the words that stand for something at the reader's site."""
    for words in (words for title in titles for words in commands(SECTIONS[title])):
        done = system.run(*(instead.get(word, word) for word in words), cwd=system.folder)
        assert done.returncode == 0, (words, done.stderr)
        system.idle()
