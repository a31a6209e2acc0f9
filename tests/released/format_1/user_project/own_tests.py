"""A user's tests, written from the manual of 0.1.0. They use every name that it shows."""

import json

from hil.plugin import requirement


def test_volume_is_kept_until_a_reset(mcp, mcp_board):
    def volume():
        return json.loads(mcp.call_tool("self.get_device_status").text)["audio_speaker"]["volume"]

    assert not mcp.call_tool("self.audio_speaker.set_volume", {"volume": 7}).refused
    assert volume() == 7
    mcp_board.reset()
    assert volume() == 50


@requirement("ping.empty-result")
def test_ping_gets_an_empty_result(mcp):
    assert mcp.request("ping").result.keys() <= {"_meta"}, "The result of ping is not empty."


def test_the_session(mcp):
    assert mcp.revision
    assert "tools" in mcp.capabilities
    assert mcp.server_info["name"]
    assert all([mcp.tools(), mcp.resources(), mcp.resource_templates(), mcp.prompts()])
    reply = mcp.request("no/such-method", {}, id="mine", timeout=5)
    assert (reply.is_error, reply.refused, reply.error_code, reply.id) == (True, True, -32601, "mine")
    assert reply.message["jsonrpc"] == "2.0"
    mcp.notify("notifications/roots/list_changed")
    assert mcp.listen() in (True, False)
    assert not mcp.wait(lambda: mcp.received("notifications/none"), 0.05)


def test_raw_bytes(mcp_transport):
    mcp_transport.send(b'{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}')
    response = mcp_transport.request("POST", b"{", headers={"X-Mine": "1"})
    assert response.status >= 400 or b"error" in response.body
    assert "content-type" in response.headers
    assert (
        mcp_transport.finish(mcp_transport.start_raw(b"GET /none HTTP/1.1\r\nHost: a\r\n\r\n")).status >= 400
    )


def test_the_console(mcp_board):
    mark = mcp_board.console.mark()
    mcp_board.console.write("\n")
    mcp_board.reset()
    assert mcp_board.console.expect(r"rst:(0x\w+)", since=mark, timeout=5)[1]
    assert mcp_board.console.lines(since=mark)
