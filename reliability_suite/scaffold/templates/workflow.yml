# Gates a checkpoint against reliability-baseline.json. This workflow never changes that file, so small drops
# add up until they fail. To move it: `reliability-suite pin RUN --replace`, and commit.
#
# It needs a runner that can read the checkpoint and the data, and these repository variables:
#   RELIABILITY_MODEL   the checkpoint to gate on a push
#   RELIABILITY_SOURCE  what pip installs, such as git+URL@COMMIT or a wheel<< " (default: the commit named below)" if source >>
name: reliability

on:
  # Not on pull_request, which would run a stranger's fork on your runner.
  push:
    branches: ["**"]
    paths: [reliability.toml, pyproject.toml, reliability-baseline.json, << suites >>/**]
  workflow_dispatch:
    inputs:
      model:
        description: A checkpoint folder on the runner, or a hub id
        type: string
        required: true
      profile:
        description: The size of the samples
        type: choice
        options: [smoke, ci, release]
        default: ci
      without_baseline:
        description: Gate on the limits alone, as for a first baseline
        type: boolean
        default: false
  workflow_call:
    inputs:
      model:
        type: string
        required: true
      profile:
        type: string
        default: ci

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install
        env:
          SOURCE: ${{ vars.RELIABILITY_SOURCE<< " || '%s'" % source if source >> }}
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${SOURCE:?set the repository variable RELIABILITY_SOURCE}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

      - name: Gate
        id: gate
        env:
          MODEL: ${{ inputs.model || vars.RELIABILITY_MODEL }}
          PROFILE: ${{ inputs.profile || 'ci' }}
          WITHOUT_BASELINE: ${{ inputs.without_baseline || false }}
        run: |
          options=(--model="$MODEL" --profile="$PROFILE" --out="$RUNNER_TEMP/report")
          options+=(--store="$RUNNER_TOOL_CACHE/reliability-traces")
          if [ "$WITHOUT_BASELINE" != true ]; then options+=(--baseline=reliability-baseline.json); fi
          if [ "$PROFILE" = release ]; then options+=(--require-complete); fi
          exec pytest << suites >>/ "${options[@]}"

      - name: Upload the report
        if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: reliability-report
          path: ${{ runner.temp }}/report
          if-no-files-found: error

      - name: Post the summary
        if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
        uses: actions/github-script@v8
        with:
          script: |
            const body = require("fs").readFileSync(`${process.env.RUNNER_TEMP}/report/summary.md`, "utf8");
            await core.summary.addRaw(body).write();
            const { issues, repos } = github.rest;
            const pulls = await repos.listPullRequestsAssociatedWithCommit({ ...context.repo, commit_sha: context.sha });
            for (const pull of pulls.data.filter((one) => one.state === "open")) {
              await issues.createComment({ ...context.repo, issue_number: pull.number, body });
            }
