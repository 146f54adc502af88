"""One exchange of halos between neighbours."""

from collections.abc import Sequence

import numpy as np

from gpuxfer.model import Floats, words
from gpuxfer.replay.draws import Timing, size_of
from gpuxfer.replay.pattern import Step
from gpuxfer.replay.predict.curves import Curves, Ends, Path, slowest
from gpuxfer.replay.step_times import DIRECT, LOCAL, THROUGH_HOST, LackingError
from gpuxfer.replay.workload import Workload

_PATHS = {
    LOCAL: Path(("d2d_memcpy", "d2d_kernel"), "d2d_latency"),
    DIRECT: Path(
        ("p2p_memcpy", "p2p_memcpy_pull", "p2p_unified", "p2p_kernel_write", "p2p_kernel_read"),
        "p2p_latency",
    ),
    THROUGH_HOST: Path(("p2p_memcpy_no_access", "p2p_staged"), "p2p_latency_no_access", 15e-6),
}
_CALL = 3e-6
_PACKING_CALLS = {LOCAL: 2, DIRECT: 7, THROUGH_HOST: 7}  # Two kernels, a copy, and its events.
_FACE_ROW = 8  # The bytes in each row of the face modes.


class Exchange:
    def __init__(self, curves: Curves, workload: Workload, step: Step) -> None:
        self._curves, self._step = curves, step
        self._periodic = workload.periodic
        self._packed = workload.packed

    def by_route(self, gpus: Sequence[str]) -> dict[str, Floats]:
        onward = list(zip(gpus, [*gpus[1:], *gpus[: self._periodic]]))
        sends = [*onward, *((b, a) for a, b in onward)]
        if gpus[2:]:
            self._curves.assume("Halos between different pairs of GPUs do not slow each other.")
        routes = {}
        for route in (DIRECT, THROUGH_HOST) if gpus[1:] else (LOCAL,):
            timings = [(ends, self._curves.in_a_stream(_PATHS[route], ends)) for ends in sends]
            known = [(ends, timing) for ends, timing in timings if timing]
            if len(known) == len(sends):
                by_gpu = [[one for one in known if one[0][0] == gpu] for gpu in gpus]
                routes[route] = slowest([self._sending(route, halos) for halos in by_gpu])
        if not routes:
            source, destination = next(ends for ends, timing in timings if not timing)
            link = f"the peer link from {source} to {destination}"
            raise LackingError(link if gpus[1:] else f"copies within {source}")
        return routes

    def _sending(self, route: str, halos: list[tuple[Ends, Timing]]) -> Floats:
        """A GPU's thread queues its halos, and then waits. Short ones keep pace with its calls."""
        busy = np.sum([self._halo(route, ends, timing) for ends, timing in halos], axis=0)
        calls = len(halos) * (_PACKING_CALLS[route] if self._packed else 1)
        ends, timing = halos[0]
        queueing = (calls - 1) * self._call(ends[0]) if calls > 1 else 0
        wait = self._curves.wait(_PATHS[route], ends, timing, self._step.size)
        seconds: Floats = wait + np.maximum(busy, queueing + busy / calls)
        return seconds

    def _call(self, gpu: str) -> Floats:
        curves = self._curves
        if loop := curves.results("d2d_many_loop", (gpu, gpu)):
            copies = (loop[0].payload or 1) / size_of(loop[0])
            return Timing.of(curves.run, loop[:1]).seconds / copies
        return curves.guess(_CALL, f"The call that queues a copy takes {words.duration(_CALL)}.")

    def _halo(self, route: str, ends: Ends, timing: Timing) -> Floats:
        size, within = self._step.size, (ends[0], ends[0])
        if route == LOCAL:  # Its two halos share the cache.
            seconds = (timing.at(2 * size) + timing.seconds[:, :1]) / 2
        else:
            seconds = timing.at(size * self._duplex_slowdown(route, ends))
        if not self._packed and self._step.rows.max() == 1:
            return seconds
        if self._packed and (kernel := self._curves.timing("d2d_kernel", within)):
            seconds = 2 * kernel.at(size) + (0 if route == LOCAL else seconds)
        elif route == LOCAL and (pitched := self._curves.timing("d2d_2d", within)):
            seconds = pitched.at(size)
        return np.maximum(seconds, self._by_rows(route, ends))

    def _by_rows(self, route: str, ends: Ends) -> Floats:
        curves, rows = self._curves, self._step.rows
        face = "face_kernel" if self._packed else "face_memcpy"
        shaped = curves.timing(f"p2p_{face}", ends) if route == DIRECT else None
        shaped = shaped or curves.timing(f"d2d_{face}", (ends[0], ends[0]))
        if shaped is None:
            curves.assume("A halo in many rows moves as fast as one in a single piece.")
            return np.zeros_like(rows)
        # The driver moves rows in other ways as they get more, or wider.
        most = f"{shaped.sizes[-1] / _FACE_ROW:,.0f} rows of {_FACE_ROW} bytes"
        told = f"Each row of a halo takes at least as long as in a copy of up to {most}."
        return shaped.at(rows * _FACE_ROW) * curves.guess(1, told)

    def _duplex_slowdown(self, route: str, ends: Ends) -> float:
        speed = self._curves.gb_per_s
        mode = "p2p_duplex_memcpy" if route == DIRECT else "p2p_duplex_no_access"
        both = speed(mode, ends) or speed(mode, (ends[1], ends[0]))
        one = speed(_PATHS[route].modes[0], ends)
        if not both or not one:
            self._curves.assume("Two GPUs that send to each other at once do not slow each other.")
            return 1
        return max(1, 2 * one / both)
