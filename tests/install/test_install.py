"""Installed in a clean environment, far from the checkout, the commands work."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support.server import serving

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")


def instructions(name):
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.M)


def run(*command, **keywords):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **keywords).stdout


def from_wheel(folder, place):
    """By way of the source archive, so that a file missing from either is noticed."""
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)
    run("pip", "install", "-q", *(folder / "dist").glob("*.whl"), **place)


def from_git(folder, place):
    run("pip", "install", "-q", f"git+{ROOT.as_uri()}", **place)


def as_the_dockerfile_does(folder, place):
    for *sources, target in map(shlex.split, instructions("COPY")):
        for source in sources:
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            (folder / "image").mkdir(exist_ok=True)
            copy(ROOT / source, folder / "image" / target)
    install = next(command for command in instructions("RUN") if "pip install" in command)
    run("sh", "-c", install, cwd=folder / "image", env=place["env"])
    shutil.rmtree(folder / "image")


@pytest.mark.parametrize("install", [from_wheel, from_git, as_the_dockerfile_does])
def test_check_and_serve(install, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    environment = os.environ | {"PATH": f"{tmp_path / 'env/bin'}:{os.defpath}", "PYTHONPATH": ""}
    place = {"cwd": tmp_path, "env": environment}
    install(tmp_path, place)
    assert "PASS" in run("refimpl", "check", "Tanh", **place)

    start = json.loads(instructions("CMD")[-1])
    with serving(*start, "--host", "127.0.0.1", **place) as address:
        for path in ("/layers/GELU?input=cat", "/", "/plotly.min.js", "/static/main.js"):
            with urllib.request.urlopen(address + path) as answer:
                assert answer.status == 200
        health = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
        run(*(word.replace("http://127.0.0.1:8000", address) for word in health), **place)
