"""simpleP2P."""

import re
from collections.abc import Sequence

from gpuxfer.logs.library_messages import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.log_format import LogFormat
from gpuxfer.logs.tool_run import Figure, ToolRun, figure_of, gpu
from gpuxfer.model import words

_BANNER = re.compile(r"simpleP2P(?:\.exe)?\] ?-? [Ss]tarting")
_END = re.compile(r"Test (?:passed|failed)\b|(?:PASSED|FAILED)$|.*[Ww]aiving test")

_GPU = r"GPU([0-9]{1,3})"
_ACCESS = re.compile(
    rf"Peer(?:-to-Peer \(P2P\))? access from (.{{1,80}}?) \({_GPU}\) -+ ?> (.{{1,80}}?) "
    rf"\({_GPU}\) ?: (Yes|No)"
)
_PAIR = re.compile(rf"Enabling peer access between {_GPU} and {_GPU}")
_SPEED = re.compile(
    rf"cudaMemcpyPeer / cudaMemcpy between {_GPU} and {_GPU}: (-?[0-9]+\.[0-9]+|inf|nan) ?GB/s"
)
_SIZE = re.compile(r"Allocating buffers \(([1-9][0-9]{0,5})MB")
_WRONG = re.compile(r"Verification error @ element ([0-9]+): val = (\S+), ref = (\S+)")
_TOO_FEW = re.compile(r"Two or more GPUs with .* required|Peer to Peer access is not available")
_MARKER = re.compile(
    "|".join(one.pattern for one in (_ACCESS, _PAIR, _SPEED, _WRONG))
    + r"|Checking for multiple GPUs\.\.\."
)

_USUAL_MIB = 64  # Fixed in the source.


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    pair, size = (gpu(0), gpu(1)), _USUAL_MIB * 2**20
    speeds: list[tuple[str, Figure]] = []
    wrong = None
    for line in lines:
        if found := _ACCESS.match(line.text):
            run.models.update({gpu(found[2]): found[1], gpu(found[4]): found[3]})
            run.access[gpu(found[2]), gpu(found[4])] = found[5] == "Yes"
        elif found := _SIZE.match(line.text):
            size = int(found[1]) * 2**20
        elif found := _PAIR.match(line.text):
            pair = (gpu(found[1]), gpu(found[2]))
        elif found := _SPEED.match(line.text):
            pair = (gpu(found[1]), gpu(found[2]))
            speed = figure_of(found[3], f"line {line.number}").times(2**30 / 1e9)
            speeds.append((run.name("p2p_unified", *pair, size), speed))
        elif _TOO_FEW.match(line.text):
            run.waived = True
        wrong = wrong or _WRONG.match(line.text)

    ending = lines[-1].text
    name = run.name("p2p_unified", *pair, size)
    if wrong or ending.startswith(("Test failed", "FAILED")):
        message = "simpleP2P read wrong data"
        if wrong:
            message += f": element {wrong[1]} is {wrong[2]} and should be {wrong[3]}"
        if speeds:
            message += f". Its {words.number(speeds[-1][1].value)} GB/s therefore means nothing"
        run.fail(message, name, "wrong_data")
        run.verified = True
        return
    for case, speed in speeds:
        run.add_speed(case, speed)
    run.verified = ending.startswith(("Test passed", "PASSED"))
    if error := first_error(lines):
        run.failures.append(error)
    elif run.waived:
        run.notes.append(
            "simpleP2P measured nothing, because it found no two GPUs with peer access."
        )
    elif not run.verified:  # Someone who quotes only the speed has not shown a run that stopped.
        run.cut_short = bool(_BANNER.search(lines[0].text)) or any(
            line.text.startswith("Preparing host") for line in lines
        )


FORMAT = LogFormat(
    tool="simpleP2P",
    keywords=("P2P", "Peer", "peer", "Verification", "GPUs"),
    signs=("simpleP2P", "cudaMemcpyPeer", "(GPU0)", "Verification"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
)
