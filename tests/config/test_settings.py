import pytest

from hil.config.settings import read_settings
from hil.errors import ConfigError
from hil.text import SECRETS


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("127.0.0.1/mcp", "http://127.0.0.1/mcp"),
        ("LocalHost:8080/Mcp", "http://localhost:8080/Mcp"),
        (" HTTP://127.0.0.1/mcp#top\r\n", "http://127.0.0.1/mcp"),
        ("https://[::1]:8443/a b", "https://[::1]:8443/a%20b"),
    ],
)
def test_urls_as_people_type_them(typed, url):
    assert read_settings({"--mcp-url": typed}).url.full == url


def test_secrets_in_a_url_are_held_apart():
    settings = read_settings({"--mcp-url": "http://me:hunter22@127.0.0.1/mcp?key=0123456789"})
    assert settings.url.shown == "http://127.0.0.1/mcp?***"
    assert settings.headers == {"Authorization": "Basic bWU6aHVudGVyMjI="}
    assert SECRETS.mask("hunter22 0123456789") == "*** ***"


def test_spellings_of_options():
    settings = read_settings(
        {
            "--target": "ESP32-S3",
            "--mcp-transport": ["Streamable_HTTP"],
            "--mcp-revision": ["2025-03-26, 2025-06-18"],
            "--mcp-endpoint": "8080/mcp",
            "--mcp-firmware": "MCP-Server:No-SSE",
            "--mcp-timeout": "2.5s",
            "--skip-autoflash": "Y",
        }
    )
    assert (settings.bench.chip, settings.bench.skip_autoflash) == ("esp32s3", True)
    assert (settings.transports, settings.revisions) == (("streamable-http",), ("2025-03-26", "2025-06-18"))
    assert (str(settings.endpoint), str(settings.firmware), settings.timeout) == (
        ":8080/mcp",
        "mcp_server:no_sse",
        2.5,
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"--mcp-url": ""}, "--mcp-url: the value is empty"),
        ({"--target": " "}, "--target: the value is empty"),
        ({"--target": "esp99"}, "esp32s3"),
        ({"--mcp-url": "ftp://127.0.0.1"}, "scheme"),
        ({"--mcp-url": "127.0.0.1:port"}, "host or port"),
        ({"--mcp-url": "127.0.0.1", "--mcp-qemu": True}, "--mcp-qemu does not go with --mcp-url"),
        ({"--port": "/dev/null"}, "--port needs a chip"),
        ({"--app-path": "."}, "--app-path needs a chip"),
        ({"--mcp-revision": ["2025"]}, "2025-11-25"),
        ({"--mcp-timeout": "nan"}, "number of seconds"),
        ({"--mcp-header": ["Bearer s3cret"]}, "'Name: value'"),
        ({"--mcp-header": ["A: s3cret\r\nB: c"]}, "one line"),
        ({"--mcp-ca": "missing.pem"}, "cannot load missing.pem"),
        ({"--mcp-profile": "nope"}, "simulator"),
    ],
)
def test_bad_options_name_the_cause(values, message):
    with pytest.raises(ConfigError, match=message) as raised:
        read_settings(values)
    assert "s3cret" not in str(raised.value)
