name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:3.11-bookworm
      # For network namespaces and a small tmpfs. SLURM needs a host name that is on loopback.
      options: --privileged --init --hostname localhost --shm-size 2g
    env:
      # The reference data is not ours to publish, so here the tests that need it may skip.
      GRIDRANK_WITHOUT_SHARED: "1"
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*' && bash .ci/run
