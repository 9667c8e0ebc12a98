kind: agent
id: careful
version: "2"
adapter: chat
config: {temperature: 0, prompt: "{style}: {input}"}
parameters:
  model: {type: str, allowed: [small, large], default: small}
  style: {type: str, default: Briefly}
  top_k: {type: int, default: 5}
---
{kind: agent, id: plain-chat, adapter: chat, config: {model: m}}
---
{kind: agent, id: twice, adapter: mirror, config: {times: 2}}
---
{kind: agent, id: script, adapter: command, config: {command: ["{python}", "{project}/program.py", "{input}"]}}
---
{kind: evaluator, id: words, adapter: includes, config: {whole_words: true}}
---
{kind: evaluator, id: tiny, version: "3", adapter: short, config: {most: 3}}
---
kind: runtime
id: managed
version: "1"
modes: [runtime, router, direct]
lifecycles: [managed, external]
command: ["{python}", program.py, "{port}"]
base_url: http://127.0.0.1:{port}/v1
health: /health
capabilities: {per_run_plugin_control: verified}
---
kind: runtime
id: external
base_url: http://127.0.0.1:9/v1
requests_per_minute: 60
capabilities: {per_run_plugin_control: verified}
---
{kind: plugin, id: knowledge, signal: plugins.knowledge.enabled}
---
{kind: dimension, id: knowledge, source: plugin.knowledge, env: KNOWLEDGE, type: bool, values: [false, true]}
---
{kind: dimension, id: threads, source: env.OMP_NUM_THREADS, type: int, values: [1, 2], default: 2}
---
{kind: dimension, id: verbose, source: env.VERBOSE, type: bool}
---
{kind: dimension, id: heat, source: agent.config.temperature, type: float, minimum: 0, maximum: 2}
---
{kind: dimension, id: deep, source: scenario.depth, type: int}
---
{kind: dimension, id: who, source: agent.id}
---
{kind: dimension, id: fingerprint, source: runtime.response.system_fingerprint}
---
{kind: metric, id: share, bounded: true, direction: higher_is_better}
