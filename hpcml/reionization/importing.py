"""The format `sdc3b`: folders of the challenge's text spectra, and a table of their neutral fractions."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.files import band_triples, parse_name, read_band
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Blocks, Field
from hpcml.stores.importing.importer import Array, Dataset, Importer
from hpcml.stores.importing.selection import Request, select
from hpcml.stores.importing.splits import SplitOptions
from hpcml.stores.text import read_columns

_Words = tuple[str, ...]


class SpectraOptions(SplitOptions):
    labels: Path
    """A text table with a row for each simulation."""
    name: str | None = None
    """Its column with a name or number that is also in the paths of that simulation's three spectra.
    By default the first that holds text or whole numbers."""
    neutral_fraction: str | list[str] | None = None
    """Its three columns of x_HI, from 151 MHz up. By default those named for bands, or the only three."""
    pattern: str = "*"
    """Which of the folders' files to read, such as `Pk_*`."""
    unit: Literal["K2", "mK2"] = "K2"
    """Times (Mpc/h)³."""
    transposed: bool = False
    """The files' rows are k⊥ and their columns k∥, as tools21cm returns them."""


class SpectraImporter(Importer):
    options_type = SpectraOptions

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """A folder, not Zarr, with files that are named for the first band's frequencies."""
        is_zarr = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
        return path.is_dir() and not is_zarr and any(path.rglob("*151*165*"))

    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset:
        if "labels" not in keys:
            raise InputError(f"name the table of neutral fractions for {files[0]}, as in labels=labels.csv")
        options = SpectraOptions.parse(keys, other_keys=["format"])
        table = Contents.of(options.labels.expanduser())
        if not table.is_table:
            raise InputError(f"{table.file}: the labels must be a text table")
        names = [number for number, field in enumerate(table.fields, start=1) if field.dtype.kind != "f"]
        name = options.name or str(names[0] if names else 1)
        triples = _match(_triples(files, options, table.file), table, name)
        parts = [_power(triple, options) for triple in triples]
        arrays = {
            "power": Array(parts, bands.POWER_UNIT, "21-cm power by band, k∥ and k⊥", "float32"),
            "neutral_fraction": Array(
                [_neutral_fraction(table, name, options)], "", "Volume-averaged x_HI of each band", "float32"
            ),
        }
        labels = {
            key: Array(select([table], key, Request(source=source)))
            for key, source in options.label_sources().items()
        }
        return Dataset("reionization", arrays, options, bands.STORE_ATTRIBUTES, labels)


def _triples(given: Sequence[Path], options: SpectraOptions, labels: Path) -> list[Sequence[Path]]:
    """Of a folder's files, those whose names give a band."""
    files = [path for path in given if not path.is_dir()]
    for folder in filter(Path.is_dir, given):
        found = sorted(path for path in folder.rglob("[!.]*") if fnmatchcase(path.name, options.pattern))
        files += [path for path in found if path.is_file() and parse_name(path) and not path.samefile(labels)]
    if unnamed := [path for path in files or given if not files or not parse_name(path)]:
        raise InputError(f"{unnamed[0]}: found no band in a file's name, as in Pk_0001_151.0_165.9.txt")
    return band_triples(files)


def _words(text: str) -> _Words:
    """So that 7, 007 and sim_7 find Pk_sim0007."""
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", text.lower()))


def _shared_start(paths: Sequence[_Words]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*paths, strict=False))))


def _match(triples: list[Sequence[Path]], table: Contents, column: str) -> list[Sequence[Path]]:
    """The triple for each row of the table."""
    paths = [_words(str((parse_name(triple[0]) or (0, ""))[1])) for triple in triples]
    before, after = _shared_start(paths), _shared_start([path[::-1] for path in paths])
    exact, within = defaultdict(set), defaultdict(set)
    for index, path in enumerate(paths):
        # First by what sets a path apart, so that simulation 21 is not found in every 21cm.
        exact[path[before : len(path) - after]].add(index)
        for start in range(len(path)):
            for stop in range(start + 1, len(path) + 1):
                within[path[start:stop]].add(index)

    cells, position = read_columns(table.file), _position(table, column)
    rows: dict[int, int] = {}
    for row, name in enumerate(cells.columns[position]):
        found = sorted(exact.get(_words(name)) or within[_words(name)])
        place = f"{cells.place(row, position)}: {name!r:.40}"
        if not found:
            raise InputError(f"{place} is in no spectrum's path: is name={column} the column of names?")
        if len(found) > 1:
            first, second = (triples[index][0] for index in found[:2])
            raise InputError(f"{place} fits both {first} and {second}: choose files with pattern=")
        if found[0] in rows:
            raise InputError(f"{place} names the same spectra as line {cells.line_numbers[rows[found[0]]]}")
        rows[found[0]] = row
    if unlabelled := [triple[0] for index, triple in enumerate(triples) if index not in rows]:
        raise InputError(
            f"{unlabelled[0]} has no row in {table.file}: add one, or choose files with pattern="
        )
    return [triples[index] for index in rows]


def _position(table: Contents, column: str) -> int:
    if (position := table.index(column)) is None:
        raise InputError(f"name={column}: there is no such column: {table}")
    return position


def _power(triple: Sequence[Path], options: SpectraOptions) -> Field:
    from hpcml.reionization.checks import (
        MAX_MEDIAN_POWER,
        has_noise,
    )  # Here, so that other formats need no torch.

    def read(_: int) -> Blocks:
        power = np.array([read_band(file) for file in triple]) * {"K2": 1, "mK2": 1e-6}[options.unit]
        for file, spectrum in zip(triple, power, strict=True):
            if (median := np.median(spectrum)) > MAX_MEDIAN_POWER:
                raise InputError(f"{file}: a median power of {median:.3g} looks like mK²: give unit=mK2")
            if (spectrum < 0).any():
                raise InputError(
                    f"{file}: has negative cells, as if noise were subtracted: give the signal alone"
                )
        if has_noise(power):
            raise InputError(
                f"{triple[0]}: holds a noise floor, and training adds its own: give the signal alone"
            )
        yield (power.swapaxes(1, 2) if options.transposed else power)[None]

    return Field(triple[0], "", (1, *bands.SHAPE), np.dtype(float), read)


def _neutral_fraction(table: Contents, name: str, options: SpectraOptions) -> Field:
    source = options.neutral_fraction or _default_columns(table, [name, *options.label_sources().values()])
    (field,) = select([table], "neutral_fraction", Request(source=source))
    if field.shape[1:] != bands.SHAPE[:1]:
        raise InputError(f"{table}: name the three columns of x_HI, as in neutral_fraction=[a,b,c]")
    field = field.require(lambda block: (block >= 0) & (block <= 1), "and x_HI lies between 0 and 1")
    early, _, late = field.whole().mean(0)
    if early < late:
        raise InputError(
            f"{field}: x_HI rises with frequency, as if these were ionised fractions or out of order: "
            "name the columns from 151 MHz up, as in neutral_fraction=[a,b,c]"
        )
    return replace(field, columns=())


def _default_columns(table: Contents, other_uses: Sequence[str]) -> list[str]:
    taken = {table.index(column) for column in other_uses}
    others = [index for index in range(len(table.fields)) if index not in taken]
    named = {index: band[0] for index in others if (band := parse_name(Path(table.fields[index].name)))}
    chosen = sorted(named, key=named.__getitem__) if sorted(named.values()) == [0, 1, 2] else others
    return [str(index + 1) for index in chosen]
