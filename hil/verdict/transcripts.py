"""transcript.log: what was sent and received in each test."""

from pathlib import Path

from hil.client.transcript import Transcript
from hil.errors import ConfigError
from hil.text import printable


class Transcripts:
    """Writes each test's transcript to the log."""

    def __init__(self, folder: Path, worker: str | None) -> None:
        self._path = folder / (f"transcript-{worker}.log" if worker else "transcript.log")
        self._prepared = False

    def prepare(self) -> None:
        """Empties the file, once."""
        if self._prepared:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(b"")
        except OSError as error:
            folder = self._path.parent
            raise ConfigError(
                f"--mcp-report: cannot write to {folder} ({error.strerror}). Name another."
            ) from None
        self._prepared = True

    def write(self, test: str, status: str, transcript: Transcript) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"== {printable(test)}: {status}\n")
            file.writelines(
                f"{entry.seconds:8.3f} {entry.label:<9} {entry.text}\n" for entry in transcript.entries
            )
