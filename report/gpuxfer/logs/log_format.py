"""What a tool's module declares, so that its logs and the command lines in them are recognised."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

from gpuxfer.logs.lines import Line
from gpuxfer.logs.tool_run import Command, ToolRun


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@dataclass(frozen=True)
class Options:
    """Each option is its spellings, with its own name first, and = at the end if it has a value."""

    size: str = ""
    size_unit: int = 1  # In bytes.
    method: tuple[str, ...] = ()  # Those that change what a measurement means.
    defaults: Mapping[str, str] = field(default_factory=dict)  # Of those, by name.
    other: tuple[str, ...] = ()

    def command(self, program: str, arguments: list[str]) -> Command:
        """Raises ValueError for arguments that the tool would refuse."""
        parsed = vars(self._parser.parse_known_args(arguments)[0])
        given: dict[str, list[str]] = {
            name: [] if value is True else value for name, value in parsed.items() if value
        }
        method = [
            "=".join([f"option:{name}", *given[name][:1]]).replace("/", "")
            for name in map(_name, self.method)
            if name in given and given[name][:1] != [self.defaults.get(name)]
        ]
        size = "".join(given.get(_name(self.size), [])[:1])
        count = int(size) if re.fullmatch(r"[0-9]{1,11}", size) else 0
        varies = bool(size) and not count
        return Command(program, given, count * self.size_unit or None, tuple(method), varies)

    @cached_property
    def _parser(self) -> _Parser:
        parser = _Parser(add_help=False)
        for spellings in filter(None, (self.size, *self.method, *self.other)):
            if spellings.endswith("="):
                parser.add_argument(*spellings.split()[:-1], nargs="+", action="extend")
            else:
                parser.add_argument(*spellings.split(), action="store_true")
        return parser


def _name(spellings: str) -> str:
    return spellings.partition(" ")[0].lstrip("-")


@dataclass(frozen=True, eq=False)
class LogFormat:
    """All that the reader knows of a tool. Each one is listed in `reader.FORMATS`."""

    tool: str
    # A file or a line without any of these words is passed over. So the banner, each marker and
    # the JSON must have one. Each is a single word, as pasting changes the spaces between words.
    keywords: tuple[str, ...]
    # Words that few other programs print. A file with an unusual name is read only if it has one.
    signs: tuple[str, ...]
    banner: re.Pattern[str]  # In a run's first line.
    marker: re.Pattern[str]  # Any line that only this tool prints, for a log that has lost its top.
    end: re.Pattern[str]  # A run's last line.
    read: Callable[[Sequence[Line], ToolRun], None]  # Fills in a run from its lines.
    # A marker that a run prints once and after all others, so that the next begins another run.
    heading: re.Pattern[str] | None = None
    # The markers that name a table. Among pasted tables, one that comes again begins another run.
    titles: re.Pattern[str] | None = None
    # Whether a line that begins with a number is the first row of a table that has lost its
    # heading. It is also given the lines of the run before, if that has not ended.
    begins_a_table: Callable[[Sequence[Line], Line], bool] | None = None
    above: re.Pattern[str] | None = None  # The lines that a run may print before its first marker.
    programs: str = ""  # A pattern for its commands' names, if they are not the tool's name.
    options: Options = field(default_factory=Options)
    read_json: Callable[[str, str], Iterator[ToolRun]] | None = None  # From a text and its source.
    json_key: re.Pattern[str] | None = None  # One that only this tool writes.
    json_start: re.Pattern[str] | None = None  # Its first key, if the JSON has several lines.
    redact: Callable[[str], str] | None = None  # Takes secrets out, before anything reads the text.

    def commands_in(self, lines: Sequence[Line]) -> list[Command]:
        """A line that only mentions the tool, with no option, path or prompt, is no command."""
        commands = []
        for line in lines:
            found = list(self._command_line.finditer(line.text))
            bare = [one for one in found if one["run"] is not None and one["end"] is not None]
            for one in [one for one in found if one["options"]] or bare[-1:]:
                with suppress(ValueError):
                    arguments = re.findall(r"[^\s\"']+", one["options"])
                    commands.append(self.options.command(one["program"], arguments))
        return commands

    @cached_property
    def _command_line(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?P<run>[/\\]|[$#%>+] ?|^)?(?<![\w-])(?P<program>{self.programs or self.tool})"
            r"(?:\.exe)?[\"']?(?P<options>(?: -(?:(?! \d>)[^|;&<>`])*)?)"
            r"(?P<end> ?(?:$|[|;&<>`]|\d>))?"
        )
