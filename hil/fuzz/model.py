"""What the device has said so far in one case, and must stand by."""

from hil.client.reply import Sent
from hil.fuzz.target import INCONSISTENT, Symptom
from hil.text import printable
from hil.wire.jsonrpc import dig

_FINAL = ("completed", "failed", "cancelled")


class Model:
    """The state that the device's replies in one case imply."""

    def __init__(self) -> None:
        self.task: str | None = None  # the latest
        self.ended: set[int] = set()  # clients whose session the device has deleted
        self.misled: set[int] = set()  # clients that answer the device's requests oddly
        self._final: dict[tuple[int, str], str] = {}

    def forget(self, client: int) -> None:
        """Its next step is in a new session."""
        self.ended.discard(client)
        self._final = {key: status for key, status in self._final.items() if key[0] != client}

    def see(self, client: int, sent: Sent) -> Symptom | None:
        reply = next((reply for reply in sent.replies if not reply.is_error), None)
        if reply is None or reply.method is None:
            return None
        if reply.method == "initialize":
            self._final.clear()
        elif client in self.ended:
            text = f"{reply.method} was served in a session that the device had deleted."
            return Symptom(INCONSISTENT, text, cause="a deleted session is served")
        created = dig(reply.result, "task", "taskId")
        if isinstance(created, str):
            self.task = created
            self._final.pop((client, created), None)
        task, status = reply.result.get("taskId"), reply.result.get("status")
        if not (reply.method.startswith("tasks/") and isinstance(task, str) and isinstance(status, str)):
            return None
        if (earlier := self._final.get((client, task), status)) != status:
            text = f"A task that was {earlier} became {printable(status, 40)}."
            return Symptom(INCONSISTENT, text, cause="a finished task changes its status")
        if status in _FINAL:
            self._final[client, task] = status
        return None
