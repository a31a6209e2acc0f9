"""Finished builds of each kind."""

import json
from contextlib import ExitStack

import pytest

from hil.bench import BenchOptions
from hil.bench.backends.discovery import find_board
from hil.bench.backends.flash import flash_image
from hil.bench.image.finished import read_image
from hil.bench.image.selection import prebuilt_image
from hil.errors import ConfigError
from tests.support import mock_layouts as layouts
from tests.support.mock_board import mock_board
from tests.support.mock_build import make_build

USED = 0x58000
SECTOR = 0x1000


def esp_idf(folder, chip):
    files = json.loads((make_build(folder, chip) / "flasher_args.json").read_text())["flash_files"]
    return folder, {int(offset, 0): (folder / name).read_bytes() for offset, name in files.items()}


def flash(mock, **options):
    mock.dead = True  # nothing needs to boot
    options = BenchOptions(chip=mock.chip, port=mock.url, **options)
    with ExitStack() as held:
        return flash_image(find_board(options, held), prebuilt_image(options), options, print)


@pytest.mark.parametrize("layout", [esp_idf, *layouts.LAYOUTS])
def test_each_layout_is_flashed_byte_for_byte_and_keeps_the_boards_data(layout, tmp_path):
    path, parts = layout(tmp_path / "build", "esp32")
    expected = bytearray(b"\x5a" * USED)
    for offset, part in parts.items():  # flash is erased by the sector
        expected[offset : offset + len(part) + -len(part) % SECTOR] = part + b"\xff" * (-len(part) % SECTOR)
    with mock_board("esp32") as mock:
        mock.flash.data[:USED] = b"\x5a" * USED
        assert flash(mock, build_dir=path)
        assert mock.flash.data[:USED] == expected
        assert mock.flash.data[USED:].strip(b"\xff") == b""


@pytest.mark.parametrize("chip", ["esp32", "esp32s3", "esp32c5"])
@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_each_layout_gives_its_chip_offsets_table_and_elf(layout, chip, tmp_path):
    path, parts = layout(tmp_path / "build", chip)
    image = read_image(path)
    assert (image.chip, image.app, set(image.parts)) == (chip, parts[layouts.APP], set(parts))
    assert (image.partition("nvs").offset, image.partition("nvs").size) == (layouts.NVS, 0x5000)
    assert image.elf.read_text() == "one"


def test_a_merged_files_own_nvs_is_written_only_where_the_board_has_none(tmp_path):
    merged = tmp_path / "dump.bin"
    merged.write_bytes(layouts.merge(layouts.parts("esp32s3") | {layouts.NVS: b"file"}))
    with mock_board() as mock:
        assert flash(mock, build_dir=merged)
        assert mock.flash.read(layouts.NVS, 4) == b"file"
        mock.flash.data[layouts.NVS : layouts.NVS + 4] = b"mine"
        assert not flash(mock, build_dir=merged)
        assert mock.flash.read(layouts.NVS, 4) == b"mine"
        assert flash(mock, build_dir=merged, erase_nvs=True)
        assert mock.flash.read(layouts.NVS, 4) == b"file"


def test_a_named_elf_must_be_the_images_own(tmp_path):
    path, _ = layouts.merged(tmp_path / "build", "esp32s3")
    own = path.with_name("app.elf").rename(tmp_path / "elsewhere.elf")
    assert prebuilt_image(BenchOptions(build_dir=path)).elf is None
    assert prebuilt_image(BenchOptions(build_dir=path, elf=own)).elf == own
    with pytest.raises(ConfigError, match="from another build"):
        prebuilt_image(BenchOptions(build_dir=path, elf=path.with_name("an-older.elf")))


def test_among_several_builds_the_target_chooses(tmp_path):
    for name, chip in {"cam": "esp32", "debug": "esp32s3", "release": "esp32s3"}.items():
        layouts.platformio(tmp_path / ".pio/build" / name, chip)
    assert read_image(tmp_path, "esp32").source.name == "cam"
    assert read_image(tmp_path, "esp32s3", "debug").source.name == "debug"
    with pytest.raises(ConfigError, match=r"(?s)several builds.*debug.*release.*--build-dir"):
        read_image(tmp_path, "esp32s3")
    with pytest.raises(ConfigError, match="is for esp32 and esp32s3, but --target is esp32c3"):
        read_image(tmp_path, "esp32c3")


def test_another_environment_does_not_stand_in_for_the_named_one(tmp_path):
    folder, _ = layouts.platformio(tmp_path / ".pio/build/debug", "esp32s3")
    with pytest.raises(ConfigError, match="no build of 'release', only debug"):
        read_image(tmp_path, "esp32s3", "release")
    assert read_image(folder, "esp32s3", "release").source == folder


def test_an_old_factory_file_does_not_stand_in_for_the_build_beside_it(tmp_path):
    _, flash = layouts.platformio(tmp_path, "esp32s3", "new")
    (tmp_path / "firmware.factory.bin").write_bytes(layouts.merge(layouts.parts("esp32s3", "old")))
    assert read_image(tmp_path).app == flash[layouts.APP]


@pytest.mark.parametrize("layout", [esp_idf, *layouts.LAYOUTS])
def test_a_build_with_any_file_missing_or_damaged_gives_the_same_image_or_one_message(layout, tmp_path):
    path, _ = layout(tmp_path / "build", "esp32s3")
    app, refusals = read_image(path).app, []
    for file in [file for file in tmp_path.rglob("*") if file.is_file()]:
        whole = file.read_bytes()
        for damaged in (None, b"", b"[]", whole[:30], whole.rstrip(b"\xff")[:-40]):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            try:
                assert read_image(path).app == app, file
            except ConfigError as error:
                refusals.append(str(error))
            file.write_bytes(whole)
    assert refusals
    assert [text for text in refusals if " is not a finished " not in text or "\n" in text] == []


@pytest.mark.parametrize("key", ["write_flash_args", "flash_files"])
def test_an_incomplete_flasher_args_is_named(build, key):
    path = build / "flasher_args.json"
    arguments = json.loads(path.read_text())
    path.write_text(json.dumps({**arguments, key: None}))
    with pytest.raises(ConfigError, match=r"flasher_args\.json is damaged"):
        read_image(build)
    del arguments[key]
    path.write_text(json.dumps(arguments))
    with pytest.raises(ConfigError, match=f"has no '{key}'"):
        read_image(build)


def test_an_old_merged_file_does_not_stand_in_for_a_failed_build(build):
    layouts.merged(build, "esp32s3")
    (build / "app.bin").unlink()
    with pytest.raises(ConfigError, match="not a finished ESP-IDF build"):
        read_image(build)


def test_an_application_alone_is_refused(build):
    with pytest.raises(ConfigError, match="the application alone"):
        read_image(build / "app.bin")
