"""A case list as PowerPoint slides."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pptx import Presentation
from pptx.util import Inches, Pt

from casekin.api.lists import ListedCase
from casekin.api.outcomes import Course
from casekin.api.studies import OLDEST_SHOWN, Study
from casekin.archive.outcomes.ledger import DAYS_A_MONTH

TITLE_ONLY = 5  # Among the layouts.
FOOTER = "Casekin is a search aid, not a diagnostic device. Outcomes describe these patients alone."


def deck(cases: Sequence[ListedCase], pictures: Mapping[int, bytes], name: str | None) -> bytes:
    """It holds no name, id or date, unless it is given the list's `name` and so its notes."""
    slides = Presentation()
    slides.slide_width, slides.slide_height = Inches(13.33), Inches(7.5)
    about = slides.core_properties
    about.title, about.author, about.last_modified_by, about.comments = name or "Cases", "", "", ""
    for number, case in enumerate(cases, 1):
        slide = slides.slides.add_slide(slides.slide_layouts[TITLE_ONLY])
        title, summary = slide.shapes.title, case.study.summary
        title.left, title.top, title.width, title.height = map(Inches, (0.5, 0.3, 12.3, 1.2))
        _write(title, [f"Case {number}: {summary.text if summary else 'not analysed'}"], 24)
        if picture := pictures.get(case.study.id):
            slide.shapes.add_picture(io.BytesIO(picture), *map(Inches, (0.5, 1.8, 8)))
        lines = [_scan(case.study), *_outcomes(case.course), *([case.note] if name else [])]
        _write(slide.shapes.add_textbox(*map(Inches, (8.8, 1.7, 4.1, 5))), lines, 16)
        footer = f"{name}. {FOOTER}" if name else FOOTER
        _write(slide.shapes.add_textbox(*map(Inches, (0.5, 6.9, 12.3, 0.4))), [footer], 11)
    slides.save(file := io.BytesIO())
    return file.getvalue()


def _scan(study: Study) -> str:
    age = None if study.age_years is None else min(int(study.age_years), OLDEST_SHOWN)
    years = "" if age is None else f"{age}{'+' * (age == OLDEST_SHOWN)} years"
    return ", ".join(filter(None, [study.sex, years, study.tracer, "synthetic" * study.synthetic]))


def _outcomes(course: Course) -> Iterator[str]:
    for field, value in course.values.items():
        yield f"{field.replace('_', ' ').capitalize()}: {value}"
    for endpoint, one in course.follow_up.items():
        end = "event" if one.had_event else "no event"
        yield f"{endpoint}: {end} at {one.days / DAYS_A_MONTH:.0f} months"
    if later := course.next_scan:
        response = f" (confirmed response: {later.response})" * bool(later.response)
        yield f"{later.days_later / DAYS_A_MONTH:.0f} months later: {later.findings}{response}"


def _write(shape: Any, lines: Sequence[str], points: int) -> None:
    frame = shape.text_frame
    frame.text, frame.word_wrap = "\n".join(lines), True
    for paragraph in frame.paragraphs:
        paragraph.font.size, paragraph.space_after = Pt(points), Pt(points / 3)
