import json

import pytest
import typer
from typer.testing import CliRunner

from stackland.cli import config as config_cli

RULES = """\
- {name: '[/bold] docs', patterns: [docs/], approved_by: [reviewer], mandatory_checks_name: [lint]}
- {name: code, patterns: [src/, docs/api], approved_by: [admin], mandatory_checks_name: null}
"""


def run(*arguments):
    app = typer.Typer()
    app.command("check-config")(config_cli.check_config)
    app.command("rules")(config_cli.rules)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / ".github/merge_rules.yaml"
    path.parent.mkdir()
    path.write_text(RULES)
    return path


@pytest.mark.parametrize("levels_up", [0, 1])
def test_check_config_takes_a_checkout_or_the_folder_itself(file, levels_up):
    result = run("check-config", file.parents[levels_up])

    assert result.exit_code == 0
    assert "2 merge rules" in result.stdout


def test_both_commands_give_the_place_of_a_problem(file):
    file.write_text(RULES + "- name: *\n")

    checked, listed = run("check-config", file.parent), run("rules", file, "--json")

    assert (checked.exit_code, listed.exit_code, listed.stdout) == (1, 1, "")
    assert checked.stdout.startswith(f"{file}:3: ")
    assert listed.stderr.startswith(f"{file}:3: ")


def test_missing_and_empty_folders(tmp_path):
    assert "No config files" in run("check-config", tmp_path).stdout
    assert "no such folder" in run("check-config", tmp_path / "gone").stderr
    assert run("rules", tmp_path / "gone").exit_code == 1


@pytest.mark.parametrize(
    ("paths", "names"),
    [([], ["[/bold] docs", "code"]), (["./docs/api.md", "src/a.py"], ["code"]), (["setup.py"], [])],
)
def test_rules_as_json(file, paths, names):
    assert [rule["name"] for rule in json.loads(run("rules", file, *paths, "--json").stdout)] == names


def test_rules_as_text(file):
    assert run("rules", file, "docs/a.md").stdout.startswith("[/bold] docs\n")
    assert run("rules", file, "src/a.py", "setup.py").stdout.endswith("code, leaves out:\n  setup.py\n")


def test_another_tools_label_file_is_named_and_is_no_problem(file):
    (file.parent / "labeler.yml").write_text("version: 1\nlabels:\n- label: WIP\n")

    result = run("check-config", file.parent)

    assert result.exit_code == 0
    assert "labeler.yml:1: ignored: a `version` with a list of `labels` is another tool's" in result.output
    assert "OK: merge_rules.yaml\n" in result.output
