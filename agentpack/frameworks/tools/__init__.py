"""One module for each agent tool. To add a tool, add a module and list it in `table.py`."""
