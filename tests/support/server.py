"""A real `refimpl serve`, on a free port of this machine."""

import contextlib
import re
import subprocess


@contextlib.contextmanager
def serving(*command, **keywords):
    """Run a command that starts the server, and give the address that it prints."""
    with subprocess.Popen(
        [*command, "--port", "0"], stdout=subprocess.PIPE, text=True, **keywords
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()
