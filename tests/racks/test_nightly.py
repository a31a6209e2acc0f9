"""The example workflows' commands, on a runner that is set up as docs/nightly.md says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from hil.cli.nightly import History
from hil.config.firmware import PROFILES
from hil.data import FIRMWARE, ROOT, SUITES
from hil.rack.inventory import load_inventory
from hil.report.results import Outcome, load_results, save_results
from tests.racks.mock_rack import mock_rack
from tests.support.mock_build import install_idf
from tests.support.runs import clean_environment

BRIEF = "-k 'test_ping.py or (test_timing and boot)' --mcp-revision=newest"


def scripts():
    github = yaml.safe_load((ROOT / "examples/github-nightly.yml").read_text())
    gitlab = yaml.safe_load((ROOT / "examples/gitlab-nightly.yml").read_text())
    return github["jobs"]["rack"]["steps"][1]["run"], gitlab["nightly"]["script"][0]


@pytest.mark.slow
def test_two_nights(tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    for folder in (home / "mcp-hil/venv/bin", home / "esp/esp-idf", project):
        folder.mkdir(parents=True)
    calls = install_idf(home / "idf")
    (home / "esp/esp-idf/export.sh").write_text(f'export PATH="{calls.parent}:$PATH"\n')
    (home / "mcp-hil/venv/bin/mcp-hil").symlink_to(Path(sys.executable).with_name("mcp-hil"))
    (project / "CMakeLists.txt").touch()
    env = clean_environment(HOME=str(home), MCP_HIL_CACHE=str(home / "cache"), PYTEST_ADDOPTS=BRIEF)
    nights = []
    with mock_rack(tmp_path, {"s3": "esp32s3", "c3": "esp32c3"}) as rack:
        shutil.copy(rack.inventory, home / "mcp-hil/bench.toml")
        for script in scripts():
            done = subprocess.run(
                ["bash", "-ec", script], cwd=project, env=env, capture_output=True, text=True, timeout=500
            )
            assert done.returncode in (0, 1), done.stdout + done.stderr  # a loaded host may look slower
            nights.append(load_results(project / "mcp-report"))
    assert (nights[0].exit_code, nights[0].comparison) == (0, None)
    assert nights[1].comparison.baseline == nights[0].started
    assert {"trends.html", "report.html", "summary.md", "junit.xml"} <= set(
        os.listdir(project / "mcp-report")
    )
    folders = [json.loads(line)["arguments"][3] for line in calls.read_text().splitlines()]
    assert (len(folders), len(set(folders))) == (4, 2)  # each chip's second build goes on from its first

    slower = nights[0].model_copy(update={"started": "2999-01-01T00:00:00+00:00", "exit_code": 1})
    slower.outcomes.append(Outcome(requirement="perf.no-regression", case="every figure", status="failed"))
    save_results(slower, project / "mcp-report/results.json")
    History(home / "mcp-hil/history").add(project / "mcp-report")
    assert load_results(home / "mcp-hil/history/baseline.json").started < slower.started
    assert len(os.listdir(home / "mcp-hil/history/runs")) == 3


def test_some_check_asks_for_each_firmware_and_variant():
    source = "".join(path.read_text("utf-8") for path in SUITES.rglob("*.py"))
    asked = {"mcp_server", *re.findall(r'mcp_(?:firmware|also_on)\("(.+?)"\)', source)}
    shipped = {
        f"{name}:{path.suffix[1:]}".removesuffix(":default")
        for name in PROFILES
        for path in (FIRMWARE / name).glob("sdkconfig.ci.*")
    }
    assert shipped - asked == {"service_hub:sdio"}  # which a board that is wired for it gets instead


def test_the_inventory_in_the_docs_loads(tmp_path):
    page = (ROOT / "docs/nightly.md").read_text("utf-8")
    (tmp_path / "bench.toml").write_text("\n".join(re.findall("```toml\n(.*?)```", page, re.S)))
    assert len(load_inventory(tmp_path / "bench.toml").boards) == 4
