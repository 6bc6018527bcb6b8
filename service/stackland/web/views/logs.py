"""A window on a shard's log, which costs the same however long the log is."""

import re
from typing import Literal

from pydantic import BaseModel, Field

from stackland.core.suites.findings import worst_first
from stackland.store.db import changes
from stackland.store.suites import results, shards
from stackland.web.views.runs import RunBrief, ShardView, find_shard, run_briefs, shard_view
from stackland.web.views.scope import Scope

_LONGEST_LINE = 2000
_MOST_MARKS = 50
_CONTROLS = re.compile(r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]|[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


class LogMark(BaseModel):
    line: int
    test: str


class LogView(BaseModel):
    shard: ShardView
    run: RunBrief
    first: int = Field(description="The number of the first of `lines`, from 1")
    lines: list[str] = Field(description=f"Without colours, and cut at {_LONGEST_LINE} characters")
    focus: int | None = Field(description="The line that the window is around; null if it shows the end")
    failures: list[LogMark] = Field(description="New ones first")


def log_view(scope: Scope, shard_id: int, line: int | Literal["end"] | None, count: int) -> LogView:
    """With no `line`, around the failure that matters most, or else at the end."""
    shard, run = find_shard(scope, shard_id)
    scope.topics.update([changes.shard(shard.id), changes.run(run.id)])
    marks = [
        LogMark(line=proof.result.log_line, test=proof.result.test)
        for proof in worst_first(results.proofs_by_run(scope.tx, [run.id], _MOST_MARKS)[run.id])
        if proof.shard == shard.id and proof.result.log_line
    ]
    if line is None:
        line = marks[0].line if marks else "end"
    focus = None if line == "end" else min(max(line, 1), max(shard.log_lines, 1))
    first = max(1, shard.log_lines - count + 1 if focus is None else focus - count // 2)
    return LogView(
        shard=shard_view(shard),
        run=run_briefs(scope, [run])[0],
        first=first,
        lines=[_plain(text) for text in shards.read_log(scope.tx, shard.id, first, count)],
        focus=focus,
        failures=marks,
    )


def _plain(line: str) -> str:
    # As on a terminal, a progress bar shows only its last state.
    line = line.rstrip("\r").rpartition("\r")[2]
    return _CONTROLS.sub("", line[:_LONGEST_LINE]) + ("…" if len(line) > _LONGEST_LINE else "")
