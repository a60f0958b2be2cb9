"""Writing a file so that a crash or a full disk never leaves half of one."""

import os
import secrets
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes, durable: bool = False) -> None:
    """Replace the file at `path` only by all of `content`. `durable` waits for the disk too."""
    partial = Path(f"{os.fspath(path)}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
