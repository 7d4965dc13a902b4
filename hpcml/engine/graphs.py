"""A whole training step as one CUDA graph, for models whose speed is set by kernel launches."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Step = Callable[[Tensor], None]
"""Trains on one selection of examples, changing tensors in place."""

logger = logging.getLogger(__name__)


def capture(step: Step, selections: Sequence[Tensor], state: Sequence[Tensor]) -> Step | None:
    """A replay of `step` on the current stream, or None unless it gives the very same bits.

    `state` is every tensor that the step changes. Trying it takes real optimiser steps, which are undone.
    """
    initial = [tensor.clone() for tensor in state]

    def outcome(candidate: Step) -> list[Tensor]:
        try:
            for selection in selections:
                candidate(selection)
            return [tensor.clone() for tensor in state]
        finally:
            for tensor, value in zip(state, initial, strict=True):
                tensor.copy_(value)

    graph, selected = torch.cuda.CUDAGraph(), selections[0].clone()

    def replay(selection: Tensor) -> None:
        selected.copy_(selection)
        graph.replay()

    generators = torch.get_rng_state(), torch.cuda.get_rng_state()
    expected = outcome(step)  # Also the warm-up.
    if not all(map(torch.equal, generators, (torch.get_rng_state(), torch.cuda.get_rng_state()))):
        return None  # The pack's graphs would share that generator, and so depend on each other.
    try:
        # A failed capture can leave the stream unusable, so look for its usual cause first.
        torch.cuda.set_sync_debug_mode("error")
        try:
            outcome(step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step(selected)
    except RuntimeError as error:
        logger.info("no CUDA graph for this model: %s", error)
        return None
    return replay if all(map(torch.equal, expected, outcome(replay))) else None
