# yaml-language-server: $schema=../schemas/blueprint.json
description: Given four cities to choose from, does a small model gain from retrieval, or from worked examples?
agent:
  id: multiple-choice
  config: {model: google/flan-t5-small, max_tokens: 8, shuffle: true, shots_from: airport-choices-examples}
runtime: local-router
dataset: {id: airport-choices, columns: {choices: [A, B, C, D]}}
factors:
  dimensions:
    knowledge: [off, on]
    agent.shots: [0, 2]
  baseline: {knowledge: off, agent.shots: 0}
evaluators: [choice]
metrics: [task_success_rate, total_tokens]
timeout_seconds: 600  # the first run waits for the model's download
