"""Running spin, and taking its word only for a search that was whole."""

import re
import subprocess

from support.needs import need_program

MEMORY_MB = 3000


class NoVerdict(Exception):
    """The search was cut short, or an assertion of the world's own failed."""


class Verifier:
    """A model that has been compiled once, and can be searched for each of its claims."""

    def __init__(self, folder, text, faults=None, flags=(), *, coverage=False):
        self.folder, self.spin = folder, need_program("spin")
        (folder / "model.pml").write_text(text)
        allowed = [] if faults is None else [f"-DFAULTS={'+'.join(faults) or 0}"]
        # pan leaves a statement that was merged with another out of its list of the unreached.
        self.coverage, unmerged = coverage, ["-o3"] * coverage
        # spin goes on after some errors, with exit status 0.
        assert "error" not in self.run(self.spin, "-a", *unmerged, *allowed, "model.pml").lower()
        flags = ["-DNOREDUCE", f"-DMEMLIM={MEMORY_MB}", *flags]
        self.run(need_program("gcc"), "-w", *flags, "-o", "pan", "pan.c")

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def holds(self, claim, depth=100_000, slots=20):
        self.output = self.run("./pan", "-a", f"-m{depth}", f"-w{slots}", "-N", claim)
        return verdict(self.output, claim)

    @property
    def unreached(self):
        """The marks that the latest search never came to."""
        listed = self.output.partition("unreached in proctype world")[2]
        assert self.coverage and "-end-" in listed, self.output
        return set(re.findall(r"printf\('((?:fault|hazard|world): [^%\\]*)", listed))


def verdict(output, claim):
    if not re.search(rf"never claim\s+\+ \({claim}\)", output):
        raise NoVerdict(f"the claim was not searched:\n{output}")
    # A claim's own assertion is a negation, and none of the world's is.
    if re.search(r"^pan:1: (acceptance cycle|assertion violated +!\()", output, re.MULTILINE):
        return False
    needed = "Full statespace search", r"acceptance +cycles\s+\+", "errors: 0\n"
    doubts = "too small|not completed|out of memory|MEMLIM|Hash-Compact"
    if not all(re.search(each, output) for each in needed) or re.search(doubts, output):
        raise NoVerdict(output)
    return True
