"""Each pair of nodes' speed, with a panel for each round."""

from collections.abc import Sequence

from gpuxfer.fleets.pairs import SLOW_PAIR, Trial
from gpuxfer.output.plots.chart import Chart, cells
from gpuxfer.output.plots.picture import DASHED, MUTED, NOW, SLOWER, Key, Picture, Text

_HEALTHY, _BAD = Key("healthy pair", NOW, "round", 0), Key("slow or failed", SLOWER, "down", 0)
_THRESHOLD = Key("slow below this", MUTED, width=1, dashes=DASHED)


def draw(trials: Sequence[Trial]) -> Picture:
    rounds = sorted({trial.round for trial in trials})
    picture, frames = cells(len(rounds), min(3, len(rounds)), 320)
    picture.keys += [_HEALTHY, _BAD, _THRESHOLD]
    top = 1.1 * max(trial.speed for trial in trials)
    for number, cell in zip(rounds, frames):
        placed = [*enumerate(trial for trial in trials if trial.round == number)]
        margin = 0.5 + len(placed) / 50
        across = -margin, len(placed) - 1 + margin
        chart = Chart(picture, cell, cell.inset(56, 38, 14, 16), across, (0, top))
        chart.title(f"Round {number}", "A dot for each pair of nodes")
        chart.y_axis("bus GB/s")
        chart.x_axis([])
        for usual in {trial.usual for _, trial in placed if trial.usual}:
            chart.level(SLOW_PAIR * usual, MUTED, DASHED)
        good = [(x, trial.speed) for x, trial in placed if trial.speed and not trial.bad]
        bad = [(x, trial) for x, trial in placed if trial.bad]
        picture.dots(chart.at(good), NOW)
        picture.dots(chart.at((x, trial.speed) for x, trial in bad), SLOWER, _BAD.marker, 4)
        for x, trial in bad:
            names = " + ".join(trial.nodes)
            told = names if trial.speed else f"{names}: {trial.outcome.replace('_', ' ')}"
            text = Text(chart.x(x), chart.y(trial.speed), told, SLOWER, 10, 0.5, True)
            chart.label(chart.near(text), backed=True)
    return picture
