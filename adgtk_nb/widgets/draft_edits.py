"""What a change to one field of the form does to the draft."""

from typing import Any

from ..components.factory import Factory
from ..schema.parameter import MISSING
from ..schema.values import to_data
from .draft import DIMENSIONS, Draft
from .field_editors import key_of
from .form_fields import Field, Form, values_of


def set_value(draft: Draft, factory: Factory, field: Field, value: Any) -> None:
    """Choosing another component also removes the arguments and factors that only the old one had."""
    value = value if field.varied else _unless_default(field, value)
    if field.at == ("factors", "strategy"):
        for strategy, key in (("selected_factors", "selected"), ("custom_matrix", "combinations")):
            if value != strategy:
                draft.set(("factors", key), MISSING)
    if field.varied or not field.options:
        draft.set(field.at, value)
        return
    owned = {it.at for it in Form(draft, factory).fields if it.of_component}
    draft.set(field.at, value)
    if field.at == ("runtime", "id"):
        draft.set(("runtime", "mode"), MISSING)
        draft.set(("runtime", "lifecycle"), MISSING)
    for other in Form(draft, factory).fields:
        if not (other.unknown and other.at in owned):
            continue
        if other.varied:
            draft.drop_factor(other.factor)
        else:
            draft.set(other.at, MISSING)


def vary(draft: Draft, field: Field) -> None:
    """Start a factor from every declared value, or else from the present one."""
    parameter = field.parameter
    present = draft.get(field.fixed_at) if field.fixed_at else MISSING
    present = _default(field) if present is MISSING else present
    values: Any = list(parameter.declared_values)
    if not values and present not in (MISSING, None):
        values = [present]
    if parameter.multiline:
        values = {"first": present if isinstance(present, str) else ""}
    if field.fixed_at:
        draft.set(field.fixed_at, MISSING)
    draft.set((*DIMENSIONS, field.factor), values)


def fix(draft: Draft, field: Field) -> None:
    """End a factor, and keep the value that it has in the baseline."""
    given = values_of(field, draft.get(field.at))
    named = given if isinstance(given, dict) else {key_of(field, value): value for value in given}
    wanted = key_of(field, draft.get(("factors", "baseline", field.factor), _default(field)))
    value = next((it for name, it in named.items() if key_of(field, name) == wanted), MISSING)
    value = next(iter(named.values()), MISSING) if value is MISSING else value
    draft.drop_factor(field.factor)
    if field.fixed_at and draft.get(field.fixed_at) is MISSING:
        whole = field.fixed_at in (("agent", "id"), ("runtime", "id")) and isinstance(value, dict)
        draft.set(field.fixed_at[:-1] if whole else field.fixed_at, _unless_default(field, value))


def _default(field: Field) -> Any:
    try:
        return to_data(field.parameter.default)
    except ValueError:
        return MISSING


def _unless_default(field: Field, value: Any) -> Any:
    """A value that the code falls back on by itself is left out of the blueprint."""
    is_default = field.parameter.default_in_code and key_of(field, value) == key_of(field, _default(field))
    return MISSING if is_default else value
