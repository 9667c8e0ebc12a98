description: A blueprint in a file of its own.
agent: {id: chat, config: {model: m}}
dataset: capitals
factors:
  dimensions:
    agent.temperature: [0, 0.7, 1e-5]
    agent.system: {none: null, terse: Answer in one word., odd: on}
  baseline: {agent.system: none}
evaluators: [includes]
