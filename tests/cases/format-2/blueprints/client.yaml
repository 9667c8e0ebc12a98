agent: uses_client
runtime: scripted
dataset: {id: capitals, task_ids: [pl]}
factors:
  dimensions:
    hints: [false, true]
evaluators: [includes]
