agent: {id: chat, config: {model: scripted}}
runtime: {base_url: "http://127.0.0.1:47613/v1"}  # nothing listens here, so only stored replies can answer
dataset: codes
factors:
  dimensions:
    agent.tools: {none: [], lookup: [city]}
evaluators: [includes]
