name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      matrix:
        steps: [unit program, sanitize lint, packages]
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && ci/test ${{ matrix.steps }}

  # A self-hosted runner must not run code from forks. It needs nvcc.
  gpu:
    if: github.event_name == 'push'
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
      - run: ci/test audit && ci/bundle build/venv/bin/python
      - run: PATH="$PWD/build/venv/bin:$PATH" ci/gpu-check gpu-check
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: gpu-check, path: gpu-check}
