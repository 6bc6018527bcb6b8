"""The simulation's executor, checked at every look against the records that the service would keep."""

from dataclasses import replace

from bench.queue_sim.executor import Executor
from stackland.core.merge.gates.queue import Needs
from stackland.core.merge.requests import Landing
from stackland.core.queue.records import Exit, Part, QueueCandidate, QueueEntry
from stackland.core.queue.upkeep import as_planned, brought_up_to_date


class MirroredExecutor(Executor):
    """A commit is named by its history, so candidates that begin alike share commits, as when built."""

    def __init__(self, slots, run_time):
        super().__init__(slots, run_time)
        self._tip = "trunk"
        self._records = {}
        self._exits = {}

    def snapshot(self):
        queue = super().snapshot()
        exits = dict.fromkeys(self.entries) | self._exits
        followed = brought_up_to_date(list(self._records.values()), exits, self._tip)
        self._records = {record.id: record for record in followed if not record.ending}
        entries = [QueueEntry(e.id, e.id, e.id, e.queued_at, e.priority, Needs()) for e in queue.entries]
        shown = as_planned(entries, list(self._records.values()), queue.slots, queue.recent)
        assert shown.candidates == queue.candidates, "the simulation and the service disagree"
        return queue

    def start(self, entries, now):
        number, tip = super().start(entries, now), self._tip
        sha = tip
        parts = [Part(entry, (Landing(entry, None, sha := f"{sha} {entry}", ()),)) for entry in entries]
        self._records[number] = QueueCandidate(number, "main", tip, tuple(parts), now, tip, tip)
        return number

    def drop(self, schedule):
        super().drop(schedule)
        for number in schedule.drop:
            del self._records[number]

    def finish(self, number, result, culprit=None):
        super().finish(number, result, culprit)
        self._records[number] = replace(self._records[number], result=result, culprit=culprit)

    def land(self, number):
        landed = super().land(number)
        self._tip = self._records[number].sha
        self._exits |= dict.fromkeys(landed, Exit.LANDED)
        return landed

    def cancel(self, entry):
        super().cancel(entry)
        self._exits[entry] = Exit.LEFT

    def move_trunk(self):
        super().move_trunk()
        self._tip += " push"
