"""Each pair's speed, with a panel for each round."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from gpuxfer.analysis.noise import SLOW_PAIR
from gpuxfer.model.pairs import Trial
from gpuxfer.output.plots import canvas

_MOST_LABELS = 16


def draw(trials: Sequence[Trial]) -> Figure:
    rounds = sorted({trial.round for trial in trials})
    figure, panels = canvas.panels(len(rounds), len(rounds), 3.4, bottom=0.3)
    top = 1.1 * max(trial.speed for trial in trials)
    for number, axes in zip(rounds, panels):
        placed = [*enumerate(trial for trial in trials if trial.round == number)]
        for bad, colour, marker in ((False, canvas.NOW, "o"), (True, canvas.SLOWER, "v")):
            dots = [
                (x, trial.speed) for x, trial in placed if trial.bad == bad and (bad or trial.speed)
            ]
            if dots:
                axes.plot(*zip(*dots), marker, color=colour, markersize=5, clip_on=False)
        for x, trial in [(x, trial) for x, trial in placed if trial.bad][:_MOST_LABELS]:
            names = " + ".join(canvas.label(node, 14) for node in trial.nodes)
            axes.annotate(
                names if trial.speed else f"{names}: {trial.outcome.replace('_', ' ')}",
                (x, trial.speed),
                (0, 6),
                textcoords="offset points",
                rotation=90,
                ha="center",
                size=8,
                color=canvas.SLOWER,
            )
        for usual in {trial.usual for _, trial in placed if trial.usual}:
            axes.axhline(SLOW_PAIR * usual, color=canvas.BAND, linestyle="--", zorder=0)
        margin = 0.5 + len(placed) / 50
        axes.set(xticks=[], xlim=(-margin, len(placed) - 1 + margin), ylim=(0, top))
        axes.set(title=f"Round {number}", xlabel="pairs; those below the dashed line are slow")
        axes.xaxis.set_label_coords(0.5, -0.03)
    panels[0].set_ylabel("bus GB/s")
    return figure
