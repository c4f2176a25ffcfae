install:
  modes: [in_lime]
