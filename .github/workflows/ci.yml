name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-oldest, test-node, dist]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The version comes from the history.
      - uses: actions/setup-go@v5
        with:
          # go.mod names the oldest that will do. This takes the latest patch release.
          go-version: "1.26"
          check-latest: true
      - run: sudo .ci/install
      - if: matrix.target != 'test-node' && matrix.target != 'dist'
        run: make ${{ matrix.target }}
      - if: matrix.target == 'test-node' || matrix.target == 'dist'
        run: sudo env "PATH=$PATH" make ${{ matrix.target }}
