name: Firmware

on:
  push:
    branches: [main]
    paths: ["firmware/**", ".github/build-firmware", ".github/workflows/firmware.yml"]
  pull_request:
    paths: ["firmware/**", ".github/build-firmware", ".github/workflows/firmware.yml"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container: espressif/idf:${{ matrix.idf }}
    strategy:
      fail-fast: false
      matrix:
        idf: [release-v5.4, release-v5.5, release-v6.0]
        chip: [esp32, esp32c2, esp32c3, esp32c6, esp32s3]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - shell: bash
        run: |
          # shellcheck source=/dev/null
          . "$IDF_PATH/export.sh"
          .github/build-firmware ${{ matrix.chip }}
