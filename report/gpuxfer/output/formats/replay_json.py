"""What a replay adds to the object that `--format json` prints."""

from __future__ import annotations

from typing import Any

from gpuxfer.output.views.replay import conclusion
from gpuxfer.replay.study import BreakEven, Split, Study, Total


def study_json(study: Study | None) -> dict[str, Any]:
    """The keys at the top are those of two GPUs."""
    if study is None:
        return {"answer": None, "fastest_gpus": None, "gpu_counts": [], **_total_json()}
    answer, size = study.answer, study.answer.workload.size
    second = next((split for split in answer.splits if split.gpus == 2), None)
    return {
        "workload": answer.workload.name,
        "basis": study.basis,
        "problem_bytes": size,
        "range_bytes": size and [round(scale * size) for scale in answer.scales[[0, -1]]],
        "answer": conclusion(answer),
        "fastest_gpus": answer.fastest and answer.fastest.gpus,
        **_total_json(second.in_turn if second else None, size),
        "gpu_counts": [_split_json(split, size) for split in answer.splits],
        "left_out": [{"gpus": gpus, "lacks": why} for gpus, why in answer.lacking.items()],
        "assumptions": study.assumptions,
        "assumed_figures": study.assumed_figures,
    }


def _split_json(split: Split, size: int | None) -> dict[str, Any]:
    def whole(total: Total) -> dict[str, Any]:
        return {"seconds": total.seconds._asdict(), **_total_json(total, size)}

    return {
        "gpus": split.gpus,
        "phases": {phase: time._asdict() for phase, time in split.phases.items()},
        "exchanges": {route: time._asdict() for route, time in split.exchanges.items()},
        "route": split.route,
        **whole(split.in_turn),
        "overlapped": whole(split.overlapped),
    }


def _total_json(total: Total | None = None, size: int | None = None) -> dict[str, Any]:
    scales = total.break_even if total else BreakEven(None, None, None)
    even, low, high = (size and scale and round(scale * size) for scale in scales)
    return {
        "speed_up": total and total.speed_up._asdict(),
        "break_even_bytes": even,
        "break_even_interval": [low, high] if even or low or high else None,
        "break_even_scale": scales.scale,
    }
