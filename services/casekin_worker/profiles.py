"""Learn a profile, from reviewers' judgements or from labels."""

from typing import Any

import numpy as np

from casekin.archive.db.database import Archive
from casekin.archive.profiles import judgements, profiles
from casekin.archive.profiles.profiles import Draft
from casekin.archive.profiles.scopes import scope_of
from casekin.errors import InputError
from casekin.feedback.domains import JUDGED_EACH, SEARCHES
from casekin.feedback.learning import Judged
from casekin.feedback.profiles import FEWEST_SEARCHES, Learned, learn_profile

LABELS_REVIEWER = "(labels)"
TOO_FEW = f"Too few searches: it takes {FEWEST_SEARCHES} with marks of both kinds."


def learn(archive: Archive, profile: int) -> dict[str, Any]:
    """Publish a new version if, on held-out searches, it beats the default and the live one."""
    draft = profiles.draft_of(archive, profile)
    if newest := profiles.rolled_back_from(archive, profile):
        outcome = (
            f"Learning rests, or it would repeat version {newest}, which was rolled back. "
            "Withdraw the judgements that misled it, or make it live again."
        )
    elif not (outcome := _improve(archive, draft)):
        return {"outcome": f"There is nothing new to learn. Version {draft.follows} stays live."}
    profiles.note_attempt(archive, profile, outcome)
    return {"outcome": outcome}


def _improve(archive: Archive, draft: Draft) -> str:
    """Says what came of it, unless there was nothing to learn."""
    marks = judgements.of_profile(archive, draft.profile)
    data = (scope := scope_of(draft.scope)).training_data(archive, marks)
    outcome, better = "" if draft.follows else TOO_FEW, None
    for kind, (learner, searches) in data.items():
        live = scope.loaded(draft.weights[kind]) if kind in draft.weights else None
        if _is_known(searches, draft.held_out.get(kind, {})):
            continue
        learned = learn_profile(learner, searches, live, draft.held_out.get(kind))
        if learned and learned.is_better:
            draft.weights[kind], draft.held_out[kind] = (
                scope.stored(learned.weights),
                learned.held_out,
            )
            draft.scores |= {kind: learned.score, f"{kind}_default": learned.default_score}
            better = learned
        elif learned:
            rival = f"version {draft.follows}" if live is not None else "the default"
            outcome = f"The last attempt was not clearly better than {rival}: {_scores(learned)}."
    count = sum(len(searches) for _, searches in data.values())
    reviewers = {mark.reviewer for mark in marks}
    if better and (number := profiles.publish(archive, draft, count, reviewers)):
        return f"Version {number} went live: {_scores(better)} before."
    return outcome


def teach_labels(archive: Archive, scope: int, name: str, labels: list[str]) -> dict[str, Any]:
    """Store the judgements of a reviewer who goes by the labels, and learn as from any other."""
    taught = (ranked := scope_of(scope)).labelled(archive, labels)
    ids, subjects, labelling = taught.ids, taught.subjects, taught.labelling.without_the_norm()
    if not labelling.asked.any():
        raise InputError("Nearly everything has the same label, so there is nothing to learn.")
    rank, marks = taught.domain.ranker(taught.domain.learner.default), {}
    queries = np.random.default_rng(0).permutation(np.flatnonzero(labelling.asked))
    for query in queries[: 2 * SEARCHES]:
        rows = rank(query, None, JUDGED_EACH, labelling.known & (subjects != subjects[query]), {})
        agree = labelling.labels[rows] == labelling.labels[query]
        marks[ids[query]] = {
            str(ids[row]): bool(mark) for row, mark in zip(rows, agree, strict=True)
        }
    searches = [(ranked.query_for(query), own) for query, own in marks.items()]
    profile = judgements.judge(archive, ranked, name, LABELS_REVIEWER, searches, afresh=True)
    return learn(archive, profile)


def _is_known(searches: list[Judged], learned_from: dict[str, float]) -> bool:
    return bool(learned_from) and learned_from.keys() == {s.key for s in searches if s.is_telling}


def _scores(learned: Learned) -> str:
    return f"{learned.score:.0%} of held-out pairs in order, against {learned.current_score:.0%}"
