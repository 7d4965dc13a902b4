"""An array in a user's file, which is read a block at a time and knows where each value came from."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcml.errors import InputError, JobError, one_line

BLOCK_VALUES = 2**21
Blocks = Iterator[np.ndarray]


@dataclass(frozen=True)
class Field:
    """Nothing is read, and no file is open, except while `blocks` is being iterated."""

    file: Path
    name: str
    """Empty if the file holds nothing else."""
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int], Blocks]
    """Consecutive slices along the given axis."""
    unit: str = ""
    columns: tuple[tuple[str, str], ...] = ()
    """The name and unit of each of a row's values, if they came from a table with a header."""

    def __str__(self) -> str:
        return f"{self.file}, {self.name}" if self.name else str(self.file)

    @property
    def is_text(self) -> bool:
        return self.dtype.kind == "U"

    def blocks(self, axis: int = 0) -> Blocks:
        """In native byte order."""
        with faults_named(self):
            for block in self.read(axis):
                yield block.astype(block.dtype.newbyteorder("="), copy=False)

    def whole(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))

    def require(self, test: Callable[[np.ndarray], np.ndarray], cause: str) -> "Field":
        """Reading then stops at the first value that fails `test`, with its index in this field."""

        def read(axis: int) -> Blocks:
            start = 0
            for block in self.blocks(axis):
                if not (passed := test(block)).all():
                    index = np.unravel_index(passed.argmin(), block.shape)
                    place = [int(i) + start * (which == axis) for which, i in enumerate(index)]
                    at = f" at {place}" if self.shape else ""
                    raise InputError(f"{self}: the value{at} is {block[index]}, {cause}")
                start += block.shape[axis]
                yield block

        return replace(self, read=read)

    def place_in_order(self) -> list[int | str]:
        """A key that sorts part_2 before part_10."""
        pieces = re.split(r"(\d+)", f"{self.file}/{self.name}")
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    def checked(self) -> "Field":
        """Refuse all but text and finite real numbers."""
        if self.dtype.kind not in "biufU":
            raise InputError(f"{self}: holds {self.dtype}, not real numbers")
        if 0 in self.shape:
            raise InputError(f"{self}: has the shape {self.shape}, so it holds no numbers")
        return self.require(np.isfinite, "not a finite number") if self.dtype.kind == "f" else self

    def transposed(self, axes: Sequence[int]) -> "Field":
        if sorted(axes) != list(range(len(self.shape))):
            raise InputError(
                f"{self}: axes={list(axes)} is not an order of the axes of {self.shape}, counted from 0"
            )
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in axes),
            read=lambda axis: (block.transpose(axes) for block in self.blocks(axes[axis])),
        )

    def as_one_row(self) -> "Field":
        shape = (1, *self.shape)
        return replace(self, shape=shape, read=lambda _: iter([self.whole().reshape(shape)]))


@contextmanager
def faults_named(place: object) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and few of them name it."""
    try:
        yield
    except (InputError, JobError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{place}: {error.strerror or error}") from None
    except Exception as error:
        raise InputError(
            f"{place}: cannot be read, so may be damaged or cut short ({one_line(error)})"
        ) from error


def spans(shape: Sequence[int], axis: int = 0, multiple: int = 1) -> Iterator[slice]:
    """Blocks along an axis, of whole chunks of `multiple` indices where those are small enough."""
    step = max(1, BLOCK_VALUES * shape[axis] // math.prod(shape))
    if multiple <= 8 * step:
        step = max(1, step // multiple) * multiple
    return (slice(start, min(start + step, shape[axis])) for start in range(0, shape[axis], step))


def regroup(blocks: Iterable[np.ndarray], rows: int) -> Blocks:
    """The same values in blocks of `rows`, but for the last."""
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        while count + len(block) >= rows:
            head, block = block[: rows - count], block[rows - count :]
            yield np.concatenate([*held, head]) if held else head
            held, count = [], 0
        if len(block):
            held.append(block)
            count += len(block)
    if held:
        yield np.concatenate(held)


def derive(
    function: Callable[..., np.ndarray], *fields: Field, row_shape: tuple[int, ...] | None = None
) -> Field:
    """`function` of the same rows of each field. It has the first one's name and, by default, shape."""
    first = fields[0]
    for other in fields:
        if other.shape[0] != first.shape[0]:
            raise InputError(f"{other} has {other.shape[0]} rows, but {first} has {first.shape[0]}")
    rows = max(1, BLOCK_VALUES // sum(math.prod(field.shape[1:]) for field in fields))

    def read(axis: int) -> Blocks:
        if axis:
            raise InputError(f"{first}: the axes of joined arrays or columns cannot be reordered")
        for blocks in zip(*(regroup(field.blocks(), rows) for field in fields), strict=True):
            yield function(*blocks)

    shape = first.shape if row_shape is None else (first.shape[0], *row_shape)
    return Field(first.file, first.name, shape, np.result_type(*(one.dtype for one in fields)), read)


def side_by_side(fields: Sequence[Field]) -> Field:
    """Fields of one shape become the first axis of a row; numbers and vectors become one vector."""
    if text := [field for field in fields if field.is_text]:
        example = str(next(text[0].blocks()).flat[0])
        raise InputError(f"{text[0]}: holds text such as {example!r:.40}, where plain numbers belong")
    shapes = [field.shape[1:] for field in fields]
    if len(set(shapes)) == 1:
        joined = derive(lambda *blocks: np.stack(blocks, 1), *fields, row_shape=(len(fields), *shapes[0]))
    elif max(map(len, shapes)) == 1:
        width = sum(map(math.prod, shapes))
        joined = derive(lambda *blocks: np.column_stack(blocks), *fields, row_shape=(width,))
    else:
        raise InputError(f"{fields[0]}: cannot be joined with the others, as their rows have shapes {shapes}")
    units, names = {field.unit for field in fields}, [field.name for field in fields]
    return replace(
        joined,
        name=", ".join(names if len(names) < 5 else [names[0], "...", names[-1]]),
        unit=units.pop() if len(units) == 1 else "",
        columns=tuple(name for one in fields for name in one.columns)
        if all(f.columns for f in fields)
        else (),
    )


def plain_spelling(label: str) -> str:
    """The same for labels that were probably meant to be."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .") if len(label) > 1 else label
