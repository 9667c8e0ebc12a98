# yaml-language-server: $schema=../schemas/blueprint.json
description: Does a lookup tool help a model answer questions about airports?
agent: {id: chat, config: {model: smollm2-1.7b, temperature: 0, max_tokens: 64, max_turns: 3}}
runtime: {base_url: "http://127.0.0.1:8080/v1"}  # any server that makes tool calls; 8080 is llama-server's port
dataset: airports
factors:
  dimensions:
    agent.tools: {none: [], lookup: [airport_city]}  # in components/lookup.py
  baseline: {agent.tools: none}
evaluators: [includes]
metrics: [task_success_rate, total_tokens]
timeout_seconds: 900
