"""Keys, signature envelopes, the trust policy and the verification order."""
