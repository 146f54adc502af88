"""The modes that logs map to. A log cannot carry these facts as gpuxfer-bench's files do."""

from __future__ import annotations

from functools import cache

from gpuxfer.results.evidence import Mode

_DESCRIPTIONS = {
    "host memcpy plain core": "h2d_pinned d2h_pinned",
    "host memcpy plain": "h2d_write_combined d2h_write_combined",
    "host memcpy host_clock core": "h2d_pageable d2h_pageable",
    "host memcpy concurrent core": "duplex_pinned",
    "host memcpy concurrent": "h2d_all d2h_all duplex_all",
    "host kernel plain core": "h2d_kernel d2h_kernel",
    "host kernel concurrent": "duplex_kernel h2d_all_kernel d2h_all_kernel duplex_all_kernel",
    "host chase": "h2d_chase",
    "local memcpy plain core": "d2d_memcpy",
    "local synchronized host_clock": "d2d_latency",
    "peer memcpy plain core": "p2p_memcpy",
    "peer memcpy plain core pulled": "p2p_memcpy_pull",
    "peer memcpy host_clock core": "p2p_memcpy_no_access",
    "peer memcpy concurrent": "p2p_duplex_memcpy p2p_one_to_all_memcpy p2p_all_to_one_memcpy",
    "peer memcpy concurrent pulled": (
        "p2p_duplex_memcpy_pull p2p_one_to_all_memcpy_pull p2p_all_to_one_memcpy_pull"
    ),
    "peer memcpy concurrent host_clock": "p2p_duplex_no_access",
    "peer kernel plain core": "p2p_kernel_write",
    "peer kernel plain core pulled": "p2p_kernel_read",
    "peer kernel concurrent": (
        "p2p_duplex_kernel_write p2p_one_to_all_kernel_write p2p_all_to_one_kernel_write"
    ),
    "peer kernel concurrent pulled": (
        "p2p_duplex_kernel_read p2p_one_to_all_kernel_read p2p_all_to_one_kernel_read"
    ),
    "peer unified": "p2p_unified",
    "peer synchronized host_clock": "p2p_latency p2p_latency_no_access",
    "peer chase pulled": "p2p_chase",
}


def _mode(name: str, path: str, engine: str, *traits: str) -> Mode:
    return Mode(
        path=path,
        engine=engine,
        clock="host" if "host_clock" in traits else "events",
        metric="latency" if engine in ("chase", "synchronized") else "bandwidth",
        plain="plain" in traits,
        concurrent="concurrent" in traits,
        pulled="pulled" in traits,
        peer_access=not name.endswith("_no_access") if path == "peer" else None,
        core="core" in traits,
        method=0,  # The tool in each case's name stands for it.
    )


@cache
def described_modes() -> dict[str, Mode]:
    return {
        name: _mode(name, *description.split())
        for description, modes in _DESCRIPTIONS.items()
        for name in modes.split()
    }
