"""The labeller: one answer at a time, with no variant or verdict in sight."""

import re
import time
from functools import partial

from ..project import Project
from .controls import Box, View, button, html, set_role
from .html_elements import bar, div, fragment, texts, title

_READING_SECONDS = 0.6  # a press that comes sooner after the last is a double click, or a held key
_FORMULA_MARK = re.compile(r"^'(?=\s*[-=+@])")  # which only a spreadsheet needs


class Labeller(View):
    """Label the answers of `lab.to_label` one at a time. Each click is saved in `labels/NAME.csv`.

    Args:
        lab: the project.
        name: the experiment.
        tasks: how many tasks to sample. A larger sample contains the smaller.

    Example:
        Labeller(lab, "prompts")
    """

    def __init__(self, lab: Project, name: str, tasks: int = 50) -> None:
        super().__init__()
        self._lab, self._name = lab, name
        self._sample = lab.to_label(name, tasks).replace(_FORMULA_MARK, "", regex=True)
        self._labels = list(self._sample["label"].fillna(""))
        self._last_press = float("-inf")
        self._progress, self._texts = html(), html("task")
        actions = {word: self._guard(partial(self._label, word)) for word in ("pass", "fail", "skip")}
        self._buttons = {word: button(word.title(), action) for word, action in actions.items()}
        self._back = button("Back", self._guard(lambda: self._show(self._place - 1)), "quiet")
        # The buttons are above the texts, so that they stay under the pointer.
        toolbar = Box("line toolbar", *self._buttons.values(), self._back)
        self.children += self._progress, toolbar, self._notice, self._texts
        self._show_next()

    def _label(self, word: str) -> None:
        if time.monotonic() - self._last_press >= _READING_SECONDS and self._place < len(self._labels):
            self._lab.label(self._name, self._sample.iloc[[self._place]].assign(label=word))
            self._labels[self._place] = word
            self._show_next()
        self._last_press = time.monotonic()

    def _show_next(self) -> None:
        """The first answer with no label, or else the end."""
        self._show([*self._labels, ""].index(""))

    def _show(self, place: int) -> None:
        self._place, total = max(place, 0), len(self._labels)
        done, skipped = total - self._labels.count(""), self._labels.count("skip")
        status = f"{done - skipped:,} of {total:,} answers labelled, {skipped:,} skipped"
        self._progress.value = fragment(title(self._name), div("help", status), bar(done / total))
        self._back.disabled, is_end = not self._place, self._place == total
        for word, control in self._buttons.items():
            control.disabled = is_end
            set_role(control, "primary", not is_end and self._labels[self._place] == word)
        if is_end:
            self._texts.value = div("message good", f"Done. The labels are in labels/{self._name}.csv.")
        else:
            question, expected, answer = self._sample.loc[self._place, ["input", "expected", "output"]]
            self._texts.value = texts({"Question": question, "Expected": expected or None, "Answer": answer})
