import shlex

import pytest

import hpcml
from hpcml.runs import catalog
from hpcml.runs.folder import Run
from hpcml.runs.jobs import JobRecord
from hpcml.runs.profile import minutes
from tests.support import write_yaml


@pytest.mark.parametrize("name", catalog.shipped("launch"))
def test_each_built_in_profile_plans_a_run(recipe, name):
    assert "# Resources: " in hpcml.train(recipe, seeds=4, on=name, dry_run=True).preview


def test_names_are_looked_up_here_then_in_the_config_folder_then_built_in(tmp_path):
    assert hpcml.Profile.load("slurm-cpu").cpus_per_node == 16
    for cpus, folder in ((2, tmp_path / "config/hpcml/launch"), (3, tmp_path / "launch")):
        folder.mkdir(parents=True)
        write_yaml(folder / "slurm-cpu.yaml", launcher="slurm", cpus_per_node=cpus)
        assert hpcml.Profile.load("slurm-cpu").cpus_per_node == cpus


@pytest.mark.parametrize(
    ("time", "expected"), [("90", 90), ("1:30", 2), ("1:30:00", 90), ("2-1", 2940), ("1-0:30", 1470)]
)
def test_times_mean_what_they_do_to_slurm(time, expected):
    assert minutes(time) == expected


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"partiton": "gpu"}, "did you mean 'partition'"),
        ({"partition": "a\nrm -r ~"}, "line break"),
        ({"sbatch": {"comment": "a\nb"}}, "line break"),
        ({"sbatch": {"--ntasks": 4}}, "set by hpcml"),
        ({"mem": 32}, "unit"),
        ({"time": "4:00"}, "write 4:00:00"),
        ({"time": "2h"}, "duration"),
        ({"time": 1}, "longer than warning_seconds"),
        ({"array": 4, "nodes": 2}, "not both"),
        ({"launcher": "ray", "address": "local"}, "use launcher: local"),
        ({"launcher": "local", "partition": "gpu"}, "no meaning"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, keys, cause):
    with pytest.raises(hpcml.InputError, match=cause):
        hpcml.Profile.load(write_yaml(tmp_path / "site.yaml", **{"launcher": "slurm", **keys}))


def test_a_job_that_slurm_says_nothing_of_is_not_doubled_and_can_be_given_up(recipe, monkeypatch):
    run = Run(hpcml.train(recipe, {"epochs": 1}))
    queued = JobRecord(
        kind="train", target=run.path, profile=hpcml.Profile(launcher="slurm"), name="a", id="7"
    )
    queued.write(run.jobs.next_path() / "job.json")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(hpcml.RunError, match="Slurm job 7 may still be queued"):
        hpcml.train(recipe)
    assert hpcml.cancel(run) == "Slurm job 7"
    assert hpcml.train(recipe).action == "finished"


def test_a_dry_run_shows_the_recipe_the_resources_and_the_script(recipe, tmp_path):
    run = tmp_path / 'it\'s a "$(run)"'
    site = hpcml.Profile(launcher="slurm", gpus_per_node=2, gpu_type="h100", array=3, setup=["module load x"])
    text = hpcml.train(recipe, run=run, seeds=40, on=site, after="17", dry_run=True).preview
    for expected in (
        "width: 16",
        "2 GPU(s)",
        "--gres=gpu:h100:2",
        "--array=0-4%3",
        "afterok:17",
        "\nmodule load x\n",
    ):
        assert expected in text
    (srun,) = (line for line in text.splitlines() if line.startswith("srun"))
    assert shlex.split(srun)[-1] == str(run / "jobs/001/slurm")
    assert not run.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 17}, "17 workers need a CPU each"),
        ({"run": "100%j"}, "misread"),
        ({"run": "a\nb"}, "misread"),
        ({"run": "/dev/shm/run"}, "cannot see"),
        ({"after": "1; true"}, "job ids"),
    ],
)
def test_a_request_that_can_never_be_met_fails_early(recipe, options, cause):
    with pytest.raises(hpcml.InputError, match=cause):
        hpcml.train(recipe, on="slurm-cpu", dry_run=True, **options)
