"""Set up .venv, then run the quick start or the tests: python run.py quickstart|test"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
JOBS = {
    "quickstart": (".", ["examples/quickstart.py"]),
    "test": (".[test]", ["-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4"]),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job", choices=JOBS)
options, rest = parser.parse_known_args()
requirement, command = JOBS[options.job]

folder = Path(os.environ.get("DRIFTSPLIT_VENV", ROOT / ".venv"))
python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# An interrupted first run leaves a Python with no pip.
if (
    not python.exists()
    or subprocess.run([python, "-m", "pip", "-V"], capture_output=True).returncode
):
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
install = ["-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", requirement]
sys.exit(
    subprocess.call([python, *install], cwd=ROOT)
    or subprocess.call([python, *command, *rest], cwd=ROOT)
)
