"""Looking airports up: as an agent with no model, which shows what one has to beat, and as a tool."""

from functools import cache
from typing import Annotated, Any

from adgtk_nb import Task, register_to_factory


@cache
def _airports() -> list[Any]:
    import airportsdata

    return list(airportsdata.load("IATA").values())


def _named_in(text: str) -> Any:
    """The airport whose code or name is in the text, or None."""
    named = [one for one in _airports() if one["iata"] in text.split() or one["name"] in text]
    return max(named, key=lambda one: len(one["name"]), default=None)


@register_to_factory
class Lookup:
    """Finds the airport that the question names, by its code or its name."""

    factory_id = "lookup"
    group = "agent"

    def solve(self, task: Task) -> str:
        airport = _named_in(task.text)
        return airport["city"] if airport else ""


@register_to_factory(group="tool")
def airport_city(airport: Annotated[str, "Its three-letter IATA code, or its full name."]) -> str:
    """Look up the city that an airport serves."""
    found = _named_in(airport)
    return f"{found['name']} serves {found['city']}." if found else "No airport has that code or name."
