schema_version: 1
version: ''
description: ''
type: configuration
factory_id: loop
init_config:
  model: large
inputs: []
agent: null
runtime:
  base_url: http://127.0.0.1:{port}/v1
  api_key_env: null
  id: scripted
  mode: runtime
  lifecycle: managed
dataset: null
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
  model: large
environment: {}
execution:
  format_version: 2
  experiment_name: loop
  execution_id: 20261231T130647961997Z-22bf
  first_repetition: 1
  planned_tasks: null
  variant_id: v-f65e81e80272
  baseline: false
  factors:
    model: large
  plugins: {}
  config_hash: sha256:f65e81e8027235743c2b77e6bcd43698fc7ef64b3d82c101bd600f8418e96829
  setup_hash: sha256:b93a01385cbece630cb3e12de1b4987681fda6ca253bf45ca74bc424d81dbd24
  setup:
    runtime:scripted: sha256:dd3ecd652b8f90aecbd07bb83c05cf2b4a57524764ba2ff8c2f9d86b58c4dd8d
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    scenario:loop: sha256:830f414c79409cfcb5683f534377a9db57b6d47e2f8f55af8f0b3cf1a5f511b6
  conditions: {}
  pins:
    evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    runtime:scripted: sha256:9c92deef6eea08ad4e2c9b127030b56836667d10b1988dbf8af29f9fe5ac55b7
    scenario:loop: sha256:830f414c79409cfcb5683f534377a9db57b6d47e2f8f55af8f0b3cf1a5f511b6
  graders:
    evaluators: [includes]
    pins:
      evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
  declared_metrics: {}
  prices: {}
  blueprint:
    factory_id: loop
    runtime: scripted
    factors:
      dimensions:
        model: [small, large]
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
  shares_folder: false
