import html
import os
import re
import subprocess
import sys
import tomllib

import pytest
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Whitespace
from support import CORPUS, ROOT, needs_corpus

import relay
from relay.grammar.lexer import RelayLexer


def tokens(text):
    found = [(kind, word) for _, kind, word in RelayLexer().get_tokens_unprocessed(text)]
    assert "".join(word for _, word in found) == text
    return [token for token in found if token[0] is not Whitespace]


@pytest.mark.parametrize(
    ("text", "word", "kind"),
    [
        ("%aten::conv_0.weight:0: float32", "%aten::conv_0.weight:0", Name.Variable),
        ('%"a // b"', '%"a // b"', Name.Variable),
        ("%a/%b", "/", Operator),
        ("%a// remark", "// remark", Comment.Single),
        ("/* a /* b */ c */ fn", " c ", Comment.Multiline),
        ("/* a /* b */ c */ fn", "fn", Keyword.Declaration),
        ("# old remark", "# old remark", Comment.Single),
        ('#[version = "0.0.5"]', '#[version = "0.0.5"]', Comment.Preproc),
        ("def @main.1(", "@main.1", Name.Function),
        ("nn.conv2d(%x, groups=2)", "nn.conv2d", Name.Builtin),
        ("nn.conv2d(%x, groups=2)", "groups", Name.Attribute),
        ("ref_like(%x)", "ref_like", Name.Builtin),
        ("match? %x { Nil => 1 }", "match?", Keyword),
        ("match? %x { Nil => 1 }", "Nil", Name.Class),
        ("type list { }", "list", Name.Class),
        ("Tensor[(?), bfloat16]", "bfloat16", Keyword.Type),
        ("255u8", "255u8", Number.Integer),
        ("-1e-05f", "1e-05f", Number.Float),
        ("inff", "inff", Number.Float),
        (r'x="a\"/*"', r'"a\"/*"', String.Double),
        ("1 $ 2", "$", Error),
    ],
)
def test_kinds(text, word, kind):
    assert (kind, word) in tokens(text)


def assert_no_error_in_what_parses(paths):
    assert paths
    for path in paths:
        text = path.read_bytes().decode(errors="replace")
        if any(kind is Error for kind, _ in tokens(text)):
            with pytest.raises(relay.RelayError):
                relay.load(path)


def test_the_project_s_programs_have_no_error_token():
    assert_no_error_in_what_parses([*ROOT.glob("grammar/library/*.relay"), *ROOT.glob("tests/golden/**/*.relay")])


@needs_corpus
def test_the_corpus_has_no_error_token():
    assert_no_error_in_what_parses([*CORPUS.glob("edge/*.relay"), *sorted(CORPUS.glob("wild/*.relay"))[::5]])


@pytest.mark.parametrize("piece", ['"\\', "'\\", "a.", "a ", "1", "/*", "%a/", "#[ ", "meta[ ", "type ", "uint8", " "])
def test_long_runs_that_never_close(piece):
    assert len(tokens(piece * 20_000 + "$")) <= 60_001


def test_importing_it_is_light():
    code = "import sys, relay.grammar.lexer; assert not {'lark', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_notebooks_find_it_by_its_entry_point(tmp_path):
    # This registers the declared entry point even where the package is not installed.
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pygments.lexers"]
    (tmp_path / "lexer-0.dist-info").mkdir()
    (tmp_path / "lexer-0.dist-info/METADATA").write_text("Name: lexer\nVersion: 0\n")
    (tmp_path / "lexer-0.dist-info/entry_points.txt").write_text(f"[pygments.lexers]\nrelay = {declared['relay']}\n")
    code = """if True:
        import relay
        module = relay.parse('def @main(%"<b>&": int32) { %"<b>&" }')
        long = relay.parse_expr("-" * 1100 + "(1)")
        print(module._repr_html_(), long._repr_html_(), sep="\\f")
    """
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}, text=True)
    module, long = printed.split("\f")
    assert re.search(r'<span style="[^"]*color[^"]*">def</span>', module) and "<b>" not in module
    assert html.unescape(re.sub("<.*?>", "", module)).strip() == 'def @main(%"<b>&": int32) {\n  %"<b>&"\n}'
    assert "and 100 more lines" in long
