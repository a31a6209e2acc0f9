"""Which image the options name."""

from hil.bench.image.image import Image, find_build_dir, read_image
from hil.bench.options import BenchOptions, Progress
from hil.errors import ConfigError


def prebuilt_image(options: BenchOptions) -> Image | None:
    if options.app_path and not options.app_path.is_dir():
        raise ConfigError(f"--app-path: there is no folder {options.app_path}.")
    if options.build_dir is None:
        return None
    return _for_target(read_image(find_build_dir(options.build_dir, options.app_path)), options)


def existing_image(options: BenchOptions) -> Image | None:
    """The build that the user named or, as in pytest-embedded, the one in the app's `build` folder."""
    if image := prebuilt_image(options):
        return image
    if options.app_path and (options.app_path / "build" / "flasher_args.json").is_file():
        return _for_target(read_image(options.app_path / "build"), options)
    return None


def _for_target(image: Image, options: BenchOptions) -> Image:
    if options.chip not in (None, image.chip):
        raise ConfigError(
            f"The build in {image.folder} is for {image.chip}, but --target is {options.chip}. "
            f"Use --target {image.chip}, or build for {options.chip}."
        )
    return image


def built_image(options: BenchOptions, progress: Progress) -> Image:
    from hil.bench.image.build import build
    from hil.bench.image.idf import find_idf

    idf = find_idf()
    if idf is None and (image := existing_image(options)):
        progress(f"ESP-IDF is not set up, so the build in {image.folder} is used as it is")
        return image
    return read_image(build(options, idf, progress))
