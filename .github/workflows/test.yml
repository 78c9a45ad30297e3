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
      # This checks our use of the API. Shader validation is reported broken on the runner's paravirtual GPU.
      MTL_DEBUG_LAYER: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      # A wrong result fails the job. The paravirtual GPU may fail a self-test that Apple silicon passes.
      # The portable kernels then take over, and doctor exits with 3 if their results are right.
      - name: Report on the adapter
        id: doctor
        run: cargo run -p widetile --quiet --all-features --example doctor 2>&1 | tee doctor.txt || [ $? -eq 3 ]
        timeout-minutes: 20
      - name: Summarise the report
        if: ${{ !cancelled() }}
        env:
          OUTCOME: ${{ steps.doctor.outcome }}
        run: |
          {
            echo "## doctor: $OUTCOME"
            sed -En 's/^ *(.*(FAILED|WRONG|UNUSED|[Ee]rror|panicked).*)/- \1/p' doctor.txt
            printf '\n## The report\n~~~\n'
            sed -n '/^widetile /,$p' doctor.txt
            echo '~~~'
          } >>"$GITHUB_STEP_SUMMARY"
      # These run every tile of the matrices that passed their self-test, and fail if such matrices go unused.
      - name: Test
        if: ${{ !cancelled() }}
        run: cargo test -p widetile --all-features --no-fail-fast
      # The runner's GPU has 5 GB, and the skipped test takes 4 GiB beside the others.
      - name: Run the slow tests
        if: ${{ !cancelled() }}
        run: cargo test -p widetile --all-features --no-fail-fast --tests -- --ignored --skip offsets_past_four_gibibytes '::slow::'

  lavapipe:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: scripts/with-gpu cargo test -p widetile --all-features
