"""Finding a given release of Python: on the PATH, among pyenv's versions, or else from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.tools import missing

_FETCHED = Path(__file__).parents[2] / ".pythons"


def find_python(release):
    pyenv, fetched = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"), _FETCHED / release
    name = f"python{release}"
    for python in (shutil.which(name), *pyenv.glob(f"versions/{release}.*/bin/{name}"), fetched / "bin" / name):
        if python and _works(python):
            return python
    if not shutil.which("micromamba"):
        missing(f"Python {release} is not on the PATH or in pyenv, and there is no micromamba to install it with")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", fetched, "--channel", "conda-forge"]
    subprocess.run([*create, f"python={release}"], check=True)
    return fetched / "bin" / name


def _works(python):
    """pyenv has a shim on the PATH for each version, which fails unless that version is selected."""
    return (
        Path(python).exists() and not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode
    )
