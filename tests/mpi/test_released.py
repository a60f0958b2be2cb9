"""The released manual's program for MPI still runs."""

import subprocess
import sys
from pathlib import Path

from tests.support.released import SAMPLES


def test_the_program_of_the_manual_runs_on_two_ranks():
    mpirun, program = Path(sys.executable).with_name("mpirun"), SAMPLES / "programs" / "training.py"
    subprocess.run([mpirun, "-n", "2", sys.executable, program], check=True, timeout=120)
