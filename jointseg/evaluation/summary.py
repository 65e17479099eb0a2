"""From the outcomes of frames to the figures in metrics.json, and to the report's examples."""

from collections.abc import Sequence
from typing import Any

from jointseg.evaluation.report import VARIANTS, Example
from jointseg.evaluation.variants import PAPER_VARIANTS, WHOLE_MODEL, Outcome
from jointseg.model.pairwise import ContrastPairwise
from jointseg.scoring.metrics import add_up, scores, spread
from jointseg.scoring.panels import draw_panels
from jointseg.segmenter import paint
from jointseg.training.store import Store

_ALL_VARIANTS = PAPER_VARIANTS | WHOLE_MODEL


def summarise(outcomes: Sequence[Outcome], names: list[str]) -> dict[str, dict[str, Any]]:
    """Scores by variant and kind, from one confusion matrix summed over all the folds."""
    trained = {outcome.fold: outcome.trained for outcome in outcomes}
    summary: dict[str, dict[str, Any]] = {}
    for name in outcomes[0].tallies:
        folds = {str(fold): add_up(each.tallies[name] for each in outcomes if each.fold == fold) for fold in trained}
        summary[name] = {
            kind: scores(total, names) | spread({fold: own[kind] for fold, own in folds.items() if kind in own}, names)
            for kind, total in add_up(folds.values()).items()
        }
        models = [each.models.get(name.removesuffix("+graph")) for each in trained.values() if name.endswith("+graph")]
        terms = [model.pairwise for model in models if model and isinstance(model.pairwise, ContrastPairwise)]
        if terms:
            summary[name]["smoothness"] = [float(term.smoothness) for term in terms]
    return summary


def choose_examples(outcomes: Sequence[Outcome], store: Store) -> list[Example]:
    """The two worst frames, two typical ones and the best, by the accuracy of the fullest variant."""
    shown = [name for name in outcomes[0].tallies if _ALL_VARIANTS[name].use_graph]
    scored = [
        (next(iter(own.values())).accuracy, each) for each in outcomes if (own := add_up([each.tallies[shown[-1]]]))
    ]
    scored.sort(key=lambda pair: pair[0])
    last = len(scored) - 1
    ranks = {
        min(1, last): "Second worst",
        last // 2: "Median",
        last * 3 // 4: "Upper quartile",
        last: "Best",
        0: "Worst",
    }
    examples = []
    for rank, title in sorted(ranks.items(), reverse=True):
        accuracy, outcome = scored[rank]
        entry, predictions = outcome.entry, {}
        graph, membership = store.extracted(entry)
        for name in shown:
            (found,) = outcome.trained.label([(graph, membership)], _ALL_VARIANTS[name].use_scan)
            predictions[VARIANTS[name][0]] = paint(found, membership, store.classes)
        panels = draw_panels(store.dataset[entry.index], predictions, store.classes)
        examples.append(Example(entry.name, f"{title} frame: {accuracy:.1%} right", panels))
    return examples
