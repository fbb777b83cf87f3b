"""Evaluation results as pictures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from casekin.evaluation.retrieval import RECALLS, Scores


def plot_precision_recall(scores: Mapping[str, Scores], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, score in scores.items():
        style = ("--", "grey") if name == "chance" else ("o-", None)
        label = f"{name} (MAP {score.map:.2f})"
        axes.plot(RECALLS, score.precision_by_recall, style[0], color=style[1], label=label)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=130)
