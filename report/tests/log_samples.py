"""Small logs in each tool's format, with made-up figures that tell the cells apart."""

from pathlib import Path

from gpuxfer.store.files import parse_runs

SAMPLES = {path.name: path.read_text() for path in sorted(Path(__file__).parent.glob("logs/*"))}
NVB, NVB_JSON = SAMPLES["nvbandwidth.txt"], SAMPLES["nvbandwidth.json"]
BANDWIDTH, P2P = SAMPLES["bandwidthTest.txt"], SAMPLES["p2pBandwidthLatencyTest.txt"]
SIMPLE = SAMPLES["simpleP2P.txt"]
NCCL, NCCL_JSON = SAMPLES["nccl-tests.txt"], SAMPLES["nccl-tests.json"]
NCCL_OLD = SAMPLES["nccl-tests-2021.txt"]
OF_COPIES = [text for name, text in SAMPLES.items() if not name.startswith("nccl")]


def read(text):
    (run,) = parse_runs(text, "log")
    return run


def figures(run):
    """GB/s, or nanoseconds for a latency, by mode, ends and any size."""
    return {
        " ".join(str(part) for part in (*r.curve[:3], r.size) if part): round(
            r.gb_per_s or r.seconds * 1e9, 4
        )
        for r in run.results
    }


def nvbandwidth(tests, version="v0.8", devices=0):
    """A log from the rows of each test."""
    lines = [f"nvbandwidth Version: {version}"]
    lines += [f"Device {number}: NVIDIA Model X" for number in range(devices)]
    for name, rows in tests.items():
        unit = "(ns)" if "latency" in name else "bandwidth (GB/s)"
        lines += [f"Running {name}.", f"memcpy {unit}", " ".join(map(str, range(len(rows[0]))))]
        for number, row in enumerate(rows):
            lines.append(" ".join([str(number), *(f"{c:.2f}" if c else "N/A" for c in row)]))
    return "\n".join(lines) + "\n"
