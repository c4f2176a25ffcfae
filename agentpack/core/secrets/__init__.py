"""The one place that decides what is secret, for the scan and for every report.

A secret gives itself away by its shape (`known`) or by its place (`places`, which asks `names` and `values`).
`redaction` hides both, so whatever the scan refuses is also masked.
"""

from agentpack.core.secrets.known import secret_in
from agentpack.core.secrets.names import SECRET_MEMBER
from agentpack.core.secrets.redaction import REDACTED, hide_tokens, redact

__all__ = ["REDACTED", "SECRET_MEMBER", "hide_tokens", "redact", "secret_in"]
