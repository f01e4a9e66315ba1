name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: scripts/test

  conformance:
    name: ${{ matrix.target }} ${{ matrix.server }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [redis, redis-sentinel, redis-cluster, redlock]
        # Redis 7 is the system's. The others come from conda-forge.
        server: [redis-7, redis-8, valkey]
        include:
          - { server: redis-8, package: redis-server=8, program: redis-server }
          - { server: valkey, package: valkey-server, program: valkey-server }
          - { target: memory, server: built-in }
          - { target: file, server: built-in }
          - { target: etcd, server: system }
          - { target: zookeeper, server: system }
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
        with:
          shared-key: conformance
      - if: matrix.package
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: server
          create-args: -c conda-forge ${{ matrix.package }}
      - if: matrix.package
        run: echo "POLYLOCK_TEST_REDIS_SERVER=$MAMBA_ROOT_PREFIX/envs/server/bin/${{ matrix.program }}" >> "$GITHUB_ENV"
      - run: scripts/conformance run --target ${{ matrix.target }} --json report.json --junit report.xml --html report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}-${{ matrix.server }}
          path: report.*
