"""Evaluation results as pictures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from casekin.evaluation.retrieval import RECALLS, Scores
from casekin.evaluation.reviewers import Gains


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


def plot_learning_curves(gains: Mapping[str, Gains], path: Path) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    within, across = figure.subplots(1, 2, sharey=True)
    for number, (name, found) in enumerate(gains.items()):
        places = [
            i + 0.8 * (number + 0.5) / len(gains) - 0.4 for i in range(len(found.by_refinement))
        ]
        within.bar(places, list(found.by_refinement.values()), 0.8 / len(gains))
        within.set_xticks(range(len(places)), list(found.by_refinement))
        across.plot(
            list(found.by_searches),
            list(found.by_searches.values()),
            "o-",
            label=name.replace("$", r"\$"),
        )
    within.set(title="After two rounds of ten", ylabel="Precision at 10", ylim=(0, 1))
    across.set(title="With a learned profile", xlabel="Searches judged")
    across.legend()
    figure.savefig(path, dpi=130)
