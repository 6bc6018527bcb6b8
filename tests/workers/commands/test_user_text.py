"""Names that look like git options or shell words stay names, for the bot and in what it suggests."""

import re
import subprocess

import pytest


@pytest.fixture
def tripped(tmp_path, memory_path):
    """Every name below makes a file of this name if it is ever run."""
    return lambda: [path for folder in {tmp_path, memory_path} for path in folder.rglob("tripped")]


def test_odd_branches_labels_titles_and_paths_land_as_they_are(world, tripped):
    files = {"--output=tripped": "a\n", ":(top)$(touch tripped)": "b\n"}
    pull = world.ready_pull(files, branch="--upload-pack=$(>tripped)", title="--amend `touch tripped`")
    world.api("admin").post(f"issues/{pull.number}/labels", labels=["ciflow/--exec=$(>tripped)"])
    world.push_to_main({"other.py": "x = 1\n"})

    assert "Rebased" in pull.ask("@bot rebase")
    assert "Merged" in pull.force("--exec $(touch tripped)")

    assert world.files() == files | {"other.py": "x = 1\n"}
    assert pull.message().startswith("--amend `touch tripped`")
    assert tripped() == []


@pytest.mark.parametrize("base", ["--upload-pack=>tripped;git-upload-pack", "+x';>tripped;'"])
def test_suggested_commands_take_a_branch_for_a_branch(world, tripped, base):
    pull = world.open_pull({"a.py": "a = 1\n"}, branch="--orphan=x")
    tip = world.push_to_main({"a.py": "a = 2\n"})
    world.api("admin").post("git/refs", ref=f"refs/heads/{base}", sha=tip)
    pull.edit(base=base)
    checkout = pull.checkout
    checkout.git("update-ref", "refs/heads/--orphan=x", pull.head)

    (script,) = re.findall(r"```sh\n(.*?)```", pull.ask("@bot rebase"), re.S)
    done = subprocess.run(
        ["sh", "-ec", script], cwd=checkout.directory, env=checkout.env, capture_output=True, text=True
    )

    assert "CONFLICT" in done.stdout, done.stderr
    assert (checkout.directory / ".git/rebase-merge/head-name").read_text() == "refs/heads/--orphan=x\n"
    assert checkout.git("rev-parse", "HEAD") == tip
    assert tripped() == []
