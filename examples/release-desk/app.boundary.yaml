boundaries:
  - requirementId: R1
    planes:
      app: {owns: [draft]}
      human: {owns: [decision_to_publish]}
