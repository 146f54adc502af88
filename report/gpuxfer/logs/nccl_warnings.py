"""The NCCL WARN lines of a log, and the troubles that they and other messages are signs of.

The wording follows NCCL's source from 2.8 to 2.30, and the statuses are those of ibv_wc_status.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from gpuxfer.logs.library_messages import cuda_error_in
from gpuxfer.logs.lines import Line
from gpuxfer.model import Failure
from gpuxfer.model.record import without_folders

_STATUS = r"Got completion .{{0,200}}?with (?:error |status=(?:\w+\()?)(?:{})\b"


class Sign(Enum):
    """The first that fits a message counts. causes/signs.py says what each means."""

    NVLS = r"nvls\.cc:\d+ .{0,60}Cuda failure (?!.{0,6}out of memory)|NVLink SHARP \(NVLS\)"
    IMEX = (
        r"MNNVL .{0,40}not (?:working|supported)|NOT_PERMITTED\].{0,80}cuMemCreate"
        r"|cuMemImportFromShareableHandle.{0,300}multinode"
        r"|(?:p2p\.cc|alloc\.h|allocator\.cc):\d+ .{0,60}Cuda failure 800"
    )
    SHARED_MEMORY_GONE = r"(?:unlink shared memory|attaching to shared memory).{0,120}No such file"
    SHARED_MEMORY = r"/dev/shm|shared memory (?:segment|file)|posix_fallocate|Bus error"
    HOST_ALLOCATION = r"shm\.cc:\d+ .{0,60}Cuda failure (?!.{0,6}out of memory)"
    GPU_NOT_REGISTERED = r"ibv_reg_\w*mr\w* failed.{0,20}(?:Bad address|Invalid argument)"
    LOCKED_MEMORY = (
        r"ibv_(?:reg_\w*mr\w*|create_qp|create_cq) failed"
        r"(?! with error (?!Cannot allocate|Resource temp|Operation not permitted))"
    )
    RDMA_PROTECTION = _STATUS.format("4|10|11")  # Local protection, remote access and operation.
    PORT_DOWN = r"Got (?:non-fatal )?async (?:error )?event ?: port error"
    WRONG_GID = r"ibv_modify_qp failed.{0,20}(?:Invalid argument|No such device|No data avail)"
    RDMA_RETRIES = _STATUS.format("12") + r"|ibv_modify_qp failed.{0,20}(?:Connection t|Network is)"
    NO_INTERFACE = r"no (?:socket |usable listening )?interface found"
    NO_ROUTE = (
        r"onnect to \S+ (?:failed ?:|returned) (?:No route|Network is unreach|Connection timed out)"
    )
    SAME_GPU = r"Duplicate GPU detected|[Mm]ultiple [Rr]anks (?:are )?using the same"
    NO_PLUGIN = r"Error: network .{1,60} not found|Failed to initialize any NET plugin"
    OPEN_FILES = r"Too many open files"
    NO_NVML = r"Failed to open libnvidia-ml"
    NO_SYSFS = r"Could not find real path of /sys"
    NVLINK_DISABLED = r"P2P is disabled between NVLINK connected GPUs"
    GPU_LOST = r"nvml\w+\([\d,]*\) failed: (?:Unknown Error|GPU is lost)"
    DRIVER_MISMATCH = r"nvmlInit\w*\(\) failed: Driver/library version mismatch"


def sign_in(message: str) -> Sign | None:
    return next((sign for sign in Sign if re.search(sign.value, message)), None)


class _Warning(NamedTuple):
    host: str
    text: str  # From the name of NCCL's source file on.

    @property
    def cuda_error(self) -> int | None:
        return cuda_error_in(self.text) if re.search("Cuda failure|CUDA error", self.text) else None

    def __str__(self) -> str:
        return f'{f" on {self.host}" if self.host else ""} was "{self.text}"'


_WARNING = re.compile(r"(?:[\w./+-]{1,200}:\d+ (?:\(\w+\) )?)?NCCL WARN .{1,400}")
_HOST = re.compile(r"([A-Za-z][\w.-]{0,255}):\d+:\d+ \[-?\d+\] $")
_ADDRESS = re.compile(
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|(?<![\w.])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f.]{1,15}\b"
)
# What NCCL and RCCL say at the start of healthy jobs too.
_HARMLESS = re.compile(
    r"NUMA auto balancing|from kernel command line|Unable to open device|Failed to open libibverbs"
    r"|HSA_\w+|Could not find:"
)
_MOST_WARNINGS = 1000  # After so many, they only repeat each other.


def _warnings(lines: Sequence[Line]) -> Iterator[_Warning]:
    for text in [line.text for line in lines if "NCCL WARN" in line.text][:_MOST_WARNINGS]:
        if found := _WARNING.search(text):
            host = _HOST.search(text[: found.start()][-300:])
            yield _Warning(host[1] if host else "", found[0].rstrip(". "))


def _telling(warnings: Sequence[_Warning]) -> _Warning | None:
    """NCCL also warns of what it gets over, and of ranks that another's failure took away."""
    return next((one for one in warnings if sign_in(one.text) or one.cuda_error), None)


def with_warnings(failure: Failure, lines: Sequence[Line]) -> Failure:
    """Quotes the first warning, and the first that shows a cause if that is another."""
    if not (warnings := [*_warnings(lines)]):
        return failure
    first, telling = warnings[0], _telling(warnings)
    message = f"{failure.message.rstrip('.')}. NCCL's first warning{first}"
    later = telling or next((one for one in warnings if not _HARMLESS.search(one.text)), first)
    if later != first:
        message += f", and a later one{later}"
    code = failure.cuda_error
    if failure.kind == "error" and telling:
        code = code or telling.cuda_error or code
    return failure.model_copy(update={"message": without_folders(message), "cuda_error": code})


def failure_in_warnings(lines: Sequence[Line], name: str = "") -> Failure | None:
    """For output that stops without an error of the program's own."""
    if not _telling([*_warnings(lines)]):
        return None
    return with_warnings(Failure(kind="error", name=name, message="the job stopped"), lines)


def note_on_warnings(lines: Sequence[Line]) -> list[str]:
    """For a run that went on. A baseline keeps its notes."""
    first = next(_warnings(lines), None)
    return [without_addresses(f"NCCL's first warning{first}.")] if first else []


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("(address)", text)
