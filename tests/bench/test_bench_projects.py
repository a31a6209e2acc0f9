"""PlatformIO and Arduino projects, and finding the tools that build."""

import json
import os
import sys

import pytest

from hil.bench import BenchOptions
from hil.bench.image.idf_install import find_idf
from hil.bench.image.selection import built_image
from hil.cli.main import main
from hil.errors import BenchError, ConfigError
from tests.support.mock_build import elf_hash, files_in
from tests.support.mock_layouts import ANOTHER_PART, FILES, install_tool

ENVIRONMENTS = """
[env:native]
platform = native
[env:pico]
platform = https://example.invalid/rp.git
board = pico
[env:classic]
platform = espressif32
board = esp32dev
[env:debug]
platform = espressif32
board = esp32-s3-devkitc-1
[env:release]
platform = espressif32
board = esp32-s3-devkitc-1
"""


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    return tmp_path / "bin"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/src/main.cpp").write_text("one")
    (tmp_path / "project/platformio.ini").write_text(ENVIRONMENTS)
    return tmp_path / "project"


@pytest.fixture
def sketch(tmp_path):
    (tmp_path / "library/examples/demo").mkdir(parents=True)
    (tmp_path / "library/examples/demo/demo.ino").write_text("one")
    return tmp_path / "library/examples/demo"


def built(app_path, chip="esp32s3", usb_console=False, **options):
    return built_image(BenchOptions(chip=chip, app_path=app_path, **options), print, usb_console=usb_console)


def test_platformio_builds_the_environment_that_fits_and_leaves_the_project_alone(project, tmp_path):
    install_tool(tmp_path / "home/.platformio/penv/bin", "pio")  # as its editor extension does
    before = files_in(project)
    image = built(project, "esp32")
    assert (image.source.name, image.elf_sha256, image.parts[FILES]) == (
        "classic",
        elf_hash("one"),
        ANOTHER_PART,
    )
    assert files_in(project) == before


def test_a_choice_of_environments_is_listed_unless_the_project_or_the_user_makes_it(project, tools):
    builds = install_tool(tools, "pio")
    with pytest.raises(ConfigError, match=r"fit esp32s3: debug, release\. .*--mcp-pio-env debug"):
        built(project)
    with pytest.raises(ConfigError, match=r"No PlatformIO environment is for esp32c3.*classic \(esp32\)"):
        built(project, "esp32c3")
    with pytest.raises(ConfigError, match=r"no environment 'nope'.*release"):
        built(project, pio_env="nope")
    assert builds() == []
    (project / "platformio.ini").write_text(f"[platformio]\ndefault_envs = classic release\n{ENVIRONMENTS}")
    assert built(project).source.name == "release"
    assert built(project, pio_env="debug").source.name == "debug"


PROFILES = "profiles:\n  uno: {fqbn: 'arduino:avr:uno'}\n  xiao: {fqbn: 'esp32:esp32:XIAO_ESP32S3'}\n"


@pytest.mark.parametrize(
    ("settings", "options", "board"),
    [
        (None, {}, "--fqbn esp32:esp32:esp32s3"),
        (None, {"usb_console": True}, "--fqbn esp32:esp32:esp32s3:CDCOnBoot=cdc"),
        (None, {"fqbn": "esp32:esp32:XIAO_ESP32S3"}, "--fqbn esp32:esp32:XIAO_ESP32S3"),
        ("\ufeffdefault_fqbn: esp32:esp32:esp32s3:PSRAM=opi\r\n", {}, "--fqbn esp32:esp32:esp32s3:PSRAM=opi"),
        (PROFILES, {}, "--profile xiao"),
    ],
)
def test_a_sketch_is_built_for_the_board_that_fits(sketch, tools, settings, options, board):
    builds = install_tool(tools, "arduino-cli")
    if settings:
        (sketch / "sketch.yaml").write_text(settings)
    assert built(sketch, **options).elf_sha256 == elf_hash("one")
    assert " ".join(builds()[0][1:3]) == board


def test_a_librarys_example_is_built_with_that_library(sketch, tools):
    builds = install_tool(tools, "arduino-cli")
    library = sketch.parents[1]
    (library / "library.properties").touch()
    with pytest.raises(ConfigError, match=f"such as {sketch}"):
        built(library)
    built(sketch / "demo.ino")
    assert builds()[0][-3:] == ["--library", str(library), str(sketch)]


def test_a_missing_tool_gets_a_next_step_from_a_run_and_from_the_doctor(project, sketch, tools, capsys):
    steps = {project: "pipx install platformio", sketch: "arduino-cli core install esp32:esp32"}
    main(["doctor"])
    said = capsys.readouterr().out
    for folder, step in steps.items():
        assert step in said
        with pytest.raises(BenchError, match=step):
            built(folder)


def make_idf(root, version, python):
    (root / "tools/cmake").mkdir(parents=True)
    numbers = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    (root / "tools/cmake/version.cmake").write_text(
        "".join(f"set(IDF_VERSION_{k} {v})\n" for k, v in numbers)
    )
    (root / "tools/idf.py").touch()
    (root / "tools/idf_tools.py").write_text("print('ESP_ROM_ELF_DIR=/roms\\nPATH=/compiler:$PATH')")
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)


def test_the_newest_esp_idf_from_install_sh_is_found_with_no_export(tmp_path, tools):
    data = tmp_path / "home/.espressif"
    for version in ("5.10.0", "5.4.1"):
        make_idf(tmp_path / version, version, data / f"python_env/idf{version[:-2]}_py3.12_env/bin/python")
    records = {name: {"path": str(tmp_path / name)} for name in ("5.4.1", "5.10.0", "removed")}
    (data / "idf-env.json").write_text(json.dumps({"idfInstalled": records}))
    idf = find_idf()
    assert (idf.version, idf.environment["IDF_PATH"]) == ("5.10.0", str(tmp_path / "5.10.0"))
    assert idf.environment["PATH"].split(":")[1:3] == ["/compiler", str(tools)]
    assert idf.environment["ESP_ROM_ELF_DIR"] == "/roms"


def test_the_installation_managers_choice_is_found_and_held_against_the_manifests(tmp_path, tools, capsys):
    data, entries = tmp_path / "home/.espressif/tools", []
    for version in ("4.4.8", "5.5.1"):
        make_idf(tmp_path / version, version, python := data / version / "venv/bin/python")
        (script := data / f"activate_{version}.sh").write_text('[ "$1" = -e ] && echo PATH=/compiler')
        paths = {"path": tmp_path / version, "python": python, "activationScript": script}
        entries.append({"id": version, **paths})
    record = {"idfSelectedId": "4.4.8", "idfInstalled": entries}
    (data / "eim_idf.json").write_text(json.dumps(record, default=str))
    assert "/compiler" in find_idf().environment["PATH"]
    main(["doctor"])
    assert "note     ESP-IDF: 4.4.8" in (said := capsys.readouterr().out)
    assert "mcp_server needs ESP-IDF >=5.4" in said
    with pytest.raises(BenchError, match=r"needs ESP-IDF >=5\.4.*this is 4\.4\.8"):
        built(None, qemu=True)
