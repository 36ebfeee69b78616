"""`relay opt`."""

import pytest
from pass_checks import function
from support import check

import relay
from relay.cli.main import main

X = "%x: Tensor[(2, 3), float32]"


def test_opt_command(tmp_path, capsys):
    source, output = tmp_path / "in.relay", tmp_path / "out.relay"
    source.write_text(f"def @main({X}) {{ let %unused = log(%x); exp(%x) + exp(%x) * (1f + 1f) }}")
    passes = ["-p", "FoldConstant,EliminateCommonSubexpr", "-p", "DeadCodeElimination"]
    assert main(["opt", str(source), *passes, "-o", str(output)]) == 0
    assert relay.structural_equal(check(output.read_text()), function(X, "%0 = exp(%x); %0 + %0 * 2f"))
    with pytest.raises(SystemExit, match="2"):
        main(["opt", str(source), "-p", "FoldConstants"])
    assert "did you mean FoldConstant?" in capsys.readouterr().err
