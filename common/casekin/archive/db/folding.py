"""Text without its case and accents, alike in Python and in both databases."""

import re
import unicodedata
from typing import Any

from sqlalchemy import Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

ACCENTS = "[\u0300-\u036f]"
STROKED, PLAIN = "ØøŁłĐđ", "oolldd"


def fold(text: str | None) -> str:
    bare = re.sub(ACCENTS, "", unicodedata.normalize("NFKD", text or ""))
    return bare.translate(str.maketrans(STROKED, PLAIN)).lower().replace("ß", "ss")


class folded(FunctionElement[str]):  # noqa: N801 (it reads as a function)
    type, inherit_cache = Text(), True


@compiles(folded, "sqlite")
def _by_python(element: folded, compiler: Any, **options: Any) -> str:
    """Most names are ASCII, and need not leave the database."""
    text = [compiler.process(element.clauses, **options) for _ in range(4)]
    choice = "CASE WHEN length({}) <> length(CAST({} AS BLOB)) THEN fold({}) ELSE lower({}) END"
    return choice.format(*text)


@compiles(folded, "postgresql")
def _by_postgresql(element: folded, compiler: Any, **options: Any) -> str:
    text = compiler.process(element.clauses, **options)
    bare = f"regexp_replace(normalize({text}, NFKD), '{ACCENTS}', '', 'g')"
    return f"replace(lower(translate({bare}, '{STROKED}', '{PLAIN}')), 'ß', 'ss')"
