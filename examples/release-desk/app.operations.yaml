operations:
  - key: publish_notes
    integration: code_host
    sideEffect: external_publish
    approvalRequired: true
    evidenceRequired: true
