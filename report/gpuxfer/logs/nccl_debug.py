"""What NCCL itself prints among a program's output, most of it only with NCCL_DEBUG=INFO."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpuxfer.logs.lines import Line
from gpuxfer.model import words
from gpuxfer.model.network import Nccl

# From the host's name on. It may follow a part of a row with no space between.
MESSAGE = re.compile(
    r"(?:(?<=N/A)|(?<![A-Za-z/]))[A-Za-z][\w.-]{0,255}:\d+:\d+ \[-?\d+\] .*|NCCL version .*"
)
_VERSION = re.compile(r"NCCL version (\d+\.\d+\.\d+)")
_CODE = re.compile(r"nccl-library=(\d{4,6})\b")
_VARIABLE = re.compile(r"NCCL INFO (NCCL_\w+) set by environment to (.*?)\.?$")
_NO_SETTING = re.compile("NCCL_(?:DEBUG|COMM_ID|HOSTID)")  # They differ from job to job.
_NETWORK = re.compile(r"NCCL INFO Using network (.+)")
_NVLS = re.compile(r"NCCL INFO .* (\d+) nvls channels")
_CONNECTION = re.compile(r"NCCL INFO (?:Channel|Ring) .* via (\S.*)")


def version_of(code: int) -> str:
    """NCCL writes 2.8.4 as 2804, and from 2.9 on it writes 2.29.2 as 22902."""
    major, rest = divmod(code, 10_000 if code >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def facts_in(lines: Sequence[Line]) -> Nccl:
    told = [line.text for line in lines if "NCCL" in line.text or "nccl-library" in line.text]

    def every(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [found for text in told if (found := pattern.search(text))]

    versions = [version_of(int(one[1])) for one in every(_CODE)] + [o[1] for o in every(_VERSION)]
    networks = sorted({found[1] for found in every(_NETWORK)})
    variables = {one[1]: one[2] for one in every(_VARIABLE) if not _NO_SETTING.match(one[1])}
    nvls, ways = [int(found[1]) for found in every(_NVLS)], [one[1] for one in every(_CONNECTION)]
    within = [not way.startswith(("SHM", "direct sh")) for way in ways if "NET" not in way]
    between = ["GDRDMA" in way for way in ways if way.startswith("NET")]
    return Nccl(
        version=next(iter(versions), None),
        variables=variables if networks else None,  # Every rank names its network under INFO.
        network=words.listed(networks) or None,
        nvls=all(nvls) if nvls else None,
        peer_access=all(within) if within else None,
        gpudirect=all(between) if between else None,
    )
