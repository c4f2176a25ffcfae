from agentpack.cli.process import run

run()
