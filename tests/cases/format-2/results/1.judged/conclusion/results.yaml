metrics:
  runs: 3
  passed: 0
  failed: 3
  input_tokens: 30
  output_tokens: 15
  total_tokens: 45
  cost: 0.06
  grading_cost: 0.0006000000000000001
summary: the totals of 3 runs, each of which is a line of runs.jsonl
tags: {}
verdict: inconclusive
verdict_note: ''
