from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """While a run is parsed or a figure built, the collector searches it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
