"""One module for each agent tool, with what is read from it and what is placed in it. Each defines `FRAMEWORK`."""
