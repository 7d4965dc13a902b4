import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import hpcml
from hpcml.runs.recipe import Recipe
from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("`", ""), anchor


@pytest.mark.parametrize(("keys", "page"), [(Recipe, "training.md"), (hpcml.Profile, "clusters.md")])
def test_every_key_is_documented(keys, page):
    text = (ROOT / "docs" / page).read_text()
    assert [key for key in keys.key_names() if not re.search(f"`{key}[`.]", text)] == []


def test_the_python_example_runs():
    (example,) = blocks("reference.md", "python")
    subprocess.run([sys.executable, "-c", example], check=True)


def test_the_examples_of_own_code_train():
    hpcml.simulate("reionization", "reionization.zarr", {"samples": 16, "cells": 32})
    for source in blocks("own-code.md", "python"):
        Path(source.split()[1]).write_text(source)
    for command in blocks("own-code.md", "sh"):
        cli(*shlex.split(command)[1:])
    assert [status.state for status in hpcml.status()] == ["done", "done"]


def test_the_mock_observation_is_accepted():
    keys = {"sources": "varied", "samples": 64, "cells": 32}
    hpcml.simulate("reionization", "varied.zarr", keys, on=hpcml.Profile(cpus_per_node=1))
    hpcml.train("reionization/sdc3b", {"epochs": 1, "batch_size": 16}, run="runs/sdc3b")
    (example,) = blocks("reionization.md", "python")
    subprocess.run([sys.executable, "-c", f"{example}assert history.mean.shape == (1, 3)"], check=True)
