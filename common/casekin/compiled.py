"""How Casekin compiles its kernels: cached on disk, and free of the GIL."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import overload

SHARED = re.compile(rb"\n@inline|\nfrom numba|\(NamedTuple\)")  # Marks the files that others use.
# Sums may be reordered, but infinity keeps its meaning: every search starts at that radius.
_ARITHMETIC = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Counting references to a dozen arrays on each call would cost more than the call's work.
_INLINE = {**_ARITHMETIC, "_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_shared_code()}"  # Which names its cache.
    return cast(Function, numba.njit(cache=True, nogil=True, **_ARITHMETIC)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a step that only kernels call. It cannot allocate."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_INLINE)(function))


def implements[Function: Callable[..., Any]](
    generic: Callable[..., Any], kind: type
) -> Callable[[Function], Function]:
    """Make kernels run this step when they call `generic` on a named tuple of this kind."""

    def register(function: Function) -> Function:
        def choose(first: Any, *_: Any) -> Function | None:
            return function if first.instance_class is kind else None

        overload(generic, jit_options=_INLINE, strict=False)(choose)
        return function

    return register


@cache
def _shared_code() -> str:
    """Numba watches a kernel's own file, but not the steps and types that it takes from others."""
    sources = map(Path.read_bytes, sorted(Path(__file__).parent.glob("*/*.py")))
    shared = b"".join(text for text in sources if SHARED.search(text))
    return f"{zlib.crc32(shared):08x}"
