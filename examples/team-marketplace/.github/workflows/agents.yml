name: Agents

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  AGENTPACK_REGISTRY: registry.example.com
  AGENTPACK_REGISTRY_USERNAME: ci
  PREFIX: registry.example.com/agents
  # A repository variable that tells pip where your copy of agentpack is: a wheel's URL, or git+URL@COMMIT.
  TOOL_SOURCE: ${{ vars.AGENTPACK_SOURCE }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A member that states no version is numbered by its commits.
      - run: pipx install "$TOOL_SOURCE"
      - run: agentpack validate --workspace
      - run: agentpack diff --workspace "$PREFIX" . --format markdown >> "$GITHUB_STEP_SUMMARY"
        env:
          AGENTPACK_REGISTRY_PASSWORD: ${{ secrets.REGISTRY_READ_TOKEN }}

  release:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: release
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: pipx install "$TOOL_SOURCE"
      - run: agentpack release --workspace --key env:RELEASE_KEY --to "$PREFIX"
        env:
          RELEASE_KEY: ${{ secrets.RELEASE_KEY }}
          AGENTPACK_KEY_PASSWORD: ${{ secrets.RELEASE_KEY_PASSWORD }}
          AGENTPACK_REGISTRY_PASSWORD: ${{ secrets.REGISTRY_WRITE_TOKEN }}
