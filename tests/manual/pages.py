"""What the manual's pages show: commands, their output, and files to save."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LISTS = tomllib.loads(Path(__file__).with_name("commands.toml").read_text())

FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
_PROMPTED = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)")
_SAVED = re.compile(r"(?ms)Save this as `(\S+)`.*?^```\w*\n(.*?)^```")
# IDs, the instance that happened to answer or fail, and what `status` measures.
_VARIES = re.compile(r"\b[0-9a-f]{8}\b|(?<=instance )\d|(?<=\[)\d|\d+s ago|just now|[\d.]+(%| MiB)")


class Command(NamedTuple):
    text: str
    comment: str
    output: str

    @property
    def status(self):
        return int(found[1]) if (found := re.search(r"exits (\d+)", self.comment)) else 0

    @property
    def smaller(self):
        """The flags that make it take seconds."""
        return "".join(v for start, v in LISTS["smaller"].items() if self.text.startswith(start))

    @property
    def runs_here(self):
        return self.text not in LISTS["elsewhere"] | LISTS["never"]

    def shows(self, printed):
        """`...` stands for any text, and all white space is alike."""
        parts = (re.escape(_plain(part)) for part in (self.output or "...").split("..."))
        return bool(re.fullmatch(".*".join(parts), _plain(printed)))


def _plain(text):
    return " ".join(_VARIES.sub("*", text).split())


def commands(text):
    """Each line of an `sh` block, and each line after a `$` in a `console` block."""
    found = []
    for language, block in FENCE.findall(text):
        if language == "sh":
            found += [(line, "") for line in block.splitlines() if line]
        elif language == "console":
            assert block.startswith("$ "), f"a console block must begin with a command:\n{block}"
            found += _PROMPTED.findall(block)
    split = ((line.partition(" # "), output) for line, output in found)
    return [Command(line.strip(), comment, output) for (line, _, comment), output in split]


def saved_files(text):
    return dict(_SAVED.findall(text))


def python_examples(text):
    return [block for language, block in FENCE.findall(text) if language == "python"]
