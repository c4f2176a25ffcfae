agentRuntime:
  agentTask:
    eventSchema: lime.agent-task-event.v1
    resultSchema: lime.agent-task-result.v1
    structuredOutput: {type: json_schema}
    approval: {behavior: host-mediated}
    sessionPolicy: {modes: [new]}
    toolDiscovery: {mode: on_demand}
    checkpointScope: {workflowState: true}
    observability: {exportContentByDefault: false}
