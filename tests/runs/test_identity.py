import shutil

import numpy as np
import pytest

import hpcml
from hpcml.cluster.supervisor import supervise
from hpcml.runs.folder import Run
from hpcml.stores.simulation import SimulationOptions
from tests.support import TOY, ToySimulation, cli, files, make_store, results

ONE_CPU = hpcml.Profile(cpus_per_node=1)


def test_a_finished_run_is_skipped_untouched(recipe):
    run = hpcml.train(recipe).path
    before = files(run)
    assert hpcml.train(recipe).action == hpcml.resume(run).action == "skipped"
    assert files(run) == before


def test_a_store_with_no_training_rows_is_refused_before_a_run_is_made(tmp_path):
    hpcml.simulate("reionization", "check.zarr", {"samples": 16, "cells": 32, "split": "test"}, on=ONE_CPU)
    with pytest.raises(hpcml.InputError, match=r"the train split of .*check.zarr is empty"):
        hpcml.train("reionization/joint", {"data": "check.zarr"}, run=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_changed_recipe_is_refused_with_the_difference(recipe):
    run = hpcml.train(recipe, run="run").path
    before = files(run)
    with pytest.raises(hpcml.InputError, match=r"lr: 0.02 -> 0.01; model.width: 16 -> 8"):
        hpcml.train(recipe, {"lr": 0.01, "model.width": 8}, run=run)
    with pytest.raises(hpcml.InputError, match="cannot be shortened"):
        hpcml.train(recipe, {"epochs": 2}, run=run)
    assert files(run) == before


def test_the_default_folder_follows_the_identity_alone(recipe, store, tmp_path):
    def folder(overrides, **options):
        return hpcml.train(recipe, overrides, dry_run=True, **options).path

    copy = shutil.copytree(store, tmp_path / "copy")
    other = make_store(tmp_path / "other", ToySimulation(SimulationOptions(seed=1)))
    assert folder({}) == folder({"data": copy, "epochs": 50, "model.width": 16}, seeds=3, on=ONE_CPU)
    assert len({folder({}), folder({"data": other}), folder({"lr": 0.1}), folder({"task.noise": 0})}) == 4
    assert not (tmp_path / "runs").exists()


def test_a_store_with_the_same_keys_and_other_values_is_refused(recipe, store):
    class Changed(ToySimulation):
        def generate(self, start, stop):
            return {name: values + 1 for name, values in super().generate(start, stop).items()}

    run = hpcml.train(recipe)
    shutil.rmtree(store)
    make_store(store, Changed(SimulationOptions()))
    for use in (hpcml.resume, hpcml.evaluate):
        with pytest.raises(hpcml.InputError, match="other values"):
            use(run)


def test_more_seeds_train_only_the_new_ones(recipe):
    run = hpcml.train(recipe, seeds=2, on=ONE_CPU).path
    before = files(run / "members")
    hpcml.train(recipe, seeds=3, on=ONE_CPU)
    assert files(run / "members").items() > before.items()
    assert list(results(run)) == ["seed-0", "seed-1", "seed-2"]


def test_more_epochs_continue_the_same_training(recipe):
    constant = {"schedule": "constant"}
    hpcml.train(recipe, constant | {"epochs": 3}, run="extended")
    assert results(hpcml.train(recipe, constant, run="extended")) == results(hpcml.train(recipe, constant))


def test_an_extended_schedule_keeps_its_length(recipe):
    hpcml.train(recipe, {"epochs": 3})
    rates = [entry["lr"] for entry in Run(hpcml.train(recipe)).members()[0].history()]
    assert rates[0] > rates[1] > rates[2] == rates[5]


def test_a_member_that_stopped_early_stays_stopped(recipe):
    impatient = {"patience": 2, "lr": 0.5, "schedule": "constant", "epochs": 100}
    run = hpcml.train(recipe, impatient)
    (member,) = hpcml.status(run)[0].members
    assert member.stopped_early and member.epoch == member.best_epoch + 2 < 100
    assert results(hpcml.train(recipe, impatient | {"epochs": 200})) == results(run)
    assert hpcml.status(run)[0].members == [member]


def test_a_cleaned_run_predicts_but_is_not_retrained_from_scratch(recipe):
    run = hpcml.train(recipe).path
    before = hpcml.evaluate(run)
    assert hpcml.clean(run) > 0
    assert not list(run.rglob("step-*"))
    assert hpcml.evaluate(run) == before
    with pytest.raises(hpcml.InputError, match="no checkpoints left"):
        hpcml.train(recipe, {"epochs": 7})


def test_a_run_keeps_its_own_code_until_a_fix_is_accepted(recipe, tmp_path):
    (tmp_path / "mine.py").write_text("from parts import Toy\n")
    (tmp_path / "parts.py").write_text(TOY.read_text().replace("time.sleep(", "time.slep("))
    mine = {"task.class": "mine.py:Toy"}
    with pytest.raises(hpcml.RunError, match="slep"):
        hpcml.train(recipe, mine, run="run")
    shutil.copy(TOY, tmp_path / "parts.py")
    with pytest.raises(hpcml.InputError, match=r"code.parts.py: .*--update-code"):
        hpcml.train(recipe, mine, run="run")
    with pytest.raises(hpcml.RunError, match="slep"):
        hpcml.resume("run")
    assert hpcml.resume("run", update_code=True).action == "finished"
    assert hpcml.train(recipe, mine, run="run").action == "skipped"


def test_a_package_beside_the_users_file_goes_with_the_run(recipe, tmp_path):
    (tmp_path / "lab").mkdir()
    shutil.copy(TOY, tmp_path / "lab/toy.py")
    (tmp_path / "lab/__init__.py").write_text("from .toy import Toy\n")
    (tmp_path / "mine.py").write_text("from lab import Toy\n")
    run = hpcml.train(recipe, {"task.class": "mine.py:Toy"})
    shutil.rmtree(tmp_path / "lab")
    assert cli("evaluate", run.path).stdout.startswith("44 examples")


def test_a_store_that_is_replaced_after_the_launch_stops_the_job_and_blames_no_member(
    recipe, store, monkeypatch
):
    def replace_then_supervise(part):
        shutil.rmtree(store)
        make_store(store, ToySimulation(SimulationOptions(seed=1)))
        return supervise(part)

    monkeypatch.setattr("hpcml.cluster.launch.supervise", replace_then_supervise)
    with pytest.raises(hpcml.RunError, match="is not the store of"):
        hpcml.train(recipe, run="run")
    assert hpcml.status("run")[0].members[0].state == "pending"


def test_a_finished_run_can_be_told_where_its_store_went(recipe, store, tmp_path):
    run = hpcml.train(recipe)
    before = hpcml.evaluate(run)
    assert hpcml.resume(run, data=store.rename(tmp_path / "moved")).action == "skipped"
    assert hpcml.evaluate(run) == before


def test_a_moved_run_predicts_without_its_store(recipe, store, tmp_path):
    run = hpcml.train(recipe).path
    expected = hpcml.load(run).predict(np.ones((3, 4))).mean
    run.rename(tmp_path / "moved")
    shutil.rmtree(store)
    np.testing.assert_array_equal(hpcml.load("moved").predict(np.ones((3, 4))).mean, expected)


def test_a_folder_of_other_things_is_not_taken_over(recipe, tmp_path):
    with pytest.raises(hpcml.InputError, match="is not a run"):
        hpcml.train(recipe, run=tmp_path)
