"""`doctor` sends each GraphQL query, since an Enterprise Server's schema differs from github.com's."""

from stackland.cli.doctor.app import check_github
from stackland.cli.doctor.queries import documents
from stackland.core.doctor.diagnosis import Level
from stackland.github import queries


def test_each_query_is_sent_and_one_that_the_server_lacks_is_named(world, monkeypatch):
    pull = world.ready_pull()
    world.settle()

    def findings():
        return [f for f in check_github(world.runtime.settings, world.clock) if f.subject == "GraphQL"]

    before = len(world.sandbox.exchanges)
    assert [finding.level for finding in findings()] == [Level.OK]
    sent = {e.request_body["query"] for e in world.sandbox.exchanges[before:] if e.path.endswith("graphql")}
    assert {name for name, text in documents(pull.number).items() if text not in sent} == {"ADD_REACTION"}

    before = len(world.sandbox.exchanges)
    monkeypatch.setattr(queries, "_GATES", queries._GATES.replace("workflowRun {", "workflowRun { newer"))
    (finding,) = findings()
    reply = pull.merge()
    del world.sandbox._record.exchanges[before:]  # which break GitHub's contract on purpose

    assert finding.level is Level.FAULT
    assert all(word in finding.text for word in ("PULLS_WITH_GATES", "newer"))
    assert all(word in reply for word in ("Merge failed", "does not understand", "newer"))
