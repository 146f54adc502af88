"""The defaults and checks that the functions and the commands share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Optional, Union

from gpuxfer.choices import DEFAULTS
from gpuxfer.io.toml import read_toml
from gpuxfer.model import Config, naming
from gpuxfer.run.options import BenchOptions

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


def bench_options(choices: Mapping[str, object]) -> BenchOptions:
    bench = choices.get("bench") or os.environ.get("GPUXFER_BENCH") or None
    node = str(choices.get("node_name") or os.environ.get("NODE_NAME", "")).strip() or None
    nccl = choices.get("nccl") or os.environ.get("GPUXFER_NCCL") or None
    found = {"bench": bench, "nccl": nccl, "node_name": node}
    with naming("An option is wrong"):
        return BenchOptions.model_validate({**choices, **found})
