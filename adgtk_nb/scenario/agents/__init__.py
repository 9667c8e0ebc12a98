"""The built-in agents. Each one's `plan_errors` says at plan time what it cannot work with."""
