factory_id: loop
runtime: scripted
factors:
  dimensions:
    model: [small, large]
evaluators: [includes]
