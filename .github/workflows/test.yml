name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  metal:
    runs-on: macos-15
    # A runner's shader compiler can hang for the rest of a job.
    timeout-minutes: 60
    env:
      WGPU_BACKEND: metal
      MTL_DEBUG_LAYER: "1"
      MTL_SHADER_VALIDATION: "1"
      MTL_SHADER_VALIDATION_REPORT_TO_STDERR: "1"
      MTL_SHADER_VALIDATION_ABORT_ON_FAULT: "1"
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - name: Report on the adapter
        run: cargo run --all-features --example doctor
        timeout-minutes: 20
        continue-on-error: true
      # The runner's GPU has 5 GB, and this test takes 4 GiB beside the others.
      - run: cargo test --all-features -- --skip offsets_past_four_gibibytes

  lavapipe:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: scripts/with-gpu cargo test --all-features
