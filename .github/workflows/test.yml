name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", target: test}
          - {python: "3.13", target: test}
          - {python: "3.11", target: test-oldest}
          - {python: "3.11", target: test-slow}
          - {python: "3.11", target: test-lab}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.target == 'test-slow' || matrix.target == 'test-lab'
        run: sudo apt-get update && sudo apt-get install -y libnuma1 prometheus prometheus-alertmanager
      - run: make ${{ matrix.target }}
        env:
          # The lab needs a CPU build of torch. Set this repository variable to an index that has one.
          PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX_URL }}
