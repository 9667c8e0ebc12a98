schema_version: 1
version: ''
description: ''
type: configuration
factory_id: agent-task
init_config: {}
inputs: []
agent:
  id: uses_client
  config: {}
runtime:
  base_url: http://127.0.0.1:{port}/v1
  api_key_env: null
  id: scripted
  mode: runtime
  lifecycle: managed
dataset:
  id: capitals
  categories: []
  difficulties: []
  task_ids: [pl]
  sample: null
  columns: {}
  expected_pattern: null
  expected_as: null
  encoding: null
  header_row: null
  delimiter: null
  sheet: null
repetitions: 1
stop_early: null
seed: 0
timeout_seconds: null
retries: 4
reuse: []
isolation:
  process: auto
  kernel: auto
  sandbox: auto
  network: true
  keep_workspace: false
evaluators:
- id: includes
  config:
    ignore_case: true
    whole_words: true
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
  hints: true
environment:
  HINTS: 'true'
execution:
  format_version: 2
  experiment_name: client
  execution_id: 20261231T130643781001Z-ab39
  first_repetition: 1
  planned_tasks: null
  variant_id: v-6a54b2460e52
  baseline: false
  factors:
    hints: true
  plugins:
    hints: true
  config_hash: sha256:6a54b2460e52a114906ffefc5c4da7920aca144373a2e596ee36cc909823cb48
  setup_hash: sha256:aef2ea06b233b80f9a7357653b18ac8cb0a9ad29270a175d202bd4291edb663f
  setup:
    runtime:scripted: sha256:dd3ecd652b8f90aecbd07bb83c05cf2b4a57524764ba2ff8c2f9d86b58c4dd8d
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    scenario:agent-task: sha256:1bc0689b90c6c90aed0b0ac2f506c0cc415bfb9c9ed000a0dea7ea4a69eb961b
    agent:uses_client: sha256:3a9b96143ea21fd368515c4c617b7eae82ae786757f302670a4619fe04faae51
    dimension:hints: sha256:6c09af3f444e7e9e5fde14a63ccdc27b5148fa00b8a1578594867c728e82eef5
  conditions: {}
  pins:
    agent:uses_client: sha256:3a9b96143ea21fd368515c4c617b7eae82ae786757f302670a4619fe04faae51
    dataset:capitals: sha256:4d29485a72a6a624416f07a0e86c3e73c0cfc53d3fa647e947a2630d84f31ecb
    dimension:hints: sha256:43ee0fc13f4fe3f3794699454d38830d33bfcaf27c0562d28ba3b5e893ec6fd3
    evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    plugin:hints: sha256:e236bd58d329301a5adb924406fd438dceef2f84577c6fc87f0f36d689e2a2ed
    runtime:scripted: sha256:9c92deef6eea08ad4e2c9b127030b56836667d10b1988dbf8af29f9fe5ac55b7
    scenario:agent-task: sha256:1bc0689b90c6c90aed0b0ac2f506c0cc415bfb9c9ed000a0dea7ea4a69eb961b
  graders:
    evaluators: [includes]
    pins:
      evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
  declared_metrics: {}
  prices: {}
  blueprint:
    agent: uses_client
    runtime: scripted
    dataset:
      id: capitals
      task_ids: [pl]
    factors:
      dimensions:
        hints: [false, true]
    evaluators: [includes]
  environment:
    git: null
    python: 3.11.7
    platform: linux
    packages:
      adgtk-nb: 0.2.0
      papermill: 2.7.0
      ipykernel: 7.4.0
      openai: 3.76.1
      numpy: 2.4.6
      pandas: 3.1.2
      torch: 2.13.0+cpu
      transformers: 5.27.1
  shares_folder: true
