import pytest

from hil.client.tool_policy import ToolPolicy, allow_options, looks_destructive


@pytest.mark.parametrize(
    "tool",
    [
        *(
            {"name": name}
            for name in ("self.reboot", "factoryReset", "nvs-erase", "ota_start", "RESTART", "fs.format")
        ),
        {"name": "self.upgrade_firmware"},
        *({"name": name} for name in ("fw_install", "flashFirmware", "forget_wifi", "restore_defaults")),
        {"name": "fetch", "description": "Installs new firmware from a URL"},
        {"name": "rm", "description": "Deletes a file"},
        {"name": "heat", "annotations": {"destructiveHint": True}},
        {"name": "apply", "description": "Saves the settings and reboots."},
        {"name": "zap", "description": "Erase all stored networks"},
    ],
    ids=lambda tool: tool["name"],
)
def test_a_destructive_tool_is_never_suggested(tool):
    (policy := ToolPolicy()).learn([tool, {"name": "led"}])
    assert (policy.untested, policy.suggested) == ([tool["name"], "led"], ["led"])


@pytest.mark.parametrize(
    "name",
    [
        "set_preset",
        "rotate",
        "get_information",
        "get_reset_reason",
        "flash_led",
        "get_firmware_version",
        "clear_screen",
    ],
)
def test_a_harmless_tool_is_not_taken_for_one(name):
    assert not looks_destructive({"name": name, "description": "Has the seconds since the last reset."})


def test_a_suggestion_allows_no_other_tool():
    assert allow_options(["*"]) == "--mcp-allow-tool='[*]'"


def test_a_few_calls_win_over_a_wider_allowance():
    (policy := ToolPolicy(["*"], few_calls=["relay"])).learn([{"name": "relay"}])
    assert (policy.allows("relay"), policy.untested) == (False, [])
    with policy.deliberately():
        assert policy.allows("relay")


def test_a_slip_in_letter_case_limits_a_tool_but_allows_none():
    assert not ToolPolicy(["*"], few_calls=["Relay"]).allows("relay")
    assert not ToolPolicy(few_calls=["Relay"]).is_limited("relay")


def test_a_tool_that_was_found_to_write_is_not_suggested():
    (policy := ToolPolicy()).learn([{"name": "read", "annotations": {"readOnlyHint": True}}])
    policy.distrust("read")
    assert (policy.allows("read"), policy.suggested) == (False, [])


@pytest.mark.parametrize("is_oldest", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_only_a_revision_with_annotations_takes_a_hint_back(order, is_oldest):
    policy = ToolPolicy()
    lists = [({"annotations": {"readOnlyHint": True}}, False), ({}, is_oldest)]
    for members, in_oldest_revision in lists[::order]:
        policy.learn([{"name": "read", **members}, {"name": "led"}], in_oldest_revision=in_oldest_revision)
    assert (policy.allows("read"), policy.allows("led")) == (is_oldest, False)
