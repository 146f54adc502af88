"""Runs clang-tidy on the C++ of a unity build: python ci/tidy.py BUILD

Most of clang-tidy's time goes into the standard library's headers, so it gets the sources of each
unit joined into one file. They are copied and not included, because the analyser and some checks
look only at the main file. A unit that passed is not checked again until its code changes.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each EXPECT doubles a test's paths, so the analyser never finishes one. It gets a quarter of its
# usual steps there.
_IN_TESTS = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=56000"]


def sources_of(unit: Path) -> list[Path]:
    included = re.findall(r'^#include "(.*\.cpp)"', unit.read_text(), re.MULTILINE)
    return [*map(Path, included)] or [unit]


def complaints(entry: dict[str, str], folder: Path, shared: bytes) -> str:
    sources = sources_of(Path(entry["file"]))
    places, text = [], ""
    for source in sources:
        for number, line in enumerate(source.read_text().splitlines(), 1):
            repeated = line.startswith("#include") and f"{line}\n" in text.rpartition("\0")[0]
            places.append(f"{source}:{number}")
            text += "\n" if repeated else f"{line}\n"
        text += "\0"  # Only an earlier file's include is no duplicate.
    command = shlex.split(entry["command"])
    flags = command[1 : command.index("-o")]
    flags += _IN_TESTS * any(source.stem.endswith("_test") for source in sources)
    digest = hashlib.sha256(shared + json.dumps([flags, text]).encode()).hexdigest()
    joined, passed = folder / f"{digest}.cpp", folder / f"{digest}.passed"
    if passed.exists():
        return ""
    joined.write_text(text.replace("\0", ""))
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(joined)]
    done = subprocess.run([*tidy, "--", *flags], capture_output=True, text=True, check=False)
    joined.unlink()
    if not done.returncode:
        passed.touch()
        return ""
    place = re.compile(rf"{re.escape(str(joined))}:(\d+)")
    return place.sub(lambda found: places[int(found[1]) - 1], done.stdout + done.stderr)


def main(build: Path) -> str | None:
    entries = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if not entry["file"].endswith(".cu")]
    entries.sort(key=lambda one: -sum(s.stat().st_size for s in sources_of(Path(one["file"]))))
    checked = {source for entry in entries for source in sources_of(Path(entry["file"]))}
    if unchecked := set(ROOT.resolve().glob("bench/**/*.cpp")) - {s.resolve() for s in checked}:
        return f"No target builds {', '.join(map(str, sorted(unchecked)))}."

    headers = sorted(path for top in ("bench", "kernels") for path in (ROOT / top).rglob("*.h"))
    shared = subprocess.check_output(["clang-tidy", "--version"])
    shared += b"".join(path.read_bytes() for path in (ROOT / ".clang-tidy", *headers))
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(partial(complaints, folder=build / "tidy", shared=shared), entries)
    return "".join(found) or None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
