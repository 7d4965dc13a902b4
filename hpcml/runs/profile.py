"""A profile: where work runs, and on how much hardware."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, NonNegativeInt, PositiveInt, field_validator, model_validator

from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.runs import catalog, yamlio

_ANYWHERE = {"launcher", "cpus_per_node", "gpus_per_node"}
_KEYS = {"local": _ANYWHERE, "ray": {"launcher", "address"}}
# hpcml sizes Ray, finds its jobs and requeues them by these.
_OUR_OPTIONS = {
    *("nodes", "ntasks", "ntasks-per-node", "cpus-per-task", "time", "array"),
    *("job-name", "output", "error", "signal", "requeue", "no-requeue"),
}


def _single_line(text: str) -> str:
    if not text.isprintable() or "\\" in text:
        raise ValueError("cannot go into an sbatch script: it has a line break, a tab or a backslash")
    return text


Line = Annotated[str, AfterValidator(_single_line)]


class Profile(Options):
    launcher: Literal["local", "ray", "slurm"] = "local"
    address: str = "auto"
    nodes: PositiveInt = 1
    cpus_per_node: PositiveInt | None = None
    gpus_per_node: NonNegativeInt | None = None
    gpu_type: Line | None = None
    partition: Line | None = None
    mem: Line | None = None
    time: Line = "1:00:00"
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    array: PositiveInt | None = None
    warning_seconds: PositiveInt = 120
    interface: Line | None = None
    setup: tuple[str, ...] = ()
    sbatch: dict[Line, Line | Literal[True]] = {}
    srun: tuple[Line, ...] = ()

    @classmethod
    def load(cls, name: "str | Path | Profile | None") -> "Profile":
        if name is None or isinstance(name, Profile):
            return name or Profile()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "hpcml" / "launch"
        known = catalog.shipped("launch") | catalog.yaml_files(config) | catalog.yaml_files(Path("launch"))
        path = catalog.find("profile", name, known)
        values = yamlio.read_mapping(path)
        try:
            return cls.parse(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @field_validator("time")
    @classmethod
    def _is_a_duration(cls, time: str) -> str:
        minutes(time)
        if re.fullmatch(r"\d+:\d+", time):
            raise ValueError(
                f"Slurm reads that as minutes and seconds: write {time}:00 for hours and minutes"
            )
        return time

    @field_validator("setup", "srun", mode="before")
    @classmethod
    def _one_is_a_list_of_one(cls, lines: object) -> object:
        return [lines] if isinstance(lines, str) else lines or ()

    @field_validator("mem")
    @classmethod
    def _has_a_unit(cls, mem: str | None) -> str | None:
        if mem is not None and not re.fullmatch(r"0|\d+[KMGT]B?", mem, re.IGNORECASE):
            raise ValueError("needs a whole number and a unit, such as 32G")
        return mem

    @field_validator("sbatch")
    @classmethod
    def _are_free_options(cls, options: dict[str, object]) -> dict[str, object]:
        options = {name.removeprefix("--").replace("_", "-"): value for name, value in options.items()}
        for name in options:
            if name in _OUR_OPTIONS or not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(f"{name!r} is set by hpcml, or is not the long name of an option")
        return options

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        if unused := sorted(changed - _KEYS.get(self.launcher, changed - {"address"})):
            raise ValueError(
                f"{unused[0]} has no meaning with launcher: {self.launcher}; is `launcher` right?"
            )
        if self.address == "local":  # Ray would start a cluster, without the settings that keep it private.
            raise ValueError("for this machine use launcher: local, not address: local")
        if self.array and self.nodes > 1:
            raise ValueError("each task of an array has one node: set array or nodes, not both")
        if self.gpu_type and not self.gpus_per_node:
            raise ValueError("gpu_type needs gpus_per_node")
        if self.warning_seconds >= 60 * minutes(self.time):
            raise ValueError(f"time must be longer than warning_seconds ({self.warning_seconds})")
        return self


def minutes(time: str) -> int:
    """A duration in any of Slurm's forms, rounded up."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)
    if not match:
        raise ValueError("needs a duration as Slurm writes it: minutes, hours:minutes:seconds or days-hours")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return -(-seconds // 60)
