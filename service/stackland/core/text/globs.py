"""One matcher for every pattern dialect: merge rules, CODEOWNERS and workflow filters.

A pull request chooses its own paths, and a regex with several stars backtracks for minutes on a
long one. So each dialect is translated to steps, and all steps advance together, one bit each.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Times(Enum):
    ONCE = auto()
    OPTIONAL = auto()
    ANY = auto()
    UNTIL_SLASH = auto()  # like ANY, but may only end at the start of a path segment


@dataclass(frozen=True, slots=True)
class Step:
    """Takes one of `chars` or, when `negated`, any other character."""

    chars: str
    times: Times = Times.ONCE
    negated: bool = False


ONE = Step("/", negated=True)
STAR = Step("/", Times.ANY, negated=True)
ANYTHING = Step("", Times.ANY, negated=True)
DIRECTORIES = Step("", Times.UNTIL_SLASH, negated=True)


class Globs:
    """Patterns that are matched against a whole path, in one pass over it."""

    def __init__(self, patterns: Iterable[Sequence[Step]]) -> None:
        steps: dict[int, Step] = {}
        starts: list[int] = []
        self._index_by_end: dict[int, int] = {}
        bit = 0
        for index, pattern in enumerate(patterns):
            starts.append(bit)
            steps.update(enumerate(pattern, bit))
            bit += len(pattern)
            self._index_by_end[bit] = index
            bit += 1

        def taken(*times: Times) -> int:
            return _mask([bit for bit, step in steps.items() if step.times in times])

        bits_by_char = defaultdict(list)
        for bit, step in steps.items():
            for char in step.chars:
                bits_by_char[char].append(bit)
        self._takes_others = _mask([bit for bit, step in steps.items() if step.negated])
        self._takes = {char: _mask(bits) ^ self._takes_others for char, bits in bits_by_char.items()}
        self._loops = taken(Times.ANY, Times.UNTIL_SLASH)
        self._skips = taken(Times.OPTIONAL, Times.ANY)
        self._skips_after_slash = self._skips | self._loops
        self._start = _skip(_mask(starts), self._skips_after_slash)
        self._ends = _mask(list(self._index_by_end))
        self._certain = _mask([end - 1 for end in self._index_by_end if steps.get(end - 1) == ANYTHING])

    def matches(self, path: str) -> bool:
        return bool(self._run(path, stop_at=self._certain))

    def last_match(self, path: str) -> int | None:
        """The index of the last pattern that matches."""
        return self._index_by_end.get(self._run(path, stop_at=0).bit_length() - 1)

    def _run(self, path: str, stop_at: int) -> int:
        state = self._start
        for char in path:
            if not state or state & stop_at:
                break
            taking = state & self._takes.get(char, self._takes_others)
            staying = taking & self._loops
            skips = self._skips_after_slash if char == "/" else self._skips
            state = _skip((taking ^ staying) << 1 | staying, skips)
        return state & self._ends


def _skip(state: int, skips: int) -> int:
    # The addition's carry runs through each stretch of steps that may be left out.
    return state | ((state & skips) + skips) ^ skips


def _mask(bits: Sequence[int]) -> int:
    octets = bytearray(max(bits, default=0) // 8 + 1)
    for bit in bits:
        octets[bit // 8] |= 1 << bit % 8
    return int.from_bytes(octets, "little")
