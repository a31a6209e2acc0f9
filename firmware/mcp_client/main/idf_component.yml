dependencies:
  idf: ">=5.4,<6.1"
  espressif/cjson: "^1.7.19"
  # Exact, because the shipped profile lists this version's failures.
  espressif/mcp-c-sdk: "==2.0.1"
