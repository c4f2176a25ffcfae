integrations:
  - key: code_host
    provider: git.host
    hostCapability: lime.connectors
    required: true
    access: {read: true, write: true}
