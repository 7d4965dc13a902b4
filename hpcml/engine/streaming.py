"""A split that is larger than the memory budget, read from the store anew in each epoch."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpcml.engine.data import PROBE_EXAMPLES, Examples, Selections, Source, count_of, shuffled
from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch, Task
from hpcml.engine.windows import ShuffleBuffer, windows
from hpcml.errors import InputError
from hpcml.stores.store import Store

# Shares of the budget. What is left over is for the piece that the task is turning into examples.
_BUFFER = 3 / 4
_READ_AHEAD = 1 / 8
_PIECE = 1 / 16


class Piece(NamedTuple):
    """What is read at once: a run of the split's rows, all in one shard."""

    start: int
    stop: int
    skip: int = 0
    """Examples to leave out at its start."""


def load_split(task: Task, store: Store, split: str, device: torch.device, memory_gib: float) -> "Split":
    """Resident if the examples fit. Only making some tells how many a row gives, and how large."""
    source = Source.of(task, store, split, device)
    blocks = source.blocks()
    first = source.examples(blocks[0])
    row_bytes = sum(tensor.nbytes for tensor in first.values()) / len(blocks[0])
    if row_bytes * len(source.rows) <= memory_gib * 2**30:
        return Examples.gather(source, first)
    return Streamed(source, Examples(task, split, first), len(blocks[0]), memory_gib)


class Streamed:
    """Stands in for `Examples`, and gives each example the number, and so the draws, that it has there.

    A background thread reads and decompresses. All that touches torch happens between steps in the caller's
    thread, where it cannot disturb a generator, a CUDA stream or the capture of a graph.
    """

    def __init__(self, source: Source, first: Examples, first_rows: int, memory_gib: float) -> None:
        """`first` holds the examples of `first_rows` rows."""
        self.task, self._source = source.task, source
        self.values_per_example = first.values_per_example
        self._per_row = len(first) // first_rows
        self._check_count(len(first), first_rows)
        self._samples: dict[tuple[int, str], Examples] = {}

        budget, schema = memory_gib * 2**30, source.store.schema
        example_bytes = sum(tensor[0].nbytes for tensor in first.tensors.values())
        row_bytes = sum(schema.arrays[name].row_bytes for name in self.task.arrays)
        most_rows = max(1, int(_PIECE * budget / max(row_bytes, self._per_row * example_bytes)))
        self._pieces = _pieces(source.rows, schema.shard_rows, most_rows)
        piece_rows = max(piece.stop - piece.start for piece in self._pieces)
        self._read_ahead = max(1, int(_READ_AHEAD * budget / (piece_rows * row_bytes)))
        self._capacity = int(_BUFFER * budget / example_bytes)
        # A piece enters the buffer whole, so the one that completes a window may stick out of it.
        self._largest_window = self._capacity - piece_rows * self._per_row
        self.largest_batch = max(0, self._largest_window // 2)

    def __len__(self) -> int:
        return len(self._source.rows) * self._per_row

    def _check_count(self, examples: int, rows: int) -> None:
        if examples != rows * self._per_row:
            raise InputError(
                f"the {self._source.split} split is larger than memory_gib, and cannot be streamed since the "
                "task makes more examples from some rows than from others: raise memory_gib, "
                "or choose the rows in Task.rows"
            )

    def sample(self, count: int, context: str) -> Examples:
        """At least `count` examples, if there are that many, from rows all over the split."""
        if (count, context) not in self._samples:
            rows = self._source.rows
            chosen = shuffled(torch.arange(len(rows)), context)[0, : math.ceil(count / self._per_row)]
            self._samples[count, context] = Examples.gather(self._source.only(rows[np.sort(chosen.numpy())]))
        return self._samples[count, context]

    def fixed_batches(self, batch_size: int, rank: int = 0, workers: int = 1) -> Iterator[Batch]:
        """Each worker reads only its own pieces."""
        for first, tensors in self._read(self._pieces[rank::workers]):
            yield from Examples(self.task, self._source.split, tensors, first).fixed_batches(batch_size)

    @cached_property
    def _buffer(self) -> Examples:
        """It never moves, and has a real example in every slot, so that a CUDA graph can be tried on it."""
        sample = self.sample(PROBE_EXAMPLES, "probe")
        slots = torch.arange(self._capacity, device=sample.device) % len(sample)
        return Examples(self.task, sample.split, sample.select(slots))

    def batch(self, slots: Tensor, draws: Draws) -> Batch:
        return self._buffer.batch(slots, draws)

    def selections(self, seed: int, batch_size: int, first_step: int, until_epoch: int) -> Selections:
        """Each is good until the next is asked for. There is one buffer, so only one caller at a time."""
        steps, largest = len(self) // batch_size, self._largest_window
        first_epoch, step = divmod(first_step, steps)
        spans = windows(len(self), batch_size, largest)
        start = next(span.start for span in spans if step * batch_size < span.stop)
        with closing(self._read(self._order(seed, range(first_epoch, until_epoch), start))) as pieces:
            buffer = ShuffleBuffer(self._buffer.tensors, pieces, self._capacity - largest)
            for epoch in range(first_epoch, until_epoch):
                for span in spans:
                    if epoch > first_epoch or span.start >= start:
                        done = max(0, first_step - epoch * steps - span.start // batch_size)
                        yield from buffer.window(len(span), batch_size, done, seed, epoch)

    def _order(self, seed: int, epochs: range, skip: int) -> Iterator[Piece]:
        """The pieces in each epoch's order, less the first `skip` examples."""
        for epoch in epochs:
            for index in shuffled(torch.arange(len(self._pieces)), "pieces", seed, epoch)[0].tolist():
                piece = self._pieces[index]
                examples = (piece.stop - piece.start) * self._per_row
                if skip < examples:
                    yield piece._replace(skip=skip)
                skip = max(0, skip - examples)

    def _read(self, pieces: Iterable[Piece]) -> Generator[tuple[int, Batch], None, None]:
        """Each piece's examples, with the number of the first."""
        source, waiting = self._source, iter(pieces)
        ahead: deque[tuple[Piece, Future[dict[str, np.ndarray]]]] = deque()

        def ask(count: int) -> None:
            for piece in islice(waiting, count):
                ahead.append((piece, reader.submit(source.read, source.rows[piece.start : piece.stop])))

        def take() -> tuple[int, Batch]:
            piece, values = ahead.popleft()
            rows = source.rows[piece.start : piece.stop]
            examples = source.examples(rows, values.result())
            self._check_count(count_of(examples), len(rows))
            ask(1)
            first = piece.start * self._per_row + piece.skip
            return first, {name: tensor[piece.skip :] for name, tensor in examples.items()}

        reader = ThreadPoolExecutor(1, "hpcml-reader")
        try:
            ask(self._read_ahead)
            while ahead:
                yield take()
        finally:
            reader.shutdown(cancel_futures=True)


Split = Examples | Streamed


def _pieces(rows: np.ndarray, shard_rows: int, most_rows: int) -> list[Piece]:
    """One for each shard, or several if a window would otherwise mix too few."""
    shard, within = np.divmod(rows, shard_rows)
    halvings = max(0, math.ceil(math.log2(shard_rows / most_rows)))  # Halves tend to end where chunks do.
    part = within // math.ceil(shard_rows / 2**halvings)
    edges = [0, *(np.flatnonzero(np.diff(shard) | np.diff(part)) + 1).tolist(), len(rows)]
    return [Piece(start, stop) for start, stop in pairwise(edges)]
