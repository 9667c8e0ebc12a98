import agents
