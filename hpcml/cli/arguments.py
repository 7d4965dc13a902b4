"""The arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from hpcml.runs.profile import Profile

Recipe = Annotated[str, Argument(help="A built-in recipe's name, or a YAML file.")]
Keys = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)]
Run = Annotated[Path, Argument(help="A run's folder.")]
NewRun = Annotated[Path | None, Option("--run", help="The run's folder. [default: runs/RECIPE-HASH]")]
Seeds = Annotated[int, Option(help="Members, each with its own seed.")]
Workers = Annotated[int, Option(help="DDP workers that share each member's batches.")]
On = Annotated[
    str | None, Option(metavar="PROFILE", help="A profile's name or file. [default: this machine]")
]
Cpus = Annotated[int | None, Option(help="CPUs on each node, in place of the profile's.")]
After = Annotated[str | None, Option(metavar="JOB", help="Start once this Slurm job has succeeded.")]
Wait = Annotated[bool, Option("--wait", help="Follow a Slurm job to its end.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would run, and start nothing.")]
Force = Annotated[bool, Option("--force", help="Replace the output file if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def overrides(keys: list[str] | None) -> dict[str, Any]:
    from hpcml.runs.yamlio import parse_overrides

    return parse_overrides(keys or [])


def profile(on: str | None, cpus: int | None) -> "str | Profile | None":
    from hpcml.runs.profile import Profile

    return on if cpus is None else Profile.parse(Profile.load(on).model_dump() | {"cpus_per_node": cpus})


def paths_and_keys(words: list[str] | None) -> tuple[list[str], dict[str, Any]]:
    keys = [word for word in words or [] if "=" in word and not Path(word).exists()]
    return [word for word in words or [] if word not in keys], overrides(keys)
