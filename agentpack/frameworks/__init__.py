"""What agentpack knows about each agent tool: its markers, its components and what its files grant."""
