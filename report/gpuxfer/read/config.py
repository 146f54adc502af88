from __future__ import annotations

import sys
from pathlib import Path

from gpuxfer.read.text import read_text
from gpuxfer.results.config import Config
from gpuxfer.results.errors import InputError, blaming

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_PATH = Path("gpuxfer.toml")


def read_config(path: Path | None) -> Config:
    """Reads the file named, or else gpuxfer.toml if the working folder has one."""
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    try:
        content = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from error
    with blaming(path):
        return Config.model_validate(content)
