"""CuPy's stand-in with a `RawModule`: kernels built by g++ and run under the sanitizers.

It takes the very text, options and arguments that the real CuPy would get.
"""

import contextlib
import hashlib
import math
import mmap
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support import strict_cupy

HERE = Path(__file__).parent
COMPILER = [
    *("g++", "-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    *("-fno-sanitize=null,alignment,vptr", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-no-pie"),
    # A GPU fuses a multiplication and an addition wherever it can.
    *("-march=native", "-fexpensive-optimizations", "-ffp-contract=fast"),
]
SANITIZER = "detect_leaks=0:detect_stack_use_after_return=0:quarantine_size_mb=1"
HUGE = 2**28  # bytes. Of a larger array, only the last TAIL take part
TAIL = 2**20
MAP_NORESERVE = 0x4000  # Linux


class KernelError(AssertionError):
    """What a GPU might do in silence: a stray access, a wrong argument or a hang."""


class Emulator:
    """Builds programs in `folder`, where a later run finds them, and keeps each running."""

    def __init__(self, folder):
        self.folder, self.programs = Path(folder), {}
        self.reversed = False  # the order of blocks, warps and lanes
        self.last_blocks = None  # run only these, for arrays too large to emulate whole
        self.launched = []  # (name, options, grid, block)
        self.RawModule = lambda *, code, options: Module(self, code, options)

    @contextlib.contextmanager
    def installed(self):
        """Make `import cupy` give the stand-in, able to run kernels."""
        with strict_cupy.installed() as cupy:
            cupy.RawModule, cupy.empty = self.RawModule, _empty
            yield cupy

    def close(self):
        while self.programs:
            self.programs.popitem()[1].communicate()

    def program(self, code, options):
        if (code, options) not in self.programs:
            self.programs[code, options] = subprocess.Popen(
                [self._build(code, options)],
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
                env=os.environ | {"ASAN_OPTIONS": SANITIZER},
            )
        return self.programs[code, options]

    def _build(self, code, options):
        offers = " ".join(f"OFFER({name})" for name in kernel_names(code))
        before, after = ((HERE / name).read_text() for name in ("cuda_on_cpu.h", "device.h"))
        main = f"int main() {{ emulator::serve([] {{ {offers} }}); }}"
        text = "\n".join([before, '#line 1 "kernels.cu"', code, '#line 1 "device.h"', after, main])
        program = self.folder / hashlib.sha256(repr((text, options, COMPILER)).encode()).hexdigest()
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                command = [*COMPILER, *options, "-x", "c++", "-", "-o", f"{scratch}/program"]
                subprocess.run(command, input=text, text=True, check=True)
                os.replace(f"{scratch}/program", program)
        return program


class Module:
    def __init__(self, emulator, code, options):
        self.emulator, self.code, self.options = emulator, code, options

    def get_function(self, name):
        assert name in kernel_names(self.code)
        return lambda grid, block, args: self._launch(name, grid, block, args)

    def _launch(self, name, grid, block, args):
        assert all(type(n) is int for n in grid + block), "CuPy takes tuples of integers"
        (blocks,), (threads, teams) = grid, (*block, 1)[:2]
        assert 0 < blocks < 2**31
        assert 0 < threads * teams <= 1024
        emulator = self.emulator
        emulator.launched.append((name, self.options, grid, block))
        first = max(blocks - (emulator.last_blocks or blocks), 0)
        geometry = blocks, first, threads, teams, emulator.reversed, len(args)
        header = struct.pack("64s6q", name.encode(), *geometry)
        arguments = [_describe(each) for each in args]
        try:
            written = _exchange(emulator.program(self.code, self.options), header, arguments)
        except (BrokenPipeError, EOFError):
            program = emulator.programs.pop((self.code, self.options))
            report = program.communicate()[1].decode()[:3000]
            raise KernelError(f"{name} (status {program.returncode}): {report}") from None
        for data in written:
            if sum(np.may_share_memory(data, each) for _, _, each in arguments) > 1:
                raise KernelError(f"{name} writes to an array that it shares, against __restrict__")


def _exchange(program, header, arguments):
    """Send a launch to device.h, and fill and return the arrays that it sends back."""
    program.stdin.write(header)
    for kind, size, data in arguments:
        program.stdin.write(struct.pack("8s2q", kind.encode(), size, data.size))
        program.stdin.write(data)
    program.stdin.flush()
    written = []
    for _, _, data in arguments:
        if not (flag := program.stdout.read(1)):
            raise EOFError
        if ord(flag):
            program.stdout.readinto(data)
            written.append(data)
    return written


def kernel_names(code):
    return re.findall(r"__global__ void (\w+)", code)


def _empty(shape, dtype):
    """A huge array takes no memory until it is touched."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    if size <= HUGE:
        return strict_cupy.empty(shape, dtype)
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return strict_cupy.ndarray(np.frombuffer(pages, dtype).reshape(shape))


def _describe(value):
    """The type, size and bytes that CuPy makes of an argument."""
    if value is None:
        return "null", 0, np.empty(0, np.uint8)
    star = "*" * isinstance(value, strict_cupy.ndarray)
    if star:
        assert value.flags.c_contiguous, "a kernel is given a bare pointer, with no strides"
        array = strict_cupy.unwrap(value)
    else:
        array = np.asarray(value)  # so a Python int is 64 bits, and a float is a double
        assert array.size == 1, "CuPy passes only a NumPy array of one element by value"
    data = array.reshape(-1).view(np.uint8)
    kind = f"{star}{array.dtype.kind}{array.itemsize}"
    return kind, data.size, data[-TAIL:] if data.size > HUGE else data
