"""What a change to one field of the form does to the draft."""

from typing import Any

from ..blueprint.matrix.strategies import REQUIRED_KEYS
from ..blueprint.schema.parameter import MISSING
from ..blueprint.schema.values import to_data
from ..components.factory import Factory
from .draft import DIMENSIONS, Draft
from .field_editors import key_of
from .form_fields import Field, Form, id_of, values_of

# Choices whose neighbouring keys belong to what is chosen, with those that suit any choice.
_KEPT_BESIDE: dict[Any, tuple[str, ...]] = {
    ("dataset", "id"): ("sample",),
    ("runtime", "id"): (),
    ("stop_early", "goal"): ("metric",),
}


def set_value(draft: Draft, factory: Factory, field: Field, value: Any) -> None:
    """Another choice puts aside the keys that only the old one had, until that is chosen again."""
    if field.varied:
        _follow_renaming(draft, field, value)
        draft.set(field.at, value)
        return
    value = _unless_default(field, value)
    if field.many or not field.choices:
        draft.set(field.at, value)
        return
    owned = {it.at for it in Form(draft, factory).fields if it.of_component}
    with draft.putting_aside(field.at, id_of(draft.get(field.at), field.id_key)):
        draft.set(field.at, value)
        for at in _keys_of_old_choice(draft, field, value):
            draft.set(at, MISSING)
        orphans = [it for it in Form(draft, factory).fields if it.unknown and it.at in owned]
        for orphan in orphans:
            if orphan.varied:
                _drop_factor(draft, orphan.factor)
            else:
                draft.set(orphan.at, MISSING)
    if draft.bring_back(field.at, id_of(value, field.id_key)) and not field.id_key:
        draft.set(field.at, value)


def _keys_of_old_choice(draft: Draft, field: Field, value: Any) -> list[Any]:
    if field.at == ("factors", "strategy"):
        return [("factors", key) for strategy, key in REQUIRED_KEYS.items() if strategy != value]
    if field.at not in _KEPT_BESIDE:
        return []
    parent, own = field.at
    kept = () if value is MISSING else (own, *_KEPT_BESIDE[field.at])
    return [(parent, key) for key in draft.mapping((parent,)) if key not in kept]


def _follow_renaming(draft: Draft, field: Field, value: Any) -> None:
    """If one value of a factor is renamed or retyped, the baseline and the rules that named it follow."""
    old = [key_of(field, it) for it in values_of(field, draft.get(field.at))]
    labels = list(values_of(field, value))
    new = [key_of(field, it) for it in labels]
    changed = [at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other]
    if len(old) != len(new) or len(changed) != 1 or old[changed[0]] in new or new[changed[0]] in old:
        return
    rules = [*draft.entries(("factors", "exclude")), *draft.entries(("factors", "combinations"))]
    for rule in [draft.get(("factors", "baseline")), *rules]:
        if isinstance(rule, dict) and key_of(field, rule.get(field.factor, MISSING)) == old[changed[0]]:
            rule[field.factor] = labels[changed[0]]


def vary(draft: Draft, field: Field) -> None:
    """Start a factor from the values that it had, else from every declared value or the present one."""
    present = draft.get(field.fixed_at) if field.fixed_at else MISSING
    if draft.bring_back(field.factor, present):
        return
    present = _default(field) if present is MISSING else present
    values: Any = list(field.parameter.declared_values)
    if not values and present not in (MISSING, None):
        values = [present]
    if field.parameter.group == "tool":
        values = {"without": [], "with": present} if present else {"without": []}
    if field.parameter.multiline:
        values = {"first": "" if present is MISSING else present}
    if field.fixed_at:
        draft.set(field.fixed_at, MISSING)
    draft.set((*DIMENSIONS, field.factor), values)


def fix(draft: Draft, field: Field) -> None:
    """End a factor, and keep the value that it has in the baseline."""
    given = values_of(field, draft.get(field.at))
    named = given if isinstance(given, dict) else {key_of(field, value): value for value in given}
    wanted = key_of(field, draft.get(("factors", "baseline", field.factor), _default(field)))
    first = next(iter(named.values()), MISSING)
    value = next((it for name, it in named.items() if key_of(field, name) == wanted), first)
    value = _unless_default(field, value) if field.fixed_at else MISSING
    with draft.putting_aside(field.factor, value):
        _drop_factor(draft, field.factor)
        if field.fixed_at and draft.get(field.fixed_at) is MISSING:
            if field.fixed_at in (("agent", "id"), ("runtime", "id")) and isinstance(value, dict):
                whole = {"id" if key == "factory_id" else key: item for key, item in value.items()}
                draft.set(field.fixed_at[:-1], draft.mapping(field.fixed_at[:-1]) | whole)
            else:
                draft.set(field.fixed_at, value)


def _drop_factor(draft: Draft, name: str) -> None:
    """With everything that names it. A rule of `exclude` goes whole: the rest would exclude more."""
    draft.set((*DIMENSIONS, name), MISSING)
    draft.set(("factors", "baseline", name), MISSING)
    for key in ("selected", "exclude", "combinations"):
        entries = draft.entries(("factors", key))
        kept = [it for it in entries if it != name and not (isinstance(it, dict) and name in it)]
        if key == "combinations":
            kept = [{k: v for k, v in it.items() if k != name} for it in entries if isinstance(it, dict)]
        if kept != entries:
            draft.set(("factors", key), kept if any(kept) else MISSING)


def _default(field: Field) -> Any:
    try:
        return to_data(field.parameter.default)
    except ValueError:
        return MISSING


def _unless_default(field: Field, value: Any) -> Any:
    """A value that the code falls back on by itself is left out of the blueprint."""
    is_default = field.parameter.default_in_code and key_of(field, value) == key_of(field, _default(field))
    return MISSING if is_default else value
