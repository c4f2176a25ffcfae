requirements:
  - id: R1
    text: An editor gets a draft for any range of merged changes.
    priority: mvp
nonGoals:
  - Choosing the version number.
