"""The built-in evaluators. The plan builds each, and reports what its `check(tasks)` yields."""
