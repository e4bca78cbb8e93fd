"""Reading a trace block by block. Its steps run on across blocks, so alone they mostly tell the position."""

from typing import NamedTuple

from reliability_suite.sampling import Trace


class BlockSteps(NamedTuple):
    """The steps that filled one block are those after `before`, up to `last`."""

    before: int
    last: int

    def lateness(self, step: int) -> float:
        """From 0, the block's first step, to 1, its last."""
        return max(step - self.before - 1, 0) / max(self.last - self.before - 1, 1)


def left_masked(trace: Trace) -> bool:
    """Whether a mask is left within the text, or in place of its end. Later blocks are rightly left."""
    written = trace.positions(0, len(trace.text))
    return bool(written) and None in trace.final_step[: written[-1] + 2]


def block_steps(trace: Trace, position: int, block_length: int | None) -> BlockSteps:
    """The steps of the block that holds a position. Without a block length, those of the whole reply."""
    if block_length is None:
        return BlockSteps(0, trace.steps)
    start = position - (position + trace.block_offset) % block_length
    before, last = (
        max(filter(None, trace.final_step[: max(end, 0)]), default=0) for end in (start, start + block_length)
    )
    return BlockSteps(before, last)
