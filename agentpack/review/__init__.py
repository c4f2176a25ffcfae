"""What a release holds and what changed, for people and for SBOM tools."""
