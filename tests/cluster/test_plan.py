import math
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

import hpcml
from hpcml.cluster.launch import array_shares
from hpcml.cluster.plan import Plan, Resources
from hpcml.runs.jobs import JobRecord


def job(**keys):
    return JobRecord(kind="train", target=Path(), **{"profile": hpcml.Profile(), **keys})


@given(
    st.builds(Resources, st.integers(1, 4), st.integers(1, 64), st.integers(0, 8)),
    st.builds(job, workers=st.integers(1, 8), members_per_gpu=st.integers(1, 16)),
    st.integers(1, 200),
    st.booleans(),
)
def test_a_plan_always_fits_its_hardware(resources, record, pieces, apart):
    assume(record.workers <= resources.nodes * min(resources.cpus, resources.gpus or resources.cpus))
    plan = Plan.make(record, resources, pieces, apart)
    processes = math.ceil(plan.lanes * plan.workers / resources.nodes)
    assert 1 <= plan.lanes <= pieces and plan.threads >= 1 and plan.at_once >= 1
    assert processes * plan.threads <= resources.cpus
    assert not resources.gpus or processes <= resources.gpus * math.floor(1 / plan.gpus)


def test_members_get_a_core_each_or_share_a_gpu():
    small = job(max_threads=1, members_per_gpu=16)
    assert Plan.make(small, Resources(1, 64, 0), 10) == Plan(10, 1, 1, 0, 1)
    assert Plan.make(small, Resources(1, 8, 2), 10) == Plan(2, 1, 1, 1, 5)
    assert Plan.make(small, Resources(1, 8, 2), 32, apart=True) == Plan(8, 1, 1, 0.25, 1)
    assert Plan.make(job(workers=4), Resources(2, 32, 4), 10) == Plan(2, 4, 8, 1, 1)


def test_work_with_no_use_for_a_gpu_gets_every_core():
    assert Plan.make(job(members_per_gpu=0), Resources(1, 16, 1), 100, apart=True) == Plan(16, 1, 1, 0, 1)


@given(st.integers(3, 500), st.integers(1, 20))
def test_an_array_gives_each_piece_to_one_task(count, cap):
    pieces = list(map(str, range(count)))
    shares = array_shares(
        job(profile=hpcml.Profile(launcher="slurm", array=cap)), Plan(2, 1, 1, 0, 1), pieces
    )
    assert all(shares) and sorted(piece for share in shares for piece in share) == sorted(pieces)
