"""The peak memory of importing a large file in the hardest layout: compressed npz, in Fortran order.

python -m benchmarks.large_import [GIB]
"""

import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

WIDTH = 4096


def write(path: Path, gib: float) -> None:
    """Big-endian float64 that repeats, so that the file is quick to make and small on disk."""
    column = (np.arange(int(gib * 2**30) // (8 * WIDTH)) % 7 / 3).astype(">f8")
    header = {"descr": ">f8", "fortran_order": True, "shape": (len(column), WIDTH)}
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        for _ in range(WIDTH):
            member.write(column.tobytes())


if __name__ == "__main__":
    size_gib = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "large.npz"), size_gib)
        command = [sys.executable, "-m", "hpcml", "import", "large.npz", "--out", "large.zarr"]
        subprocess.run(command, cwd=folder, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = used.ru_utime + used.ru_stime
    print(f"{size_gib:g} GiB: {used.ru_maxrss / 2**10:.0f} MiB at most, {seconds:.0f} CPU s")
