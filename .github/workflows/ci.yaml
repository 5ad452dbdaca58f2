name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-22.04
    strategy:
      matrix:
        include:
          - { python: "3.8", target: test-python }
          - { python: "3.12", target: test }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}

  monitoring:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update
      - run: make test-monitoring

  pack:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: sudo snap install --classic charmcraft
      - run: sudo charmcraft pack --destructive-mode --platform ubuntu@24.04:amd64
      - uses: actions/upload-artifact@v4
        with:
          name: charm
          path: "*.charm"
