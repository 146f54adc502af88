"""Reads the command lines that were pasted with a log, as the tools print few of their options."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, NoReturn

from gpuxfer.logs.lines import Line


class _Options(NamedTuple):
    """A tool's options. Each is its spellings, with its own name first, and = if it has a value."""

    size: str = ""
    unit: int = 1  # Of that size, in bytes.
    method: tuple[str, ...] = ()  # Those that change what a figure means.
    other: tuple[str, ...] = ()
    programs: str = ""  # A pattern, where they are not named as the tool is.


_OPTIONS = {
    "nvbandwidth": _Options(
        "--bufferSize -b =",
        2**20,
        (
            "--disableAffinity -d",
            "--useHugePages -H",
            "--disableNvlinkSMScheduling",
            "--loopCount =",
        ),
        (
            *("--skipVerification -s", "--useMean -m", "--verbose -v", "--json -j"),
            *("--testSamples -i =", "--testcase -t =", "--testcasePrefixes -p =", "--pair ="),
        ),
    ),
    "p2pBandwidthLatencyTest": _Options("--numElems -numElems =", 4, ("--sm_copy -sm_copy",)),
    "bandwidthTest": _Options(
        method=("--cputiming -cputiming",), other=("--htod -htod", "--dtoh -dtoh", "--dtod -dtod")
    ),
    "nccl-tests": _Options(
        method=(
            *("--average -a =", "--local_register -R =", "--cta_policy -x ="),
            *("--device_implementation -D =", "--stream_null -y ="),
        ),
        other=("--unalign -u =",),
        programs="[a-z][a-z_]{2,20}_perf(?:_mpi)?",
    ),
}
_DEFAULTS = {"loopCount": ["16"], "average": ["1"]}
_DEFAULTS |= {name: ["0"] for name in ("local_register", "device_implementation", "stream_null")}
PROGRAMS = "|".join(options.programs or tool for tool, options in _OPTIONS.items())
_COMMAND = re.compile(
    rf"(?P<run>[/\\]|[$#%>+] ?|^)?(?<![\w-])(?P<program>{PROGRAMS})(?:\.exe)?[\"']?"
    r"(?P<options>(?: -(?:(?! \d>)[^|;&<>`])*)?)(?P<end> ?(?:$|[|;&<>`]|\d>))?"
)


class Command(NamedTuple):
    program: str
    given: dict[str, list[str]]  # The values of each option, by its name without the dashes.
    size: int | None  # In bytes.
    method: tuple[str, ...]  # Keys for the names of the cases.
    size_varies: bool  # Whether a shell variable stands for the size.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def commands_in(lines: Sequence[Line], tool: str) -> list[Command]:
    """A line that only mentions the tool, with no option, path or prompt, is no command."""
    commands = []
    for line in lines if tool in _OPTIONS else ():
        its_own = re.compile(_OPTIONS[tool].programs or tool).fullmatch
        found = [one for one in _COMMAND.finditer(line.text) if its_own(one["program"])]
        bare = [one for one in found if one["run"] is not None and one["end"] is not None]
        for one in [one for one in found if one["options"]] or bare[-1:]:
            with suppress(ValueError):
                arguments = re.findall(r"[^\s\"']+", one["options"])
                commands.append(command_of(tool, one["program"], arguments))
    return commands


def command_of(tool: str, program: str, arguments: list[str]) -> Command:
    options = _OPTIONS[tool]
    parsed = vars(_parser(options).parse_known_args(arguments)[0])
    given: dict[str, list[str]] = {name: [] if v is True else v for name, v in parsed.items() if v}
    method = [
        "=".join([f"option:{name}", *given[name][:1]]).replace("/", "")
        for name in map(_name, options.method)
        if name in given and given[name][:1] != _DEFAULTS.get(name)
    ]
    size = "".join(given.get(_name(options.size), [])[:1])
    count = int(size) if re.fullmatch(r"[0-9]{1,11}", size) else 0
    varies = bool(size) and not count
    return Command(program, given, count * options.unit or None, tuple(method), varies)


def _name(spellings: str) -> str:
    return spellings.partition(" ")[0].lstrip("-")


@cache
def _parser(options: _Options) -> _Parser:
    parser = _Parser(add_help=False)
    for spellings in filter(None, (options.size, *options.method, *options.other)):
        if spellings.endswith("="):
            parser.add_argument(*spellings.split()[:-1], nargs="+", action="extend")
        else:
            parser.add_argument(*spellings.split(), action="store_true")
    return parser
