"""ci/tidy.py, with the real clang-tidy on a project of three sources."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from helpers import ROOT, ended, start

SOURCES = {
    "a.cpp": '#include "bench/outer.h"\n',
    "b.cpp": "int b();\n",
    "c.cpp": "int c();\n",
    "outer.h": '#include "bench/inner.h"\n',
    "inner.h": "",
}
FLAW = "int* const flawed = 0;\n"


def tidy(*arguments):
    code, out, err = ended(start("build", *arguments, program=("ci/tidy.py",)))
    return code, out + err


@pytest.fixture(autouse=True)
def _project_that_passed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for folder in ("bench", "build", "ci"):
        Path(folder).mkdir()
    shutil.copy(ROOT / "ci/tidy.py", "ci")
    Path(".clang-tidy").write_text(
        "Checks: '-*,modernize-use-nullptr'\nWarningsAsErrors: '*'\nHeaderFilterRegex: bench\n"
    )
    for name, text in SOURCES.items():
        Path("bench", name).write_text(text)
    unit = tmp_path / "build/unit.cxx"
    unit.write_text("".join(f'#include "{tmp_path}/bench/{name}.cpp"\n' for name in "abc"))
    entry = {"file": str(unit), "command": f"c++ -I{tmp_path} -o unit.o -c {unit}"}
    Path("build/compile_commands.json").write_text(json.dumps([entry]))
    assert tidy()[0] == 0


@pytest.mark.parametrize("file", ["bench/b.cpp", "bench/inner.h"])
def test_a_flaw_in_a_changed_file_fails_until_it_is_mended(file):
    Path(file).write_text(FLAW)
    for code, said in (tidy(), tidy()):
        assert (code, "1 of 3" in said, f"{file}:1:" in said) == (1, True, True)
    Path(file).write_text(FLAW.replace("0", "nullptr"))
    assert tidy()[0] == 0
    assert tidy() == (0, "clang-tidy checks 0 of 3 sources.\n")


def test_everything_is_checked_on_request_and_after_the_checks_change():
    assert "3 of 3" in tidy("--all")[1]
    with Path(".clang-tidy").open("a") as file:
        file.write("FormatStyle: none\n")
    assert "3 of 3" in tidy()[1]


def test_a_source_that_nothing_builds_is_refused():
    Path("bench/d.cpp").touch()
    code, said = tidy()
    assert (code, "No target builds" in said) == (1, True)
