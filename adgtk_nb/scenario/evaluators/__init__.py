"""The built-in evaluators. The plan calls these methods on the classes that have them.

- `plan_errors(arguments, tasks)` yields what it cannot work with: a message, or `(argument, message)`.
- `key_problem(arguments, task)` says why it cannot read that task's `expected`, if it cannot.
- `leniency(arguments, tasks)` says why it would pass wrong answers to these tasks, if it would.
"""
