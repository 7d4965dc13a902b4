"""The protocol between a file format and `hpcml import`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from hpcml.errors import InputError
from hpcml.stores.importing.fields import Blocks, Field, regroup
from hpcml.stores.importing.selection import DType
from hpcml.stores.importing.splits import SplitOptions


@dataclass(frozen=True)
class Array:
    """One array of the store: the rows of its parts, one after another."""

    parts: Sequence[Field]
    unit: str = ""
    description: str = ""
    dtype: DType | None = None
    """None leaves it to the values."""

    def __post_init__(self) -> None:
        first = self.parts[0]
        for part in self.parts:
            if part.shape[1:] != first.shape[1:]:
                raise InputError(
                    f"{part}: has rows of shape {part.shape[1:]}, but {first} of {first.shape[1:]}"
                )
            if part.is_text != first.is_text:
                raise InputError(f"{part} and {first}: one holds text and the other numbers")

    @cached_property
    def rows(self) -> int:
        return sum(part.shape[0] for part in self.parts)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.parts[0].shape[1:]

    def blocks(self, rows: int) -> Blocks:
        return regroup((block for part in self.parts for block in part.blocks()), rows)


@dataclass(frozen=True)
class Dataset:
    """What an importer found. No values need have been read yet."""

    kind: str
    arrays: Mapping[str, Array]
    splitting: SplitOptions
    attributes: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Array] = field(default_factory=dict)
    """The arrays that the keys `split` and `group` name, under those two names."""

    def __post_init__(self) -> None:
        (first_name, first), *others = {**self.arrays, **self.labels}.items()
        for name, other in others:
            if len(other.parts) == len(first.parts):
                for ours, theirs in zip(other.parts, first.parts, strict=True):
                    if ours.shape[0] != theirs.shape[0]:
                        raise InputError(
                            f"{ours} has the shape {ours.shape} and {theirs} {theirs.shape}, so their rows "
                            "do not pair up. Name the arrays that you want, as in x=NAME y=NAME; if rows lie "
                            f"along another axis, say so, as in {first_name}.axes=[1,0]"
                        )
            elif other.rows != first.rows:
                raise InputError(
                    f"{name} has {other.rows} rows in {len(other.parts)} part(s), such as {other.parts[0]}, "
                    f"but {first_name} has {first.rows} in {len(first.parts)}: does a file lack one of them?"
                )
            else:
                _check_order(first.parts)
                _check_order(other.parts)

    @property
    def parts(self) -> Sequence[Field]:
        """Where the rows come from."""
        return next(iter(self.arrays.values())).parts

    @property
    def rows(self) -> int:
        return next(iter(self.arrays.values())).rows

    def shards(self, rows: int) -> Iterator[dict[str, Any]]:
        streams = [array.blocks(rows) for array in self.arrays.values()]
        return (dict(zip(self.arrays, blocks, strict=True)) for blocks in zip(*streams, strict=True))


def _check_order(parts: Sequence[Field]) -> None:
    """A shell puts x_10 before x_2, which would pair the rows of many files wrongly with those of one."""
    names = [str(part.file) for part in parts]
    for before, after in pairwise(parts if names == sorted(names) else []):
        if before.file != after.file and before.place_in_order() > after.place_in_order():
            raise InputError(
                f"{before.file} comes before {after.file}, so their rows may pair up wrongly with the other "
                "array's: give the files in order, as by x_{0..11}.npy, or pad their numbers with zeros"
            )


class Importer(ABC):
    """A file format, registered under the entry point group `hpcml.importers`."""

    options_type: ClassVar[type[SplitOptions]] = SplitOptions
    """Its keys."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the file can be nothing else. Otherwise the user must give `format=`."""
        return False

    @abstractmethod
    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset: ...
