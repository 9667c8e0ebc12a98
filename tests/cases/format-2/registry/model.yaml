kind: runtime
id: scripted
command: ["{python}", model.py, "{port}"]
base_url: http://127.0.0.1:{port}/v1
---
{kind: plugin, id: hints, signal: hints}
---
{kind: dimension, id: hints, source: plugin.hints, env: HINTS, type: bool}
