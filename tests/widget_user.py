"""Works a widget from Python, by the labels that a user sees."""

import html
import re

import ipywidgets as w


def parts(widget):
    """The widget and everything visible in it."""
    if "adg-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from parts(child)


def markup(widget):
    return " ".join(part.value for part in parts(widget) if isinstance(part, w.HTML))


def words(widget):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(widget))).split())


def having(widget, role):
    return [part for part in parts(widget) if f"adg-{role}" in part._dom_classes]


def lines(widget):
    """Each labelled line, with its label."""
    found = having(widget, "field") + having(widget, "labelled")
    return [(words(having(line, "label")[0]), line) for line in found]


def field(widget, label, nth=0):
    return [line for name, line in lines(widget) if name == label][nth]


def control(widget, label, nth=0):
    line = field(widget, label, nth)
    return (having(line, "editor") or line.children[1:])[0]


def wrong(widget):
    """The error at each field that has one."""
    marked = having(widget, "wrong")
    return {name: words(having(line, "note")[0]) for name, line in lines(widget) if line in marked}


def buttons(widget):
    return {part.description: part for part in parts(widget) if isinstance(part, w.Button | w.ToggleButton)}


def press(widget, start):
    found = next(button for name, button in buttons(widget).items() if name.startswith(start))
    assert not found.disabled
    if isinstance(found, w.Button):
        found.click()
    else:
        found.value = not found.value


def enter(widget, label, text, nth=0):
    """Type in a field, or choose from its list."""
    found = control(widget, label, nth)
    setattr(found, "label" if isinstance(found, w.Dropdown) else "value", text)


def options(widget, label):
    return [name for name, _ in control(widget, label).options]


def tab(widget, name):
    next(it for it in parts(widget) if isinstance(it, w.ToggleButtons) and name in it.options).value = name


def links(widget):
    outputs = [output for part in parts(widget) if isinstance(part, w.Output) for output in part.outputs]
    return [output["data"]["text/plain"] for output in outputs]


def keys(composer):
    return composer.blueprint.to_dict()


def vary(composer, label, values=None):
    press(field(composer, label), "Vary")
    if values:
        enter(composer, label, values)


def yaml_box(composer):
    tab(composer, "YAML")
    return next(part for part in parts(composer) if isinstance(part, w.Textarea))
