"""Requests from the server to the client."""

import asyncio

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import JUN_2025, NOV_2025
from hil.sim.engine.session import Call, Session, relate
from hil.sim.engine.stateless import missing_capability
from hil.sim.engine.task_extension import Job
from hil.sim.engine.tasks import Tasks
from hil.sim.engine.tools import ToolError


class Requests:
    """Sends requests to the client, and awaits its responses."""

    def __init__(self, engine: Engine, tasks: Tasks) -> None:
        self.timeout = 2.0
        self.timeout_in_task = 10.0
        self._engine = engine
        self._tasks = tasks

    def client_supports(self, session: Session, capability: str) -> bool:
        declared = session.client_capabilities.get(capability)
        if not (session.ready and isinstance(declared, dict)):
            return False
        if capability != "elicitation":
            return True
        only_by_url = session.revision >= NOV_2025 and "url" in declared and "form" not in declared
        return session.revision >= JUN_2025 and not only_by_url

    def client_offers(self, session: Session, capability: str, feature: str) -> bool:
        """For the parts of a capability that 2025-11-25 added."""
        declared = session.client_capabilities.get(capability)
        return session.revision >= NOV_2025 and isinstance(declared, dict) and feature in declared

    def new_id(self, session: Session) -> str | int:
        return f"device-{next(session.request_numbers)}"

    async def ask(self, call: Call, method: str, params: Json) -> Json:
        """The client's result. Anything else ends the tool with an error."""
        capability = method.partition("/")[0]
        by_url = params.get("mode") == "url" and self.client_offers(call.session, capability, "url")
        if not (by_url or self.client_supports(call.session, capability)):
            if call.session.stateless:
                raise missing_capability({capability: {}})
            raise ToolError(f"The client does not offer {capability}.")
        if isinstance(call.channel, Job):
            return await self._tasks.extension.ask(call.channel, method, params)
        if call.session.stateless:
            return self._engine.stateless.rounds.ask(call, method, params)
        task = self._tasks.by_id.get(call.task_id or "")
        if task:
            self._tasks.move(task, "input_required")
        response = await self._round_trip(
            call, method, params, self.timeout_in_task if task else self.timeout
        )
        if task:
            self._tasks.move(task, "working")
        if not isinstance(result := response.get("result"), dict):
            raise ToolError(f"The client refused {method}.")
        return result

    async def _round_trip(self, call: Call, method: str, params: Json, timeout: float) -> Json:
        session, request_id = call.session, self.new_id(call.session)
        response: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        session.awaited[request_id] = response
        request = {
            "jsonrpc": "2.0",
            "id": request_id,
            "method": method,
            "params": relate(params, call.task_id),
        }
        self._engine.send(request, session, call.channel)
        try:
            return await asyncio.wait_for(response, timeout)
        except TimeoutError:
            self._engine.notify(
                call, "notifications/cancelled", {"requestId": request_id, "reason": "Timed out"}
            )
            raise ToolError(f"The client did not answer {method} in time.") from None
        finally:
            session.awaited.pop(request_id, None)
