"""The defaults and checks that the functions and the commands share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Optional, Union

from gpuxfer.choices import DEFAULTS
from gpuxfer.model import Config
from gpuxfer.store.text import read_toml

AnyPath = Union[str, os.PathLike[str]]
Place = Optional[AnyPath]  # None is the variable GPUXFER_NAME, or else the default.


def place(name: str, given: Place) -> Path:
    return Path(given or os.environ.get(f"GPUXFER_{name.upper()}") or DEFAULTS[name])


def config_file(given: Place) -> Path | None:
    """Only the default one may be absent."""
    path = place("config", given)
    return path if given or os.environ.get("GPUXFER_CONFIG") or path.exists() else None


def read_config(given: Place, *, expecting: bool = False) -> Config:
    """[expect] describes the user's own machines, so only what judges those is held to it."""
    config = read_toml(path, Config) if (path := config_file(given)) else Config()
    return config if expecting else config.model_copy(update={"expect": ()})
