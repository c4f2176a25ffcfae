from agentpack.cli.process import run

raise SystemExit(run())
