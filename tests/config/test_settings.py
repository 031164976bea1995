"""`[tool.conformance]`."""

import pytest

STORED = "[tool.conformance]\nop = ['tile']\nbackend = 'litert'\ncases = 30\nseed = 4\n"


def test_the_command_line_wins_over_the_file(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(STORED.replace("\n", "\r\n").encode("utf-8-sig"))
    stored, given = cli("run").results, cli("run", "--cases", 7, "--op", "reverse").results
    assert [(c["op"], c["cases"]) for c in stored["counts"]] == [("tile", 30)] * 2
    assert [(c["op"], c["cases"]) for c in given["counts"]] == [("reverse", 7)] * 2
    assert stored["seed"] == given["seed"] == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("timeuot = 3", "did you mean timeout?"),
        ("jobs = 'many'", "jobs: Expected `int`"),
        ("tolerance = 'pad=1'", "is not a tolerance"),
        ("ops = 'pad'", "set twice"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(cli, tmp_path, line, cause):
    (tmp_path / "pyproject.toml").write_text(f"{STORED}{line}\n")
    result = cli("run")
    assert result.status == 2
    assert "pyproject.toml:6: " in result.stderr
    assert cause in result.stderr
