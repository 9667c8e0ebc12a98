"""The built-in agents. `plan_errors` says what one cannot work with, as it does for an evaluator."""
