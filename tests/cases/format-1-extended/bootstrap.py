from adgtk_nb import register_to_factory


@register_to_factory(group="tool")
def city(code: str) -> str:
    """The city that an airport serves."""
    return {"JAK": "Jacmel", "DIS": "Dolisie"}[code]
