"""Turn an AI-agent project into a signed release, and verify what you download."""
