"""The ways to make and to check a signature, one file for each. `interfaces.py` says what they share."""
