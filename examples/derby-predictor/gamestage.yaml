manifest:
  schema_version: "1.0"
  revision: 1
  conformance: L1
app:
  id: derby-predictor
  title: Derby predictor
  summary: Fans guess the score before kick-off.
  status: confirmed
  provenance:
    - {kind: repository_evidence, file: web/index.html}
experience:
  surfaces: [web-embed]
  container_label: Match
  status: confirmed
  provenance:
    - {kind: repository_evidence, file: web/index.html}
backend:
  route: managed_runtime
  archetype: prediction
identity:
  provider: anonymous
  age_gate: {required: true, minimum_age: 16, method: self_declared}
  consent: {analytics_requires_consent: true}
measurement:
  signal: {enabled: false}
deployment:
  environments: [local, staging]
operations:
  support_tier: runtime
  promotion: {offers_prize: false}
