"""The Pygments lexer. It stands alone, as Pygments loads every plugin's lexer to look one up."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

# A string may lack its closing quote, so that no pattern reads far ahead and then fails.
_STRING = r'"(?:[^"\\\r\n]+|\\[^\r\n])*+"?'
_WORD = r"[^\W\d]\w*+(?:\.[^\W\d]\w*+)*+"
_WORD_ENDS = r"(?!\w|\.[^\W\d])"
_DTYPE = r"(?:bool|u?int\d+|b?float\d+|(?:float8_|e\dm\d_float)\w+|handle|void|custom\[\w+\]\d+)(?:x\d+)?"


class RelayLexer(RegexLexer):
    """Relay, the functional IR for neural networks, in every version of its text format."""

    name = "Relay"
    aliases: ClassVar = ["relay", "rly"]
    filenames: ClassVar = ["*.relay", "*.rly"]
    mimetypes: ClassVar = ["text/x-relay"]

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"[\s\ufeff]+", Whitespace),
            (r"[()\[\]{},;]", Punctuation),
            (rf"%(?:{_STRING}|(?:[\w.]+|/(?![*/%])|::|:(?=\d))++)", Name.Variable),
            (rf"@(?:{_STRING}|[\w.]+)", Name.Function),
            (r"(?://|#(?!\[))[^\r\n]*", Comment.Single),
            (r"/\*", Comment.Multiline, "comment"),
            (r'#\[\s*+(?:metadata|version\s*+=\s*+"[^"\r\n]*+")\s*+\]|v0\.0\.\d+\b|METADATA:', Comment.Preproc),
            (_STRING, String.Double),
            (_STRING.replace('"', "'"), String.Single),
            (r"[0-9]++(?:[iu]\d*)?(?![\w.])", Number.Integer),
            (r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?\w*|(?:inf|nan)(?:f\d*|bf16)\b", Number.Float),
            (rf"({_WORD})([ \t]*+)(=)(?![=>])", bygroups(Name.Attribute, Whitespace, Operator)),
            (rf"(type)(\s++)({_WORD})", bygroups(Keyword.Declaration, Whitespace, Name.Class)),
            (words(("def", "extern", "fn", "free_var", "let", "type"), suffix=_WORD_ENDS), Keyword.Declaration),
            (rf"match\?|(?:if|else|match|ref|ref_read|ref_write|_){_WORD_ENDS}", Keyword),
            (words(("True", "False", "None", "nullptr"), suffix=_WORD_ENDS), Keyword.Constant),
            (rf"(?:Tensor|{_DTYPE}){_WORD_ENDS}", Keyword.Type),
            (r"meta\[\s*+[\w.]++\s*+\]", Name.Constant),
            (rf"(?=[A-Z]){_WORD}", Name.Class),
            (rf"{_WORD}(?=\()", Name.Builtin),
            (_WORD, Name),
            (r"->|=>|[<>=!]=|[-+*/<>=?]", Operator),
            (r"[.:]", Punctuation),
        ],
        "comment": [
            (r"/\*", Comment.Multiline, "#push"),
            (r"\*/", Comment.Multiline, "#pop"),
            (r"[^*/]+|[*/]", Comment.Multiline),
        ],
    }
