"""What a file holds, whatever its format, and finding the arrays that a user names."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import h5py

from hpcml.errors import InputError
from hpcml.stores.importing import hierarchies, npy, tables
from hpcml.stores.importing.fields import Field, faults_named, side_by_side

Source = str | Sequence[str]
"""An array, a pattern for several, or a file; or columns, as a list or as `first:last`."""

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_LISTED = 12


@dataclass(frozen=True)
class Contents:
    file: Path
    fields: list[Field]
    is_table: bool = False

    @classmethod
    def of(cls, path: Path, sparse: bool = False) -> "Contents":
        """With `sparse`, chunks that were never written are read as the fill value."""
        with faults_named(path):
            path.stat()
            suffix = path.suffix.lower()
            if path.is_dir():
                if not any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
                    raise InputError(
                        f"{path} is a folder, and not Zarr: name the files in it, or give format="
                    )
                return cls(path, hierarchies.zarr_fields(path, sparse))
            if suffix == ".npy":
                return cls(path, npy.npy_fields(path))
            if suffix in _HDF5_SUFFIXES or h5py.is_hdf5(path):
                return cls(path, hierarchies.hdf5_fields(path, sparse))
            if suffix == ".npz":
                return cls(path, npy.npz_fields(path))
            if zipfile.is_zipfile(path):
                raise InputError(f"{path}: is a workbook or an archive: save it as CSV, HDF5 or .npz")
            return cls(path, tables.column_fields(path), is_table=True)

    def __str__(self) -> str:
        if self.is_table:
            listed = [f"{field.name!r:.40}" for field in self.fields]
        else:
            listed = [f"{field.name or 'an array'} {field.shape}" for field in self.fields]
        more = f" and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
        return f"{self.file} has {', '.join(listed[:_LISTED]) or 'no arrays'}{more}"

    def everything(self) -> Field | None:
        """A table's columns side by side, or the only array."""
        if len(self.fields) == 1:
            return self.fields[0].checked()
        return side_by_side(self.fields) if self.is_table else None

    def find(self, source: Source) -> list[Field]:
        """The fields that give the rows of `source`: none, one, or several if it is a pattern."""
        if not isinstance(source, str):
            return self._join(source)
        if field := self._named(source):
            return [field]
        names = (str(self.file), self.file.name, self.file.stem)
        if any(Path(source) == Path(name) or fnmatchcase(name, source) for name in names) and (
            whole := self.everything()
        ):
            return [whole]
        matches = [field.checked() for field in self.fields if field.name and fnmatchcase(field.name, source)]
        if matches:
            return [side_by_side(matches)] if self.is_table else sorted(matches, key=Field.place_in_order)
        return self._join(source.split(",")) if "," in source or ":" in source else []

    def _named(self, name: str) -> Field | None:
        index = self.index(name)
        return None if index is None else self.fields[index].checked()

    def index(self, name: str) -> int | None:
        name = name.strip().lstrip("/")
        found = [index for index, field in enumerate(self.fields) if name == field.name]
        if self.is_table and not found:
            spellings = [
                (one.name, f"{one.name} ({one.unit})", f"{one.name} [{one.unit}]") for one in self.fields
            ]
            found = [i for i, names in enumerate(spellings) if name.casefold() in map(str.casefold, names)]
        if len(found) > 1:
            raise InputError(f"{self.file}: columns {found[0] + 1} and {found[1] + 1} are both {name!r}")
        if self.is_table and not found and name.isdecimal() and 0 < int(name) <= len(self.fields):
            return int(name) - 1
        return found[0] if found else None

    def _join(self, names: Sequence[str]) -> list[Field]:
        found = {name: self._span(name) for name in names}
        if not any(found.values()):
            return []
        if absent := [name for name, fields in found.items() if not fields]:
            raise InputError(f"there is no {absent[0]!r} to go with the others: {self}")
        fields = [field for name in names for field in found[name]]
        if any(not field.shape for field in fields):
            # Numbers of a file that is one row.
            joined = side_by_side([field.as_one_row() for field in fields])
            return [replace(joined, shape=joined.shape[1:], read=lambda _: iter([joined.whole()[0]]))]
        return [side_by_side(fields)]

    def _span(self, name: str) -> list[Field]:
        if field := self._named(name):
            return [field]
        first, _, last = name.partition(":")
        start, end = self.index(first), self.index(last)
        return self.fields[start : end + 1] if self.is_table and start is not None and end is not None else []
