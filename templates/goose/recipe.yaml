version: "1.0.0"
title: "__NAME__"
description: Helps one user read and understand documents.
instructions: |
  Answer from the documents that you were given, and say which one.
  If they do not hold the answer, say so.
prompt: "{{ question }}"
parameters:
  - key: question
    input_type: string
    requirement: required
    description: What the user wants to know
