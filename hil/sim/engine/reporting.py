"""Log messages and progress."""

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, required
from hil.sim.engine.revisions import trim
from hil.sim.engine.session import LEVELS as LEVELS
from hil.sim.engine.session import Call, Session


class Reporting:
    """Sends log messages and progress."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        engine.capabilities["logging"] = {}
        engine.handlers["logging/setLevel"] = self._set_level

    def wants(self, session: Session, level: str) -> bool:
        return session.log_level is not None and LEVELS.index(level) >= LEVELS.index(session.log_level)

    def log(self, call: Call, level: str, data: str) -> None:
        if self.wants(call.session, level):
            self._engine.notify(
                call, "notifications/message", {"level": level, "logger": "hil", "data": data}
            )

    def progress(self, call: Call, done: int, total: int) -> None:
        token = call.params.get("_meta", {}).get("progressToken")
        if token is not None:
            params = {
                "progressToken": token,
                "progress": done,
                "total": total,
                "message": f"{done} of {total}",
            }
            self._engine.notify(call, "notifications/progress", trim("progress", params, call.revision))

    async def _set_level(self, call: Call) -> Json:
        level = required(call.params, "level", str)
        if level not in LEVELS:
            raise RpcError(INVALID_PARAMS, f"Invalid params: level must be one of {', '.join(LEVELS)}")
        call.session.log_level = level
        return {}
