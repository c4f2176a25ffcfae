"""Arguments in, text or JSON out. The only code that prints."""
