schema_version: 1
version: ''
description: ''
type: configuration
factory_id: agent-task
init_config: {}
inputs: []
agent:
  id: chat
  config:
    model: scripted
    system: null
    prompt: '{input}'
    temperature: null
    top_p: null
    max_tokens: null
    stop: null
    send_seed: true
    extra_body: null
    base_url: null
    api_key_env: null
    shots: 0
    shots_from: null
    tools:
    - factory_id: city
      init_config: {}
    max_turns: 10
runtime:
  base_url: http://127.0.0.1:47613/v1
  api_key_env: null
  id: http://127.0.0.1:47613/v1
  mode: runtime
  lifecycle: external
dataset:
  id: codes
  categories: []
  difficulties: []
  task_ids: []
  sample: null
  columns: {}
  expected_pattern: null
  encoding: null
  header_row: null
  delimiter: null
  sheet: null
repetitions: 1
stop_early: null
seed: 0
timeout_seconds: null
retries: 0
reuse: []
isolation:
  process: auto
  kernel: auto
  sandbox: none
  network: true
  keep_workspace: false
evaluators:
- id: includes
  config:
    ignore_case: true
    whole_words: false
metrics: []
required_capabilities: []
prices: {}
limits:
  max_runs: 10000
  max_variants: null
  max_tasks: null
  max_cost: null
  max_runtimes: 2
secrets: []
variant:
  agent.tools: lookup
environment: {}
