from __future__ import annotations

import os
from pathlib import Path

from gpuxfer.results.errors import blaming


def write_atomically(path: Path, content: str | bytes) -> None:
    """Leaves the old file or the new one, whatever happens meanwhile."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    with blaming(path):
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
