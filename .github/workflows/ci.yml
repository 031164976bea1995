name: CI

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  NIGHTLY: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        tox: ["lint,types,golden", tests]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: pip install tox
      - run: tox run -e ${{ matrix.tox }}

  install:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install uv
      - run: bash .ci/prove-install

  # The shards of a run need one seed, so it is drawn here.
  plan:
    runs-on: ubuntu-latest
    outputs:
      options: ${{ steps.plan.outputs.options }}
    steps:
      - id: plan
        run: |
          if [ "$NIGHTLY" = true ]; then
            echo "options=--seed $(shuf -i 1-2147483647 -n 1) --time 30m" >> "$GITHUB_OUTPUT"
          else
            echo "options=--seed 0" >> "$GITHUB_OUTPUT"
          fi

  conformance:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install tox
      - name: Take the newest runtimes
        if: env.NIGHTLY == 'true'
        run: echo "CONSTRAINTS=/dev/null" >> "$GITHUB_ENV"
      - run: >-
          tox run -e conformance -- ${{ needs.plan.outputs.options }}
          --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: reports/results.json
          overwrite: true

  report:
    needs: conformance
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install tox
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: tox run -e report -- shards/*
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports
          overwrite: true
