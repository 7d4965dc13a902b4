import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import hpcml
import hpcml.cli
from hpcml.runs.tables import write_csv
from tests.support import cli


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train toy.yaml epocs=3", "unknown key 'epocs': did you mean 'epochs'?"),
        ("train toy.yaml noise=0", "unknown key 'noise': did you mean 'task.noise'?"),
        ("train toy.yaml model.widht=3", "did you mean 'model.width'?"),
        ("train toy.yaml lr=fast", "lr='fast': input should be a valid number"),
        ("train toy.yaml data=toy.zar", "there is no store at 'toy.zar': did you mean 'toy.zarr'?"),
        ("train toy.yaml --seeds 0", "seeds=0"),
        ("train toy.yaml --on slurm-cpus", "did you mean 'slurm-cpu'?"),
        ("train reionization/secnn", "did you mean 'reionization/se-cnn'?"),
        ("train reionization/se-cnn data=toy.zarr", "store"),
        ("simulate forrest new.zarr", "did you mean 'forest'?"),
        ("simulate reionization new.zarr sample=20", "did you mean 'samples'?"),
        ("simulate reionization samples=64", "is a key, where the store's path belongs"),
        ("simulate reionization new.zarr --samples 64", "samples=VALUE"),
        ("train toy.yaml model.class=mine.py", "mine.py:MyClass"),
        ("status nowhere", "there is no run at 'nowhere'"),
        ("trian toy.yaml", "train"),
        ("train toy.yaml --seed 3", "--seeds"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2_before_anything_starts(
    recipe, tmp_path, words, cause, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "argv", ["hpcml", *words.split()])
    with pytest.raises(SystemExit, match="2"):
        hpcml.cli.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["toy.yaml", "toy.zarr"]


def test_quick_commands_import_nothing_heavy(recipe, tmp_path):
    hpcml.train(recipe)
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{row},{row / 2}\n" for row in range(40)))
    for command, needed in (
        ("--help", set()),
        ("status", set()),
        ("import rows.csv --out rows.zarr x=x y=y", {"numpy", "zarr"}),
    ):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "hpcml", *command.split()],
            capture_output=True,
            text=True,
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "typer" in imported
        assert imported.isdisjoint({"torch", "numpy", "ray", "zarr"} - needed)


def test_results_come_as_json(recipe, store):
    def result(*words):
        return json.loads(cli(*words, "--json").stdout)

    run = result("train", recipe)["path"]
    (status,) = result("status")
    assert (status["state"], status["members"][0]["name"]) == ("done", "seed-0")
    assert result("evaluate", run)["metrics"] == pytest.approx(hpcml.evaluate(run).metrics)
    assert result("info", store)["splits"] == {"train": 203, "validation": 53, "test": 44}
    assert "forest/paper" in result("recipes")
    assert "done" in cli("logs", run, "-f").stdout


def test_users_text_stays_text_in_the_report(recipe, tmp_path):
    name = "<img src=x onerror=alert(1)> $a^{$"
    page = hpcml.report([hpcml.train(recipe, run=name)], out="page.html").read_text()
    sources, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: sources.append(dict(attributes).get("src", "data:"))
    parser.handle_data = text.append
    parser.feed(page)
    assert name in text and all(source.startswith("data:") for source in sources)
    with pytest.raises(hpcml.InputError, match="exists"):
        hpcml.report(name, out="page.html")


def test_users_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "table.csv", {"=name": ["=1+1", "a,b"], "value": [-1.5, np.nan]})
    assert (tmp_path / "table.csv").read_text() == "'=name,value\n'=1+1,-1.5\n\"a,b\",\n"
