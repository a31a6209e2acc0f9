"""transcript.log: what was sent and received in each test."""

from pathlib import Path

from hil.client.transcript import Transcript
from hil.report.folder import writing_to
from hil.text import printable


class Transcripts:
    """Writes each test's transcript to the log."""

    def __init__(self, folder: Path, worker: str | None) -> None:
        self._path = folder / (f"transcript-{worker}.log" if worker else "transcript.log")
        self._prepared = False

    def prepare(self) -> None:
        """Empties the file, once."""
        if not self._prepared:
            with writing_to(self._path.parent):
                self._path.write_bytes(b"")
        self._prepared = True

    def write(self, test: str, status: str, transcript: Transcript) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"== {printable(test)}: {status}\n")
            file.writelines(
                f"{entry.seconds:8.3f} {entry.label:<9} {entry.text}\n" for entry in transcript.entries
            )
