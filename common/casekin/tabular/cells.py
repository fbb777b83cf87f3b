"""Write text that a spreadsheet will not run."""

import re


def inert(text: str) -> str:
    """A leading apostrophe stops a formula. Plain numbers need none."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if is_formula and not re.fullmatch(r"[-+]?[\d.]+", text) else text
