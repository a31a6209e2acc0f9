name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          path: project
          persist-credentials: false
      - name: Fetch the spec and its schemas, which the tests use as oracles
        uses: actions/checkout@v5
        with:
          repository: modelcontextprotocol/modelcontextprotocol
          ref: b0f60ba5409db7a6582440a7b473cc0398890f15
          path: spec
          sparse-checkout: |
            schema
            docs/specification
          persist-credentials: false
      - run: for folder in spec/schema/20*; do cp "$folder/schema.json" "$folder.json"; done
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: PATH="$RUNNER_TEMP/bin:$PATH" project/.ci/run
        env:
          MCP_SCHEMA_DIR: ${{ github.workspace }}/spec/schema
          MCP_SPEC_DIR: ${{ github.workspace }}/spec/docs/specification
