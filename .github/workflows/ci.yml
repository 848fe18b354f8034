name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # A change gets what .ci/run runs. The slow sessions run weekly, or on request.
        session: >-
          ${{ fromJSON(contains(fromJSON('["push", "pull_request"]'), github.event_name)
          && '["lint", "docs", "tests", "salt3006", "salt3008", "oldest_boto"]'
          || '["matrix", "sweeps", "coverage"]') }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # salt3006 clones this checkout.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2 # For Python 3.14 and actionlint.
      - run: scripts/install-system-packages
      # As root, the tests run in a network namespace that has only loopback.
      - run: sudo --preserve-env env "PATH=$PATH" scripts/test -s "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
      - if: matrix.session == 'coverage'
        uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: build/coverage
