"""Requests that take several rounds. The tool runs anew in each, with its earlier answers in the state."""

import base64
import hmac
import json
import secrets

from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, encode, optional, required
from hil.sim.engine.session import Call


class InputRequired(Exception):
    """Ends a round."""

    def __init__(self, members: Json) -> None:
        super().__init__("input required")
        self.members = members


class Rounds:
    """Serves requests that need more input from the client."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    def ask(self, call: Call, method: str, params: Json) -> Json:
        key = f"{method.partition('/')[0]}-{next(call.session.request_numbers)}"
        answers = call.session.answers
        if "requestState" in call.params:
            answers |= self.unseal(required(call.params, "requestState", str), call)
        if key not in answers:
            if (answer := self.response(call, key)) is None:
                asked = {key: {"method": method, "params": params}}
                raise InputRequired({"inputRequests": asked, "requestState": self.seal(answers, call)})
            answers[key] = answer
        return answers[key]

    def response(self, call: Call, key: str) -> Json | None:
        responses = optional(call.params, "inputResponses", dict)
        return required(responses, key, dict) if key in responses else None

    def origin(self, call: Call) -> Json:
        """What a state is good for."""
        salient = {name: call.params.get(name) for name in ("name", "uri")}
        return salient | {"arguments": call.params.get("arguments", {}), "subject": call.session.subject}

    def seal(self, answers: dict[str, Json], call: Call) -> str:
        body = base64.urlsafe_b64encode(encode(answers)).decode()
        return f"{body}.{self._signature(body, call)}"

    def is_genuine(self, state: str, call: Call) -> bool:
        body, _, signature = state.partition(".")
        return hmac.compare_digest(encode(signature), encode(self._signature(body, call)))

    def unseal(self, state: str, call: Call) -> dict[str, Json]:
        if not self.is_genuine(state, call):
            raise RpcError(INVALID_PARAMS, "Invalid params: requestState is not from this request")
        answers: dict[str, Json] = json.loads(base64.urlsafe_b64decode(state.partition(".")[0]))
        return answers

    def _signature(self, body: str, call: Call) -> str:
        signed = json.dumps([body, self.origin(call)], sort_keys=True).encode()
        return hmac.digest(self._key, signed, "sha256").hex()
