"""Learn a profile from its stored judgements."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sqlalchemy import select, update

from casekin.archive import tables
from casekin.archive.cohorts import labelled_studies
from casekin.archive.collections import form_of, load_catalogue
from casekin.archive.database import AnyRow, Archive
from casekin.archive.judgements import judge
from casekin.archive.profiles import STUDIES, profile_id, publish
from casekin.arrays import Mask
from casekin.contracts import OutlineQuery, StudyQuery
from casekin.errors import CasekinError, NotFoundError
from casekin.evaluation import reviewers
from casekin.evaluation.shapes import Labelling
from casekin.feedback.learning import Judged
from casekin.feedback.profiles import FEWEST_SEARCHES, Learner, learn_profile
from casekin.feedback.shapes import PartLearner, WholeLearner
from casekin.feedback.studies import StudyLearner
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.sketch import sketch_case
from casekin.shapes.queries import shape_query
from casekin.shapes.space import ShapeSpace

Lessons = dict[str, tuple[Learner, list[Judged]]]  # For whole queries and, of outlines, for parts.
LABELS_REVIEWER = "(labels)"


def learn(archive: Archive, profile: int) -> dict[str, Any]:
    """Publish a new version if, on held-out searches, it beats the default and the live one."""
    its_row = select(tables.profiles).where(tables.profiles.c.id == profile)
    its_judgements = select(tables.judgements).where(tables.judgements.c.profile == profile)
    with archive.reading() as db:
        if (row := db.execute(its_row).first()) is None:
            raise NotFoundError("The profile has been deleted.")
        live = db.execute(
            select(tables.profile_versions).filter_by(profile=profile, number=row.live_version)
        ).first()
        judgements = db.execute(its_judgements).all()
    lessons = (
        _study_lessons(archive, profile, judgements)
        if row.scope == STUDIES
        else _outline_lessons(archive, row.scope, judgements)
    )
    version: dict[str, Any] = {
        name: dict(getattr(live, name, {})) for name in ("weights", "held_out", "scores")
    }
    outcome, is_better = (
        f"Too few searches: it takes {FEWEST_SEARCHES} with marks of both kinds.",
        False,
    )
    for kind, (learner, searches) in lessons.items():
        current = version["weights"].get(kind)
        learned = learn_profile(
            learner, searches, current and np.array(current), version["held_out"].get(kind)
        )
        if learned and learned.is_better:
            version["weights"][kind], version["held_out"][kind] = (
                learned.weights.tolist(),
                learned.held_out,
            )
            version["scores"] |= {kind: learned.score, f"{kind}_default": learned.default_score}
            is_better = True
        elif learned:
            outcome = (
                f"Not clearly better: {learned.score:.0%} of held-out pairs in order, against "
                f"{learned.current_score:.0%}."
            )

    names = {judgement.reviewer for judgement in judgements}
    with archive.writing() as db:
        is_unchanged = db.execute(its_row.with_for_update()).one().live_version == row.live_version
        remaining = set(
            db.scalars(its_judgements.with_only_columns(tables.judgements.c.reviewer).distinct())
        )
        if (
            is_better and is_unchanged and names <= remaining
        ):  # Nobody rolled back or withdrew meanwhile.
            count = sum(len(searches) for _, searches in lessons.values())
            number = publish(
                db,
                profile,
                **version,
                searches=count,
                reviewers=sorted(names | {*getattr(live, "reviewers", [])}),
            )
            outcome = f"Version {number} went live."
        db.execute(
            update(tables.profiles)
            .where(tables.profiles.c.id == profile)
            .values(last_attempt=outcome)
        )
    return {"outcome": outcome}


def teach_labels(archive: Archive, scope: int, name: str, labels: list[str]) -> dict[str, Any]:
    """Store the judgements of a reviewer who goes by the labels, and learn as from any other."""
    domain: reviewers.Domain
    items: list[int | str]
    if scope == STUDIES:
        cohort = labelled_studies(archive, labels)
        domain, key, items = reviewers.Studies(cohort.graphs), "study", [*cohort.study_ids]
        subjects, labelling = cohort.patients, Labelling.complete(cohort.labels)
    else:
        catalogue, row = load_catalogue(archive, scope)
        domain, key, items = (
            reviewers.Shapes(ShapeSpace(catalogue.points, form_of(row).mean)),
            "outline",
            [*catalogue.names],
        )
        subjects, labelling = catalogue.subjects, Labelling.of(catalogue, labels)
    rank, judged = domain.ranker(domain.learner.default), []
    for query in np.random.default_rng(0).permutation(
        np.flatnonzero(labelling.without_the_norm().asked)
    )[: 2 * reviewers.SEARCHES]:
        rows = rank(
            query, None, reviewers.JUDGED_EACH, labelling.known & (subjects != subjects[query]), {}
        )
        judged.append(
            (
                {key: items[query]},
                {str(items[r]): bool(labelling.labels[r] == labelling.labels[query]) for r in rows},
            )
        )
    if not judged:
        raise CasekinError("Nearly everything has the same label, so there is nothing to learn.")
    with archive.writing() as db:
        for asked, marks in judged:
            judge(db, scope, name, LABELS_REVIEWER, asked, marks)
    return learn(archive, profile_id(archive, scope, name))


def _study_lessons(archive: Archive, profile: int, judgements: Sequence[AnyRow]) -> Lessons:
    own = (
        select(tables.judgements.c.item_study)
        .filter_by(profile=profile)
        .union(select(tables.judgements.c.query_study).filter_by(profile=profile))
    )
    stored = select(tables.changes.c.study_id, tables.changes.c.graph).where(
        tables.changes.c.study_id.in_(own)
    )
    with archive.reading() as db:
        graphs = {
            str(study): np.frombuffer(graph, np.float32)
            for study, graph in db.execute(stored)
            if graph
        }
    searches = []
    for text, items, relevant, about in _searches(judgements, graphs.__contains__):
        query = StudyQuery.model_validate_json(text)
        graph = (
            graphs.get(str(query.study))
            if query.sketch is None
            else encode(sketch_case(query.sketch))
        )
        if graph is not None:
            searches.append(
                Judged(graph, Graphs.of([graphs[item] for item in items]), relevant, *about)
            )
    return {"whole": (StudyLearner(), searches)}


def _outline_lessons(archive: Archive, collection: int, judgements: Sequence[AnyRow]) -> Lessons:
    catalogue, row = load_catalogue(archive, collection)
    space = ShapeSpace(catalogue.points, form_of(row).mean)
    lessons: Lessons = {
        "whole": (WholeLearner(space), []),
        "part": (PartLearner(np.ones(len(space.mean))), []),
    }
    for text, items, relevant, about in _searches(judgements, set(catalogue.names).__contains__):
        with suppress(CasekinError):  # Its query or its named part is gone.
            query = shape_query(
                catalogue, space, row.parts, **dict(OutlineQuery.model_validate_json(text))
            )
            shapes = space.shapes[[catalogue.row_of(item) for item in items]]
            lessons["whole" if query.weights is None else "part"][1].append(
                Judged(query.shape, shapes, relevant, *about, query.weights)
            )
    return lessons


def _searches(
    judgements: Sequence[AnyRow], exists: Callable[[str], bool]
) -> Iterator[tuple[str, list[str], Mask, tuple[str, str]]]:
    """Yield each search's query, items and marks, with its reviewer and key."""
    marks: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    for judgement in judgements:
        if exists(judgement.item):
            marks[judgement.query, judgement.reviewer][judgement.item] = judgement.is_relevant
    for (query, reviewer), own in sorted(marks.items()):
        key = hashlib.sha256(
            json.dumps([query, reviewer, own], sort_keys=True).encode()
        ).hexdigest()[:16]
        yield query, sorted(own), np.array([own[item] for item in sorted(own)]), (reviewer, key)
