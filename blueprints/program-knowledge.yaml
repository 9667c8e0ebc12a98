# yaml-language-server: $schema=../schemas/blueprint.json
description: Does retrieval help a command-line agent that knows nothing of it?
agent:
  id: command
  config:
    command: ["{python}", "{project}/components/ask.py", "{model}", "{input}"]
    model: google/flan-t5-small
runtime: local-router
dataset: {id: airports, sample: 10}
factors:
  dimensions:
    knowledge: [off, on]
  baseline: {knowledge: off}
isolation: {network: false}  # it still reaches the model
evaluators: [includes]
metrics: [task_success_rate, total_tokens]
timeout_seconds: 600  # the first run waits for the model's download
