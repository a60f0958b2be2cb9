"""The released commands take the same flags, and end with the same status."""

import json
import shlex
import shutil

import pytest

from tests.support.released import SAMPLES, assert_same_form, frozen, status_of

COMMANDS = frozen("commands.json")


@pytest.mark.parametrize("command", COMMANDS["flags"])
def test_a_command_knows_its_flags(command, capsys):
    """An unknown flag is refused before --help is heeded, and no value is read."""
    words = [*command.split(), *" ".join(COMMANDS["flags"][command]).split()]
    assert status_of(*words, "--help") == 0, capsys.readouterr().err
    assert status_of(*words, "--no-such-flag", "--help") == 2


@pytest.mark.parametrize("use", COMMANDS["uses"], ids=lambda use: use["line"])
def test_a_command_line_does_what_it_did(use, tmp_path, monkeypatch, capsys, registry):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "programs" / "writing-a-layer.py", "mine.py")
    shutil.copy(SAMPLES / "cases" / "strides.safetensors", "case.safetensors")
    status = status_of(*shlex.split(use["line"]))
    printed = capsys.readouterr()
    assert status == use["status"], printed
    assert sorted(path.name for path in tmp_path.glob("out*")) == use["writes"]
    if "json" in use:
        assert_same_form(json.loads(printed.out), use["json"])
