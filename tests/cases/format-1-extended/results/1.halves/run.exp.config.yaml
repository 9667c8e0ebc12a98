schema_version: 1
version: ''
description: ''
type: configuration
factory_id: agent-task
init_config: {}
inputs: []
agent:
  id: halve
  config:
    digits: 1
runtime: null
dataset:
  id: dataframe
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
stop_early:
  goal: best
  metric: passed
  margin: null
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
- id: numeric
  config:
    tolerance: 0.0
    relative_tolerance: 0.0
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
  agent.digits: 1
environment: {}
source:
  agent:halve: |
    def halve(task, digits: int = 0):
        return round(int(task.input) / DIVISOR, digits)
