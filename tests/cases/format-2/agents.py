from adgtk_nb import current_run, register_to_factory


@register_to_factory(group="tool")
def capital(country: str) -> str:
    """The capital of a country."""
    return {"Poland": "Warsaw", "Colombia": "Bogotá"}[country]


@register_to_factory(group="agent")
def asks_twice(task, model: str = "large"):
    draft = current_run().ask(task.input, model=model)
    return current_run().ask(f"Check this: {task.input} {draft}", model=model)


@register_to_factory(group="agent")
def uses_client(task):
    messages = [{"role": "user", "content": task.input}]
    reply = current_run().client.chat.completions.create(model="large", messages=messages)
    return reply.choices[0].message.content
