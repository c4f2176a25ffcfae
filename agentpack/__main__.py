from agentpack.cli.main import run

run()
