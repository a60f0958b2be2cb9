"""A user's file of layers, loaded again whenever it is saved. No request has a say in that."""

import importlib.util
import linecache
import threading
import time
from pathlib import Path

from refimpl import LAYERS
from refimpl.core.usercode import explain_error, load_layers

_PERIOD = 0.3  # seconds between looks at the file


class LayerFile:
    """`version` counts the changes. A bad one leaves the last good layers, and a `problem`."""

    def __init__(self, path: Path) -> None:
        self.path, self.version, self.problem = path, 0, ""
        self._before = dict(LAYERS)  # a user's layer may hide a built-in one, for a while
        self._names: set[str] = set()
        self._text = self._read()
        self._load()

    def watch(self) -> None:
        def forever() -> None:
            while True:
                time.sleep(_PERIOD)
                self.refresh()

        threading.Thread(target=forever, name="watching", daemon=True).start()

    def refresh(self) -> None:
        text = self._read()
        if text in (self._text, b""):  # an editor may empty or remove a file before it writes it
            return
        self._text = text
        try:
            self._load()
            self.problem = ""
        except Exception as error:
            self.problem = explain_error(error) or f"{type(error).__name__}: {error}"
        self.version += 1

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError:
            return b""

    def _load(self) -> None:
        # Python would trust its cached bytecode if the file kept its length within one second.
        Path(importlib.util.cache_from_source(str(self.path.resolve()))).unlink(missing_ok=True)
        layers = load_layers(self.path)
        linecache.checkcache()
        LAYERS.update(layers)
        for name in self._names - layers.keys():
            if name in self._before:
                LAYERS[name] = self._before[name]
            else:
                del LAYERS[name]
        self._names = set(layers)
