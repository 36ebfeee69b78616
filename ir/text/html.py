"""Highlighted text, for notebooks."""

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from relay.ir.errors import format_count

_MOST_LINES = 1000


def highlight_text(text: str) -> str:
    """`text` as HTML that needs no style sheet, and can be read on a dark page too."""
    lines = text.rstrip("\n").split("\n")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"// ... and {format_count(len(lines) - _MOST_LINES, 'more line')}; print() shows all"]
    formatter = HtmlFormatter(noclasses=True, prestyles="color: #000; background: inherit; padding: 0.5em")
    return highlight("\n".join(lines), get_lexer_by_name("relay"), formatter)
