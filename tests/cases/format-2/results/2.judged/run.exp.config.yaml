schema_version: 1
version: ''
description: Which model knows the capitals?
type: configuration
factory_id: agent-task
init_config: {}
inputs: []
agent:
  id: chat
  config:
    model: small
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
    api: null
    shots: 0
    shots_from: null
    tools: []
    max_turns: 10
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
  task_ids: []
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
  process: shared
  kernel: auto
  sandbox: auto
  network: true
  keep_workspace: false
evaluators:
- id: includes
  config:
    ignore_case: true
    whole_words: true
- id: judge
  config:
    model: judge
    base_url: null
    api_key_env: null
    temperature: 0.0
    max_tokens: null
    api: null
    rubric: It names the right city.
metrics: [task_success_rate, execution_time, cost]
required_capabilities: []
prices:
  small:
    input: 100.0
    output: 200.0
    cached_input: null
    cache_write: null
  large:
    input: 1000.0
    output: 2000.0
    cached_input: null
    cache_write: null
  judge:
    input: 10.0
    output: 20.0
    cached_input: null
    cache_write: null
limits:
  max_runs: 10000
  max_variants: null
  max_tasks: null
  max_cost: null
  max_runtimes: 2
secrets: []
variant:
  agent.model: cheap
environment: {}
execution:
  format_version: 2
  experiment_name: judged
  execution_id: 20261231T130638476535Z-966a
  first_repetition: 1
  planned_tasks: null
  variant_id: v-0895822d199d
  baseline: true
  factors:
    agent.model: cheap
  plugins: {}
  config_hash: sha256:0895822d199ddd6f5c712177e56994e55a55157d0b6e2cff30acf93a41d12ff6
  setup_hash: sha256:8d04ab422e8f6f14e1783dd57b324b5a176408d31766b54e55f760e32322a503
  setup:
    runtime:scripted: sha256:dd3ecd652b8f90aecbd07bb83c05cf2b4a57524764ba2ff8c2f9d86b58c4dd8d
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    scenario:agent-task: sha256:1bc0689b90c6c90aed0b0ac2f506c0cc415bfb9c9ed000a0dea7ea4a69eb961b
    agent:chat: sha256:ea62a829aa7ae09f2c38e5c34366f6b0fa230f35f3be579bbbaa2ab1168b467b
  conditions: {}
  pins:
    agent:chat: sha256:ea62a829aa7ae09f2c38e5c34366f6b0fa230f35f3be579bbbaa2ab1168b467b
    dataset:capitals: sha256:530966d1b5923014c53b6a35c610787d6a91abef8111b3da3c6ab1e517e8fba6
    evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
    evaluator:judge: sha256:034378bb8d6b772476406729dcd12f47883f696eb19be02e13164312a50e5196
    input:model.py: sha256:d3bffcaeead75bb43a1d479e503e629fce973ec5e8d35fa24727dca0103d5618
    runtime:scripted: sha256:9c92deef6eea08ad4e2c9b127030b56836667d10b1988dbf8af29f9fe5ac55b7
    scenario:agent-task: sha256:1bc0689b90c6c90aed0b0ac2f506c0cc415bfb9c9ed000a0dea7ea4a69eb961b
  graders:
    evaluators:
    - includes
    - id: judge
      config:
        rubric: It names the right city.
        model: judge
    pins:
      evaluator:includes: sha256:a840ad69d3bb175e7efcf9aa54c01a756143877d4fc8858ac3a4a18b49cc9f38
      evaluator:judge: sha256:034378bb8d6b772476406729dcd12f47883f696eb19be02e13164312a50e5196
  declared_metrics:
    task_success_rate:
      unit: ''
      direction: higher_is_better
    execution_time:
      unit: seconds
      direction: lower_is_better
    cost:
      unit: ''
      direction: lower_is_better
  prices:
    small:
      input: 100.0
      output: 200.0
    large:
      input: 1000.0
      output: 2000.0
    judge:
      input: 10.0
      output: 20.0
  blueprint:
    description: Which model knows the capitals?
    agent: chat
    runtime: scripted
    dataset: capitals
    factors:
      dimensions:
        agent.model:
          cheap: small
          dear: large
      baseline:
        agent.model: cheap
    isolation:
      process: shared
    evaluators:
    - includes
    - id: judge
      config:
        rubric: It names the right city.
        model: judge
    metrics: [task_success_rate, execution_time, cost]
    prices:
      small:
        input: 100.0
        output: 200.0
      large:
        input: 1000.0
        output: 2000.0
      judge:
        input: 10.0
        output: 20.0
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
