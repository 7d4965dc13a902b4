import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import hpcml
from tests.support import ROOT, cli, start_cli, wait_until

PAGE = (ROOT / "docs/tutorial.md").read_text()


def interrupt(words):
    with start_cli(*words) as process:
        wait_until(lambda: list(Path("runs/springs").glob("members/*/metrics.jsonl")))
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert hpcml.status("runs/springs")[0].state == "interrupted"


def test_the_tutorial_works_as_written():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    printed = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        lines = block.replace("\\\n", "").splitlines()
        for program, *words in map(shlex.split, lines) if language == "sh" else [("python", "-c", block)]:
            if program == "python":
                printed.append(subprocess.check_output([sys.executable, *words], text=True))
            elif words[0] == "train":
                interrupt(words)
            else:
                printed.append(cli(*words).stdout)

    (status,) = json.loads(cli("status", "runs/springs", "--json").stdout)
    assert status["state"] == "done" and len(status["members"]) == 10
    clean, noisy = map(float, re.findall(r"^r2 +(\S+)$", "".join(printed), re.MULTILINE))
    assert clean > 0.95 and noisy < clean
    truth_hz = [float(number) for number in re.findall(r"\d\.\d\d", printed[0])]
    np.testing.assert_allclose(
        np.genfromtxt("frequencies.csv", delimiter=",", names=True)["y"], truth_hz, atol=0.2
    )
    assert "Predicted against true" in Path("report.html").read_text()
