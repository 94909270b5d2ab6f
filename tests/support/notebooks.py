"""Executing the notebooks. As a script, it stores their fresh outputs."""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))


def stored(path):
    return nbformat.read(path, as_version=4)


def executed(path, folder):
    """Without what differs from one machine or minute to the next."""
    from nbclient import NotebookClient
    from traitlets.config import Config

    notebook = stored(path)
    metadata = nbformat.from_dict(notebook.metadata)
    with tempfile.TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        client = NotebookClient(notebook, config=config, record_timing=False, startup_timeout=300)
        client.execute(cwd=str(folder))
    notebook.metadata = metadata
    return notebook


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


if __name__ == "__main__":
    if not shutil.which("dot"):
        sys.exit("The stored diagrams need Graphviz's `dot` on PATH.")
    for path in NOTEBOOKS:
        nbformat.write(executed(path, path.parent), path)
        print(path.name)
