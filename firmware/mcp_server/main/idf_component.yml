dependencies:
  idf: ">=5.4,<6.1"
  espressif/cjson: "^1.7.19"
  # Exact, because progress.c and auth_overrides.h depend on this version's internals.
  espressif/mcp-c-sdk: "==2.0.1"
