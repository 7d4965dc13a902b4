"""Sharing rows between training, validation and test."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, field_validator

from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.stores.importing.fields import Field, plain_spelling
from hpcml.stores.schema import SPLITS

_CODES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "test": 2, "testing": 2}
_LABELS = (
    _CODES | {"none": -1} | {spelling: code for code in range(-1, 3) for spelling in (f"{code}", f"{code}.0")}
)


class FractionOptions(Options):
    seed: NonNegativeInt = 0
    """The same seed gives the same store."""
    fractions: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.8, 0.1, 0.1)
    """For training, validation and test."""

    @field_validator("fractions")
    @classmethod
    def _sum_to_one(cls, fractions: tuple[float, ...]) -> tuple[float, ...]:
        if abs(sum(fractions) - 1) > 0.011:
            raise ValueError("they must add up to 1")
        return fractions


class SplitOptions(FractionOptions):
    split: str | None = None
    """`random`; `train`, `validation` or `test` for all rows; `names`, to go by those words in the names of
    files or arrays; or the array or column that holds each row's split."""
    group: str | None = None
    """Rows that share a value in this array or column stay in one split. `file` keeps each file whole."""

    def label_sources(self) -> dict[str, str]:
        """The arrays that the importer must find for us."""
        sources = {"split": self.split, "group": self.group}
        keywords = {"split": (None, "random", "names", *SPLITS), "group": (None, "file")}
        return {key: str(source) for key, source in sources.items() if source not in keywords[key]}


def assign(
    options: SplitOptions, parts: Sequence[Field], labels: Mapping[str, Sequence[Field]]
) -> dict[str, np.ndarray]:
    """The row numbers of each split."""
    counts = [part.shape[0] for part in parts]
    groups = np.arange(sum(counts))
    if options.group == "file":
        groups = np.repeat(np.unique([str(part.file) for part in parts], return_inverse=True)[1], counts)
    elif options.group:
        groups = np.unique(np.concatenate([_column(part) for part in labels["group"]]), return_inverse=True)[
            1
        ]

    if options.split in SPLITS:
        return by_code(np.full(len(groups), SPLITS.index(options.split)))
    if options.split in (None, "random"):
        if options.split is None and len({_named_split(part) for part in parts} - {None}) > 1:
            raise InputError(
                "the names of the files or arrays suggest splits: give split=names or split=random"
            )
        return by_code(at_random(groups, options.fractions, options.seed))

    if options.split == "names":
        if unnamed := [part for part in parts if _named_split(part) is None]:
            raise InputError(f"{unnamed[0]}: split=names needs one of train, validation and test in its name")
        codes = np.repeat([_named_split(part) or 0 for part in parts], counts)
    else:
        codes = np.concatenate([_given(part) for part in labels["split"]])
    used = codes >= 0
    if len(np.unique(3 * groups[used] + codes[used])) > len(np.unique(groups[used])):
        raise InputError(f"split={options.split} puts rows of one group={options.group} in different splits")
    train, validation, _ = options.fractions
    if 0 in codes and 1 not in codes and validation:
        # Training picks its weights by validation rows, and many data sets come with train and test alone.
        codes[codes == 0] = at_random(groups[codes == 0], (train, validation, 0), options.seed)
    return by_code(codes)


def by_code(codes: np.ndarray) -> dict[str, np.ndarray]:
    return {split: np.flatnonzero(codes == code) for code, split in enumerate(SPLITS)}


def at_random(groups: np.ndarray, fractions: Sequence[float], seed: int) -> np.ndarray:
    """Each row's split. The fractions are of groups, and each that is not zero gets at least one."""
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    shares = np.array(fractions) / sum(fractions)
    if len(distinct) < np.count_nonzero(shares):
        raise InputError(
            f"{len(distinct)} row(s) or group(s) cannot fill {np.count_nonzero(shares)} splits: "
            "give fractions with a zero, such as fractions=[0,0,1]"
        )
    counts = np.where(shares > 0, np.maximum(1, np.round(shares * len(distinct))), 0).astype(int)
    counts[counts.argmax()] += len(distinct) - counts.sum()
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(len(SPLITS)), counts))[group_of_row]


def _named_split(part: Field) -> int | None:
    for name in (part.name, part.file.name, part.file.parent.name):
        if len(codes := {_CODES[word] for word in re.findall("[a-z]+", name.lower()) if word in _CODES}) == 1:
            return codes.pop()
    return None


def _column(part: Field) -> np.ndarray:
    if any(size != 1 for size in part.shape[1:]):
        raise InputError(f"{part}: has the shape {part.shape}, and not one value for each row")
    values = part.whole().ravel()
    return np.array([plain_spelling(label) for label in values.tolist()]) if part.is_text else values


def _given(part: Field) -> np.ndarray:
    labels, first_rows, label_of_row = np.unique(_column(part), return_index=True, return_inverse=True)
    for label, row in zip(labels, first_rows, strict=True):
        if str(label).lower() not in _LABELS:
            raise InputError(
                f"{part}: the value at [{row}] is {label}, not train, validation, test or none (0, 1, 2, -1)"
            )
    return np.array([_LABELS[str(label).lower()] for label in labels])[label_of_row]
