"""The built-in agents. The plan builds each, and reports what its `check(tasks)` yields."""
