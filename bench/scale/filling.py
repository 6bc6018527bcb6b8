"""Gives the bot a past. The pull requests are real, and their rows are copies of those of a real landing."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from scale.site import JOBS
from scale.stepped import Stepped
from stackland.core.jobs import Job, JobKind
from stackland.store.db.database import Tx
from stackland.store.jobs import jobs
from stackland.store.repos import repos
from stackland.store.schema import tables
from stackland_workers.jobs.context import JobContext
from stackland_workers.repos.git import pull_ref
from stackland_workers.repos.workspace import open_workspace
from summary import pytest_log

STACK_DEPTH = 2


def count_rows(bot: Stepped) -> int:
    with bot.database.read() as tx:
        counts = (sa.select(sa.func.count()).select_from(table) for table in tables.metadata.sorted_tables)
        return sum(tx.run(count).scalar_one() for count in counts)


def fill(bot: Stepped, open_pulls: int, waiting: int) -> None:
    site = bot.site
    model, fork = site.new_stack(1), site.tip()
    site.push(model, fork)
    ci = site.start_ci(model.heads[0])
    for job in JOBS:
        site.end_job(ci, job, pytest_log("model") if job == JOBS[-1] else None)
    site.approve(model)
    bot.wait(5)
    site.comment(model.numbers[0], "@bot merge -i")
    bot.wait(5)
    with bot.database.read() as tx:
        last_delivery = tx.run(sa.select(sa.func.max(tables.deliveries.c.id))).scalar_one()

    # Half are plain, and half are in stacks.
    stacks = [site.new_stack(depth) for depth in (1, 1, STACK_DEPTH) * (open_pulls // 4)]
    for count, stack in enumerate(stacks, 1):
        site.push(stack, fork)
        if count % 25 == 0:
            site.pack_refs()
    bot.deliver()
    bot.run(Job(JobKind.INGEST))
    with bot.database.write() as tx:
        tx.run(tables.jobs.delete())
        tx.run(tables.repositories.update().values(resync_cursor=tx.now + timedelta(seconds=1)))
        for stack in stacks:
            for number, head in zip(stack.numbers, stack.heads, strict=True):
                _copy_pull(tx, model.numbers[0], model.heads[0], number, head, last_delivery)
    _fetch_as_their_summaries_would(bot, [s.numbers[0] for s in stacks if s.depth == 1])

    for _ in range(waiting):
        stack = site.new_stack(1)
        site.push(stack, site.tip())
        site.start_ci(stack.heads[0], JOBS[:1])
        site.approve(stack)
        site.comment(stack.numbers[0], "@bot merge")
    bot.wait(300)


def _fetch_as_their_summaries_would(bot: Stepped, plain: list[int]) -> None:
    with bot.database.write() as tx:
        (repo,) = repos.active(tx)
        jobs.schedule(tx, job := Job(JobKind.TRUNK, repo.id))
        lease = jobs.claim(tx, job)
    assert lease
    with open_workspace(JobContext(bot.runtime, lease), repo) as workspace:
        workspace.git.fetch(["refs/heads/gh/*", *map(pull_ref, plain)])
    with bot.database.write() as tx:
        jobs.release(tx, lease, tx.now)


def _copy_pull(tx: Tx, model: int, model_head: str, number: int, head: str, last_delivery: int) -> None:
    long_ago = tx.now - timedelta(days=2)

    def copy(table: sa.Table, which: sa.ColumnElement[bool], **changes: Any) -> sa.Insert:
        names = [column.name for column in table.columns if column.name != "id"]
        values = [sa.type_coerce(changes.get(name, table.c[name]), table.c[name].type) for name in names]
        if "repo_id" in table.c:  # which every index starts with
            which &= table.c.repo_id == sa.select(tables.repositories.c.id).scalar_subquery()
        return table.insert().from_select(names, sa.select(*values).where(which))

    t = tables
    guid = t.deliveries.c.guid + f"-{number}"
    key = t.evidence.c.check_key
    for insert in (
        copy(t.deliveries, t.deliveries.c.id <= last_delivery, guid=guid),
        copy(t.check_results, t.check_results.c.sha == model_head, sha=head),
        copy(t.check_reads, t.check_reads.c.sha == model_head, sha=head),
        copy(t.evidence, key < "copy", check_key=f"copy {number} " + key),
        copy(t.summaries, t.summaries.c.number == model, number=number, head=head),
        copy(t.verdicts, t.verdicts.c.pull == model, pull=number, sha=head),
        copy(t.stack_edges, t.stack_edges.c.number == model, number=number),
        copy(t.commands, t.commands.c.number == model, number=number, post_id=number, handled_at=long_ago),
        copy(t.outbox, t.outbox.c.number == model, number=number, attempted_at=long_ago, done_at=long_ago),
        copy(t.timeline, t.timeline.c.pull == model, pull=number),
    ):
        tx.run(insert)
    request = tx.run(copy(t.requests, t.requests.c.pull == model, pull=number).returning(t.requests.c.id))
    copied = {"pull": number, "request_id": request.scalar_one()}
    tx.run(copy(t.request_pulls, t.request_pulls.c.pull == model, head=head, **copied))
    tx.run(copy(t.landings, t.landings.c.pull == model, **copied))
