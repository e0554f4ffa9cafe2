"""Makes Python environments that lie over the references', for peers that cannot join it."""

import subprocess
import sys

from tests.conformance.cache import FOLDER


def python_with(name: str, packages: str) -> str:
    """The interpreter of the environment `name`. `packages` lists all that ours lacks."""
    folder = FOLDER / "overlays" / name
    python, listed = str(folder / "bin" / "python"), folder / "packages.txt"
    if not listed.exists() or listed.read_text() != packages:
        make = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip"]
        subprocess.run([*make, str(folder)], check=True)
        install = [python, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
        subprocess.run([*install, *packages.split()], check=True)
        listed.write_text(packages)
    return python
