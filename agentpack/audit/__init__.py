"""What the agent tools would load here, whoever put it there. It only reads."""
