import pytest

from hil.api.changes import api_changes, renames
from hil.api.snapshot import Api, capability_paths, load_api
from hil.errors import ConfigError

VOLUME = {"type": "integer", "minimum": 0, "maximum": 100}


def changes(old, new, varies=()):
    return [(each.text, each.breaks) for each in api_changes(Api(**old), Api(**new), varies)]


def tool(key, field, **schema):
    return {"tools": {"set": {key: {"type": "object", "properties": {"x": field}, **schema}}}}


@pytest.mark.parametrize(
    ("old", "new", "text", "breaks"),
    [
        (VOLUME, VOLUME | {"maximum": 10}, "has the maximum 10, not 100", True),
        (VOLUME, VOLUME | {"maximum": 200}, "has the maximum 200, not 100", False),
        (VOLUME, VOLUME | {"exclusiveMinimum": 0}, "has the minimum 1, not 0", True),
        ({"type": "number"}, {"type": "number", "minimum": -1.5}, "has the minimum -1.5, not none", True),
        (VOLUME, {"type": "string"}, "has the type string, not integer", True),
        ({"type": "integer"}, {"type": "number"}, "has the type number, not integer", False),
        ({"type": "number"}, {"type": "integer"}, "has the type integer, not number", True),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, 'no longer has the value "b"', True),
        ({"enum": ["a"]}, {"oneOf": [{"const": "a"}, {"const": "b"}]}, 'has the new value "b"', False),
        ({"type": "string"}, {"type": "string", "enum": ["a"]}, 'is now limited to "a"', True),
        ({"maxLength": 8}, {"maxLength": 4}, "has the maxLength 4, not 8", True),
        ({"pattern": "a"}, {}, "has the pattern none, not a", False),
        ({"multipleOf": 4}, {"multipleOf": 2}, "has the multipleOf 2, not 4", False),
        ({"anyOf": [VOLUME, {"type": "null"}]}, VOLUME, "has the type integer, not null", True),
        ({}, {"additionalProperties": False}, "takes no other members now", True),
        ({"additionalProperties": False}, {}, "may have other members now", False),
        ({"description": "a"}, {"description": "b"}, "has another description", False),
    ],
)
def test_an_argument(old, new, text, breaks):
    found = changes(tool("inputSchema", old), tool("inputSchema", new))
    assert found == [(f"The argument x of the tool set {text}.", breaks)]


@pytest.mark.parametrize(
    "same",
    [
        tool("inputSchema", {"$ref": "#/$defs/v"}, **{"$defs": {"v": VOLUME}}),
        tool("inputSchema", {"allOf": [VOLUME]}),
        tool("inputSchema", {"anyOf": [VOLUME, {"type": "null"}]}),
        tool("inputSchema", {"type": "integer", "exclusiveMinimum": -1, "exclusiveMaximum": 101}),
    ],
)
def test_another_spelling_breaks_nothing(same):
    assert changes(tool("inputSchema", VOLUME), same) == [("The inputSchema of the tool set changed.", False)]


def test_required_cuts_the_other_way_in_results():
    for key, noun in (("inputSchema", "argument"), ("outputSchema", "output field")):
        optional, required, is_input = tool(key, {}), tool(key, {}, required=["x"]), key == "inputSchema"
        assert changes(optional, required) == [(f"The {noun} x of the tool set is now required.", is_input)]
        assert changes(required, optional) == [
            (f"The {noun} x of the tool set is now optional.", not is_input)
        ]


def test_a_renamed_argument_is_one_change():
    def taking(name, schema):
        return {"tools": {"set": {"inputSchema": {"properties": {name: schema}, "required": [name]}}}}

    old = taking("x", VOLUME)
    assert changes(old, taking("y", VOLUME)) == [("The argument x of the tool set was renamed to y.", True)]
    assert [text for text, _ in changes(old, taking("y", {"type": "string"}))] == [
        "The argument x of the tool set is gone.",
        "The argument y of the tool set is new, and required.",
    ]


def test_the_values_of_a_map_narrow():
    old, new = ({"additionalProperties": each} for each in (VOLUME, VOLUME | {"maximum": 10}))
    found = changes(tool("inputSchema", old), tool("inputSchema", new))
    assert found == [("The argument x.* of the tool set has the maximum 10, not 100.", True)]


def test_closing_the_list_of_arguments_breaks_nothing():
    found = changes(tool("inputSchema", VOLUME), tool("inputSchema", VOLUME, additionalProperties=False))
    assert found == [("The input of the tool set takes no other members now.", False)]


def test_a_nested_output_field_is_gone():
    old, new = ({"items": {"properties": fields}} for fields in ({"a": {}, "b": {}}, {"a": {}}))
    found = changes(tool("outputSchema", old), tool("outputSchema", new))
    assert found == [("The output field x[].b of the tool set is gone.", True)]


def test_a_schema_that_refers_to_itself_ends():
    def tree(leaf):
        return tool("inputSchema", {"properties": {"leaf": leaf, **{c: {"$ref": "#"} for c in "abcdefgh"}}})

    assert changes(tree(VOLUME), tree({"type": "string"}))[0][1]


def test_what_is_gone_renamed_and_new():
    old = {
        "revisions": ["2024-11-05", "2025-11-25"],
        "capabilities": capability_paths({"logging": {}, "resources": {"subscribe": True}}),
        "tools": {"a": {"description": "A"}, "b": {"annotations": {"readOnlyHint": True}}},
        "prompts": {"p": {}, "q": {"arguments": [{"name": "n"}]}},
        "resources": {"r://1": {}},
    }
    new = {
        "revisions": ["2025-11-25"],
        "capabilities": capability_paths({"logging": {}, "tools": {"listChanged": False}}),
        "tools": {"c": {"description": "A"}, "b": {}, "d": {}},
        "prompts": {"q": {"arguments": [{"name": "n", "required": True}]}},
    }
    assert changes(old, new) == [
        ("The revision 2024-11-05 is gone.", True),
        ("The capability resources is gone.", True),
        ("The tool a was renamed to c.", True),
        ("The tool b is no longer marked read-only (readOnlyHint).", True),
        ("The prompt p is gone.", True),
        ("The argument n of the prompt q is now required.", True),
        ("The capability tools is new.", False),
        ("The tool d is new.", False),
    ]


def test_a_rename_is_known_by_the_description_or_the_arguments_alone():
    def named(description, argument):
        return {"description": description, "inputSchema": {"properties": {argument: {}} if argument else {}}}

    old = {"a": named("A", "x"), "b": named("B", "y"), "c": named("C", None)}
    new = {"d": named("D", None), "e": named("B", "x"), "f": named("F", "x")}
    assert renames(old, new) == {"a": "f", "b": "e"}
    assert renames(old | {"g": named("G", "x")}, new) == {"b": "e"}  # f could be either


def test_what_varies_is_left_out():
    old = tool("inputSchema", {"enum": [1]}) | {"resources": {"log://1": {}, "status://": {}}}
    new = tool("inputSchema", {"enum": [2]}) | {"resources": {"log://2": {}}}
    assert changes(old, new, ["tools/set/x", "resources/log://*"]) == [
        ("The resource status:// is gone.", True)
    ]


def test_the_file_opens_with_a_bom_and_crlf(tmp_path):
    api = Api(**tool("inputSchema", {"description": "größe"}))
    (path := tmp_path / "device.api.json").write_text(api.as_text(), "utf-8-sig", newline="\r\n")
    assert load_api(path) == api


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "later release"), ("<<<<", "not a recorded API")]
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (path := tmp_path / "device.api.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_api(path)
