"""The links of each pass. They depend only on a program's outline, which runs share."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from walkwise._engine.native import fields as f
from walkwise._engine.schedule import Kind, Outline, schedule
from walkwise._engine.sets import Ints


class _Buffer(NamedTuple):
    """Of a step's shape. `name` tells apart those of one step."""

    step: int
    place: int
    pairs: int = 1
    name: int = 0


class _Link(NamedTuple):
    kind: Kind
    step: int
    read: _Buffer
    write: _Buffer
    pair: int = 0


def _table(stages: list[list[_Link]]) -> Ints:
    """Gives each buffer a slot that no other has during its stages."""
    last = {b: at for at, links in enumerate(stages) for link in links for b in link[2:4]}
    slots: dict[object, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    used: Counter[int] = Counter()
    rows: list[tuple[int, ...]] = []
    for at, links in enumerate(stages):
        end = len(rows) + len(links)
        for kind, step, read, write, pair in links:
            if fresh := write not in slots:
                slots[write] = free[write.place].pop() if free[write.place] else used[write.place]
                used[write.place] = max(used[write.place], slots[write] + 1)
            ends = [(b.step, slots.get(b, 0), b.place, b.pairs) for b in (read, write)]
            rows.append((kind, step, *ends[0], *ends[1], fresh, pair, end, 0, 0))
        for buffer in dict.fromkeys(b for link in links for b in (link.read, link.write)):
            if last[buffer] == at and buffer.place in (f.PRIVATE, f.TEMPORARY):
                free[buffer.place].append(slots[buffer])
    return np.array(rows, np.int64).reshape(-1, f.LINK_FIELDS)


class Layouts:
    """Tables with the columns that `fields` gives for links."""

    def __init__(self, outline: tuple[tuple[Any, ...], ...]) -> None:
        self._outline = [Outline(Kind(kind), *rest) for kind, *rest in outline]
        self._forward: dict[bool, Ints] = {}

    def forward(self, shift_apart: bool) -> Ints:
        """A stage ends at an activation, or at a value that other rows or other stages read."""
        if shift_apart not in self._forward:
            self._forward[shift_apart] = _table(list(self._stages(shift_apart)))
        return self._forward[shift_apart]

    def _stages(self, shift_apart: bool) -> Iterable[list[_Link]]:
        outline = self._outline
        emits = [step.kind in (Kind.FINISH, Kind.ACTIVATION) for step in outline]
        readers: list[set[int]] = [set() for _ in outline]
        stage_of = list(range(len(outline)))
        for at, step in reversed(list(enumerate(outline))):
            if not emits[at] and len(readers[at]) == 1 and -1 not in readers[at]:
                (stage_of[at],) = readers[at]
            for source in step.sources:
                readers[source].add(-1 if step.kind is Kind.ROWS else stage_of[at])

        stages: dict[int, list[_Link]] = defaultdict(list)
        values: list[_Buffer] = []
        for at, step in enumerate(outline):
            kind, reads = step.kind, [values[source] for source in step.sources]
            pairs = 2 if step.bias else max((read.pairs for read in reads), default=1)
            write = _Buffer(at, f.TEMPORARY if stage_of[at] == at else f.PRIVATE, pairs)
            values.append(_Buffer(at, f.EMITTED) if emits[at] else write)
            for read in reads:
                links = stages[stage_of[at]]
                if read.place == f.EMITTED and kind in (Kind.LINEAR, Kind.COLUMNS, Kind.ACTIVATION):
                    links.append(_Link(Kind.COPY, at, read, _Buffer(read.step, f.PRIVATE, 1, at)))
                    read = links[-1].write
                links.append(_Link(kind, at, read, _Buffer(at, f.KEPT) if emits[at] else write))
                if step.bias:
                    pair = 3 if step.bias == "batch norm" and shift_apart else 2
                    links.append(_Link(Kind.BIAS, at, write, write, pair))
        return (stages[at] for at in sorted(stages))

    @cached_property
    def holders(self) -> list[int]:
        """For each step, the one whose buffer has its message: a copy hands its own on."""
        outline = self._outline
        consumers = Counter(source for step in outline for source in step.sources)
        holders = list(range(len(outline)))
        for at, step in reversed(list(enumerate(outline))):
            for source in step.sources:
                if step.kind is Kind.COPY and consumers[source] == 1:
                    holders[source] = holders[at]
        return holders

    @cached_property
    def positions(self) -> list[int]:
        return [at for at, step in enumerate(self._outline) if step.is_position]

    @cached_property
    def last_positions(self) -> list[int]:
        return [at for at in self.positions if self._outline[at].depth == self._outline[-1].depth]

    @cached_property
    def activations(self) -> list[int]:
        return [at for at, step in enumerate(self._outline) if step.kind is Kind.ACTIVATION]

    def _backward(self, *, last_only: bool) -> Ints:
        outline, holders = self._outline, self.holders
        reached, pending = {len(outline) - 1}, []
        for at, step in reversed(list(enumerate(outline))):
            if at in reached and not (last_only and step.is_position):
                reached.update(step.sources)
                pending += [(step.kind, at, s) for s in step.sources if holders[s] != holders[at]]
        kept = {holders[at] for at in self.positions if at in reached}
        buffers = [_Buffer(at, f.KEPT if at in kept else f.TEMPORARY) for at in holders]
        seed = _Link(Kind.VISIT, len(outline) - 1, buffers[-1], buffers[-1])
        links = [_Link(kind, at, buffers[at], buffers[source]) for kind, at, source in pending]
        return _table([[link] for link in (seed, *links)])

    @cached_property
    def to_last(self) -> Ints:
        """From the output back to the walks' last position."""
        return self._backward(last_only=True)

    @cached_property
    def to_inputs(self) -> Ints:
        return self._backward(last_only=False)

    def _question(self, *, every_visit: bool) -> Ints:
        count, links = len(self._outline), schedule(self._outline, every_visit=every_visit)
        # An activation works in place if it is the only link into its buffer and out of its own.
        reads, writes = Counter(link.read for link in links), Counter(link.write for link in links)
        same: dict[int, int] = {}
        table = np.zeros((len(links), f.LINK_FIELDS), np.int64)
        for row, (kind, step, read, write) in zip(table, links, strict=True):
            if kind is Kind.ACTIVATION and reads[read] == writes[write] == 1:
                same[write] = same.get(read, read)
            slots = same.get(read, read), same.get(write, write)
            row[[f.KIND, f.STEP, f.READ_SLOT, f.WRITE_SLOT]] = kind, step, *slots
        table[:, f.WRITE_STEP] = table[:, f.WRITE_SLOT] % count
        return table

    @cached_property
    def inside(self) -> Ints:
        """The schedule of a question whose walks stay inside their set."""
        return self._question(every_visit=False)

    @cached_property
    def around(self) -> Ints:
        return self._question(every_visit=True)


layouts_of = lru_cache(maxsize=64)(Layouts)
