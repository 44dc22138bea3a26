# Copy to .github/workflows/litectrl.yml, and the tasks to .litectrl/.
# It needs the secret OPENAI_API_KEY, and litectrl's source in tools/litectrl,
# since there is no published download. It pushes nothing: patches are artifacts.
# Checks have no network, so each task downloads its dependencies in "setup".
name: litectrl

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: litectrl

env:
  CODEX_VERSION: 0.177.4

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: tools/litectrl/go.mod
          cache-dependency-path: tools/litectrl/go.sum
      - run: make -C tools/litectrl build
      - uses: actions/upload-artifact@v4
        with:
          name: litectrl
          path: tools/litectrl/bin/litectrl
          overwrite: true

  run:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45 # above max_runtime_minutes, so that litectrl ends the run itself
    strategy:
      fail-fast: false
      matrix:
        task: [fix-lint, retry-uploads]
    env:
      TASK: ${{ matrix.task }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # merging an earlier patch needs its base
      - uses: actions/download-artifact@v4
        with:
          name: litectrl
          path: ${{ runner.temp }}
      - name: Install
        run: |
          sudo install "$RUNNER_TEMP/litectrl" /usr/local/bin/
          npm install --global "@openai/codex@$CODEX_VERSION"
          # Ubuntu 24.04's AppArmor blocks the user namespaces that the sandbox needs.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          echo "LITECTRL_STATE_PATH=$RUNNER_TEMP/state/state.sqlite" >> "$GITHUB_ENV"
      # With the state, a second attempt goes on from the first, or prints its result.
      # The state of an earlier commit lets a run reuse a READY patch that is not merged yet.
      - uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/state
          key: litectrl/${{ matrix.task }}/${{ github.sha }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: |
            litectrl/${{ matrix.task }}/${{ github.sha }}/
            litectrl/${{ matrix.task }}/
      - name: Log in
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: printenv OPENAI_API_KEY | codex login --with-api-key
      - name: Run the task
        run: |
          mkdir -p "$RUNNER_TEMP/out"
          exec litectrl --task ".litectrl/$TASK.json" --base HEAD > "$RUNNER_TEMP/out/result.json"
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/state
          key: litectrl/${{ matrix.task }}/${{ github.sha }}/${{ github.run_id }}-${{ github.run_attempt }}
      - name: Collect the evidence
        if: always()
        working-directory: ${{ runner.temp }}/out
        run: |
          litectrl show "$TASK" --markdown >> "$GITHUB_STEP_SUMMARY"
          litectrl report "$TASK" > report.html
          if jq -e '.status == "READY"' result.json; then litectrl diff "$TASK" > ready.diff; fi
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: task-${{ matrix.task }}
          path: ${{ runner.temp }}/out
          overwrite: true

  # Judges each READY patch again, on a runner that has no secret and saw no model.
  confirm:
    needs: [build, run]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        task: [fix-lint, retry-uploads]
    env:
      TASK: ${{ matrix.task }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: litectrl
          path: ${{ runner.temp }}
      - uses: actions/download-artifact@v4
        with:
          name: task-${{ matrix.task }}
          path: ${{ runner.temp }}/out
      - name: Install
        run: |
          sudo install "$RUNNER_TEMP/litectrl" /usr/local/bin/
          # Only for its sandbox: a check needs no login.
          npm install --global "@openai/codex@$CODEX_VERSION"
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Check the patch
        run: |
          if [ -f "$RUNNER_TEMP/out/ready.diff" ]; then
            litectrl check --task ".litectrl/$TASK.json" --base HEAD --patch "$RUNNER_TEMP/out/ready.diff"
          else
            echo "$TASK has no READY patch to confirm." >> "$GITHUB_STEP_SUMMARY"
          fi
