description: Which model knows the capitals?
agent: chat
runtime: scripted
dataset: capitals
factors:
  dimensions:
    agent.model: {cheap: small, dear: large}
  baseline: {agent.model: cheap}
evaluators: [exact_match, {id: judge, config: {rubric: It names the right city., model: judge}}]
metrics: [task_success_rate, execution_time, cost]
isolation: {process: shared}
prices:
  small: {input: 300, output: 200}
  large: {input: 1000, output: 2000}
  judge: {input: 10, output: 20}
