"""The branch's own rules, which the App pushes past. The world has a `merge_rules.yaml` besides."""

from dataclasses import replace

from stackland.cli.doctor.report import examine
from stackland.core.doctor.diagnosis import Level
from stackland_workers.jobs.probe import probe_workers
from tests.support.bot import settings_from
from tests.support.branch_rules import add_ruleset, protect
from tests.support.signing import make_key
from tests.support.world import CONFIG, RULES, PullRequest

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
THREADS = (
    """query($id: ID!) { node(id: $id) { ... on PullRequest { reviewThreads(last: 1) { nodes { id } } } } }"""
)
RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }"


def test_the_branchs_approval_count_and_code_owners_hold(world):
    world.add_user("owner")
    world.sandbox.set_team("demo/owners", ["owner"])
    world.push_to_main({".github/CODEOWNERS": "*.py @demo/owners\n"})
    protect(world, reviews={"required_approving_review_count": 2, "require_code_owner_reviews": True})
    pull = world.ready_pull(A | {"notes.txt": "n\n"})
    world.approve(pull, by="outsider")

    reply = pull.merge()
    assert "1 of the 2 approvals" in reply
    assert "no code owner's approval for `a.py`." in reply

    world.approve(pull, by="owner")
    pull.merge()
    assert "a.py" in world.files()


def test_a_required_check_has_to_come_from_its_app_as_a_check_run_or_a_status(world):
    pull = world.ready_pull(A)
    ci = world.api("ci").get(f"commits/{pull.head}/check-runs")["check_runs"][0]["app"]["id"]
    protect(world, [{"context": "build", "app_id": ci}, {"context": "buildkite", "app_id": ci}])
    pull.status("build", "success")
    pull.check("build docs")
    pull.status("buildkite", "success", by="ci")

    assert "`build` has not started" in pull.merge()

    pull.check("build")
    world.settle()
    assert world.files() == A


def test_rulesets_hold_without_merge_rules_too(world):
    world.push_to_main({RULES: None})
    review = {"required_approving_review_count": 2, "dismiss_stale_reviews_on_push": True}
    checks = {"strict_required_status_checks_policy": False, "required_status_checks": [{"context": "build"}]}
    add_ruleset(world, pull_request=review, required_status_checks=checks)
    pull = world.ready_pull(A)
    pull.push(B)

    reply = pull.merge()

    assert "0 of the 2 approvals" in reply
    assert "`build` has not started" in reply


def test_protection_that_cannot_be_read_blocks(world):
    world.sandbox.faults.fail("GET", "/protection$", status=403)

    assert "could not look up" in world.ready_pull(A).merge()
    assert world.files() == {}


def test_a_code_owner_may_be_named_by_address_and_one_without_write_access_does_not_count(world):
    world.push_to_main({"CODEOWNERS": "a.py admin@example.com @outsider\nb.py @outsider @left @demo/gone\n"})
    protect(world, reviews={"required_approving_review_count": 1, "require_code_owner_reviews": True})
    pull = world.ready_pull(A | B)

    reply = pull.merge()
    assert "no code owner's approval for `a.py`." in reply
    assert "from `admin@example.com`." in reply
    assert "b.py" not in reply

    world.approve(pull, by="admin")
    pull.merge()
    assert world.files().items() >= (A | B).items()


def test_whoever_pushed_last_cannot_approve_that_push_even_after_a_rebase(world):
    protect(world, reviews={"required_approving_review_count": 1, "require_last_push_approval": True})
    pull = world.open_pull(A)
    PullRequest(world, pull.number, world.checkout("reviewer")).push(B)
    world.approve(pull)
    world.push_to_main({"c.py": "c = 1\n"})
    pull.rebase()
    pull.check()

    assert "someone other than `reviewer`" in pull.merge()
    assert "someone other than `reviewer`" in pull.force()

    world.approve(pull, by="admin")
    pull.merge()
    assert pull.landings()


def test_a_required_team_has_to_approve_the_files_that_are_its_own(world):
    world.sandbox.set_team("demo/security", ["admin"])
    (team,) = world.api("admin").get("teams")
    required = {
        "file_patterns": ["a.*"],
        "minimum_approvals": 1,
        "reviewer": {"id": team["id"], "type": "Team"},
    }
    add_ruleset(world, pull_request={"required_reviewers": [required]})
    lower, top = world.submit_stack(A, B)
    world.approve(lower, top)

    reply = top.merge()
    assert f"{lower} has 0 of the 1 approvals from `demo/security`" in reply
    assert f"{top} has" not in reply

    world.approve(lower, by="admin")
    top.merge()
    assert world.files() == A | B


def test_an_approval_lapses_when_its_review_is_requested_again(world):
    pull = world.ready_pull(A)
    world.api("author").post(f"pulls/{pull.number}/requested_reviewers", reviewers=["reviewer", "admin"])
    assert "before their review was requested again" in pull.merge()

    world.approve(pull)
    pull.merge()

    assert world.files() == A


def test_a_conversation_has_to_be_resolved_even_for_a_force(world):
    protect(world, required_conversation_resolution=True)
    pull, author = world.ready_pull(A), world.api("author")
    comment = {"body": "Why?", "commit_id": pull.head, "path": "a.py", "line": 1}
    world.api("reviewer").post(f"pulls/{pull.number}/comments", **comment)
    assert "unresolved conversation on `a.py`" in pull.force()

    (thread,) = author.graphql(THREADS, id=pull.get()["node_id"])["node"]["reviewThreads"]["nodes"]
    author.graphql(RESOLVE, id=thread["id"])
    pull.merge()

    assert world.files() == A


def test_only_those_who_may_push_can_merge_or_revert_and_nobody_on_a_locked_branch(world):
    world.sandbox.set_team("demo/release", ["reviewer"])
    pushers = {"users": [], "teams": ["release"], "apps": ["stackland"]}
    protect(world, restrictions=pushers, lock_branch=True)
    pull = world.ready_pull(A)
    assert "`lock_branch`" in pull.force(by="admin")

    protect(world, restrictions=pushers)
    assert "`author` may not push" in pull.force()
    pull.merge(by="reviewer")
    assert "`author` may not push" in pull.ask('@bot revert -m "it broke things" -c nosignal')
    assert world.files() == A

    pull.ask('@bot revert -m "it broke things" -c nosignal', by="admin")
    assert world.files() == {}


def test_rules_on_messages_and_files_hold_for_the_commit_that_would_land(world):
    add_ruleset(world, commit_message_pattern={"operator": "regex", "pattern": "^(feat|revert): "})
    pull = world.ready_pull(A | {"big.bin": "x" * (2**20 + 1)})
    add_ruleset(world, "files", "push", max_file_size={"max_file_size": 1})

    reply = pull.force()
    assert "`commit_message_pattern`" in reply
    assert "`big.bin`, over 1 MB" in reply

    pull.edit(title="feat: add a")
    pull.push({"big.bin": None})
    pull.force()
    assert world.files() == A

    pull.ask('@bot revert -m "it broke things" -c nosignal')
    assert (world.files(), world.git("log", "-1", "--format=%s", "main")) == (
        {},
        f"revert: feat: add a ({pull})",
    )


def test_a_rule_that_the_bot_cannot_meet_refuses_by_name_until_the_trunk_lists_it(world):
    deployments = {"required_deployments": {"required_deployment_environments": ["staging"]}}
    ruleset = add_ruleset(world, **deployments)
    bypass = {CONFIG: "bypass_rules: [required_deployments]\n"}
    pull = world.ready_pull(A | bypass)

    reply = pull.force()
    assert f"`required_deployments` ([ruleset {ruleset}]" in reply
    assert "<!-- Reason: branch rule -->" in reply

    world.api("admin").delete(f"rulesets/{ruleset}")
    world.push_to_main(bypass)
    add_ruleset(world, **deployments)
    pull.merge()
    assert world.files() == A


def test_the_classic_settings_that_only_graphql_shows_count_too(world):
    protect(world)
    protection = world.sandbox._hub.repos[world.repo].protection
    protection["main"] = replace(protection["main"], deployments=True, merge_queue=True)

    reply = world.ready_pull(A).merge()

    assert "`required_deployments` (branch protection)" in reply
    assert "`merge_queue` (branch protection)" in reply


def test_a_signing_key_meets_a_rule_on_signed_commits(world):
    add_ruleset(world, required_signatures=None)
    pull = world.ready_pull(A)
    assert "STACKLAND_SIGNING_KEY" in pull.merge()

    world.stop_bot()
    world.sandbox.set_bypass(world.repo, False)
    world.start_bot(signing_key=str(make_key(world.folder)))
    pull.merge()

    assert world.files() == A


def test_a_branch_that_has_to_be_up_to_date_is_rebased_first(world):
    protect(world, [{"context": "test"}], strict=True)
    pull = world.ready_pull(A)
    world.push_to_main(B)
    assert "`merge -r main`" in pull.merge()

    pull.ask("@bot merge -r main")
    pull.check()
    world.settle()

    assert world.files() == A | B


def test_doctor_says_who_enforces_each_rule(world):
    world.push_to_main({CONFIG: "bypass_rules: [update]\nmerge_branches: ['release/*']\n"})
    world.checkout("admin").git("push", "-q", "origin", "HEAD:refs/heads/release/1")
    protect(world, reviews={"required_approving_review_count": 2})
    add_ruleset(
        world, update={"update_allows_fetch_and_merge": False}, deletion=None, required_signatures=None
    )
    nothing = dict.fromkeys(("required_status_checks", "enforce_admins", "restrictions"))
    world.api("admin").put(
        "branches/release/1/protection", required_pull_request_reviews=None, lock_branch=True, **nothing
    )

    findings = examine(settings_from(world.sandbox.info["service_env"]), world.clock, probe_workers)
    said = [(finding.level, finding.text) for finding in findings if " has the rule " in finding.text]

    for level, rule, who in [
        (Level.OK, "required_approving_review_count (2), from classic protection", "Stackland enforces it"),
        (Level.OK, "deletion, from ruleset 'trunk'", "GitHub enforces it"),
        (Level.NOTE, "update, from ruleset 'trunk'", "Nobody enforces it"),
        (Level.FAULT, "required_signatures", "refuses every merge"),
        (Level.FAULT, "release/1 has the rule lock_branch", "refuses every merge"),
    ]:
        assert [found for found, text in said if rule in text and who in text] == [level]
