"""What CUDA and NCCL add to any tool's output: errors, and the facts of NCCL_DEBUG=INFO."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpuxfer.logs.lines import Line
from gpuxfer.model import words
from gpuxfer.model.evidence import Failure
from gpuxfer.model.network import REMOTE_ERROR, Nccl

# A text with none of these words is not searched for an error.
ERROR_KEYWORDS = ("cuda", "Cuda", "CUDA", "NCCL", "NVML", "ASSERT", "HIP")
_PLACE = r"[^'%]{1,300}:\d+"  # In the source. A script that only looks for the error has none.
_REPORT = re.compile(
    rf"(?P<cuda>CUDA error at .*code=(?P<code>\d{{1,4}})|Cuda failure {_PLACE}"
    r"|(?:cuda|cu)[A-Z]\w{1,40} returned (?P<returned>[1-9]\d{0,3})\b"
    r"|\[(?:CUDA_ERROR_|cudaError)\w+\] |CUDA Runtime API error"
    r"|cudaSafeCall\(\) Runtime API error)|NVML_ERROR: \[|ASSERT in expression|!No devices found!"
    r"|(?:(?<![\w.-])[A-Za-z][\w.-]{0,255}: )?"
    r"(?:Test (?P<of>CUDA|HIP) failure|(?:Test )?(?P<nccl>NCCL) failure|Test (?P<late>timeout))"
    rf" {_PLACE}"
    r"|Invalid number of GPUs: \d+ requested|The number of requested GPUs \(\d+\) is greater"
)
_IN_A_REPORT = ("rror", "RROR", "failure", "returned", "ASSERT", "No dev", "timeout", "GPUs")
_LOGGED = re.compile("NCCL (?:INFO|WARN)")
UNNUMBERED = 0  # As a failure's CUDA error, where a log gives no number and no words that we know.
# By the values of ncclResult_t. Any other text counts as its internal error.
_NCCL_WORDING = {
    1: "unhandled cuda error",
    2: "unhandled system error",
    4: "invalid argument",
    5: "invalid usage",
    6: "remote process exited",
}
_NCCL_INTERNAL_ERROR = 3

# CUDA 10.1 renumbered the errors, so a name or a description counts for more than a number.
_WORDING = {
    2: "OUT_OF_MEMORY|ErrorMemoryAllocation|out of memory",
    3: "ERROR_NOT_INITIALIZED|ErrorInitializationError|initialization error",
    34: "STUB_?LIBRARY|stub library",
    35: "InsufficientDriver|driver version is insufficient",
    46: "DEVICES?_?UNAVAILABLE|busy or unavailable",
    100: "NO_?DEVICE|no CUDA-capable device|No devices found",
    101: r"INVALID_?DEVICE\b|invalid device ordinal|number of (?:requested )?GPUs",
    102: "DEVICE_?NOT_?LICENSED|valid Grid license",
    201: "INVALID_CONTEXT|DeviceUninitialized|invalid device context",
    205: "MAP_FAILED|MapBufferObjectFailed|mapping of buffer object failed",
    209: "NO_BINARY_FOR_GPU|no ?kernel ?image|invalid ?device ?function",
    214: "ECC_?UNCORRECTABLE|uncorrectable ECC",
    217: "PEER_?ACCESS_?UNSUPPORTED|peer access is not supported",
    220: "NVLINK_?UNCORRECTABLE|uncorrectable NVLink",
    222: "UNSUPPORTED_?PTX_?VERSION|unsupported toolchain",
    226: r"ERROR_?CONTAINED\b|Invalid access of peer GPU memory",
    304: "OPERATING_?SYSTEM|OS call failed",
    700: "ILLEGAL_?ADDRESS|illegal memory access",
    702: "LAUNCH_?TIMEOUT|launch timed out",
    710: r"ERROR_?ASSERT\b|device-side assert",
    711: "TOO_?MANY_?PEERS|peer mapping resources exhausted",
    714: "HARDWARE_?STACK_?ERROR|hardware stack error",
    715: "ILLEGAL_?INSTRUCTION|illegal instruction was",
    716: "MISALIGNED_?ADDRESS|misaligned address",
    717: "INVALID_?ADDRESS_?SPACE|not supported on global/shared address space",
    718: r"INVALID_?PC\b|invalid program counter",
    719: "LAUNCH_?FAIL|unspecified launch failure",
    800: "ERROR_?NOT_?PERMITTED|operation not permitted",
    801: "ERROR_?NOT_?SUPPORTED|operation not supported",
    802: "SYSTEM_?NOT_?READY|system not yet initialized",
    803: "SYSTEM_?DRIVER_?MISMATCH|unsupported display driver|library version mismatch",
    804: "COMPAT_?NOT_?SUPPORTED|forward compatibility was attempted",
    805: "ERROR_?MPS|MPS (?:client|server)",
    999: "ERROR_?UNKNOWN|unknown error",
}

# From the host's name on. It may follow a part of a row with no space between.
NCCL_MESSAGE = re.compile(
    r"(?:(?<=N/A)|(?<![A-Za-z/]))[A-Za-z][\w.-]{0,255}:\d+:\d+ \[-?\d+\] .*|[NR]CCL version .*"
)
_VERSION = re.compile(r"[NR]CCL version (?:: )?(\d+\.\d+\.\d+)")
_CODE = re.compile(r"[nr]ccl-library=(\d{4,6})\b")
_VARIABLE = re.compile(r"NCCL INFO (NCCL_\w+) set by environment to (.*?)\.?$")
_NO_SETTING = re.compile("NCCL_(?:DEBUG|COMM_ID|HOSTID)")  # They differ from job to job.
_NETWORK = re.compile(r"NCCL INFO Using network (.+)")
_NVLS = re.compile(r"NCCL INFO .* (\d+) nvls channels")
_ADAPTERS = re.compile(
    r"(?<![\w.-])(\w[\w.-]{0,255}):\d+:\d+ \[-?\d+\] NCCL INFO NET/IB ?: "
    r"(?:No device found|Using( .*?)OOB)"
)
_CONNECTION = re.compile(r"NCCL INFO (?:Channel|Ring) .* via (\S.*)")


def first_error(lines: Sequence[Line], name: str = "") -> Failure | None:
    """The tools stop at an error, so any later one follows from the first.

    A rank that has lost another may be the first to say so, and then the other's error counts.
    """
    lost = None
    for error in _errors(lines, name):
        if error.nccl_error != REMOTE_ERROR:
            return error
        lost = lost or error
    return lost


def _errors(lines: Sequence[Line], name: str) -> Iterator[Failure]:
    for index, line in enumerate(lines):
        if not any(word in line.text for word in _IN_A_REPORT):
            continue
        found = _REPORT.search(line.text)
        # NCCL also logs the errors that it gets over.
        if not found or (_LOGGED.search(line.text, 0, found.start()) and " Test " not in found[0]):
            continue
        after = [one.text for one in lines[index + 1 : index + 2] if one.text.startswith("->")]
        message = " ".join([line.text[found.start() :], *after])
        if found["late"]:
            yield Failure(kind="hang", name=name, message=message)
        elif found["nccl"]:
            yield nccl_error(message, name)
        else:
            printed = int(found["code"] or found["returned"] or UNNUMBERED)
            code = cuda_error_in(message) or (printed if found["cuda"] or found["of"] else None)
            yield Failure(kind="error", name=name, message=message, cuda_error=code)


def nccl_error(message: str, name: str) -> Failure:
    codes = {
        "cuda_error": cuda_error_in(message) if "cuda" in message.lower() else None,
        "nccl_error": _code(_NCCL_WORDING, message) or _NCCL_INTERNAL_ERROR,
    }
    return Failure(kind="error", name=name, message=message).model_copy(update=codes)


def cuda_error_in(message: str) -> int | None:
    return _code(_WORDING, message)


def _code(wording: dict[int, str], message: str) -> int | None:
    return next((code for code, text in wording.items() if re.search(text, message, re.I)), None)


def nccl_version(code: int) -> str:
    """NCCL writes 2.8.4 as 2804, and from 2.9 on it writes 2.29.2 as 22902."""
    major, rest = divmod(code, 10_000 if code >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def facts_in(lines: Sequence[Line]) -> Nccl:
    messages = [line.text for line in lines if "CCL" in line.text or "ccl-library" in line.text]

    def every(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [found for text in messages if (found := pattern.search(text))]

    versions = [nccl_version(int(one[1])) for one in every(_CODE)]
    versions += [one[1] for one in every(_VERSION)]
    networks = sorted({found[1] for found in every(_NETWORK)})
    variables = {one[1]: one[2] for one in every(_VARIABLE) if not _NO_SETTING.match(one[1])}
    nvls, ways = [int(found[1]) for found in every(_NVLS)], [one[1] for one in every(_CONNECTION)]
    within = [not way.startswith(("SHM", "direct sh")) for way in ways if "NET" not in way]
    between = ["GDRDMA" in way for way in ways if way.startswith("NET")]
    adapters: dict[str, dict[str, None]] = {}
    for one in every(_ADAPTERS):  # Each of a host's ranks may be given adapters of its own.
        names = re.findall(r"(?:\[\d+\]|\{(?:\d+\})?|, )([A-Za-z][\w.-]*):\d", one[2] or "")
        adapters.setdefault(one[1], {}).update(dict.fromkeys(names))
    return Nccl(
        version=next(iter(versions), None),
        variables=variables if networks else None,  # Every rank names its network under INFO.
        network=words.listed(networks) or None,
        nvls=all(nvls) if nvls else None,
        peer_access=all(within) if within else None,
        gpudirect=all(between) if between else None,
        any_gpudirect=any(between) if between else None,
        adapters={host: list(names) for host, names in adapters.items()} or None,
    )
