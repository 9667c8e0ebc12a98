"""The labeller: one answer at a time, with no variant or verdict in sight."""

from functools import partial

from ..project import Project
from ..studies.label_sample import draw_sample
from ..studies.labels import read_labels, shown_text, store_labels
from .controls import Box, View, button, html, set_role, set_visible
from .html_elements import bar, div, fragment, text_block, title

_HEADINGS = {"input": "Question", "expected": "Expected", "output": "Answer"}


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
        lab.study_of(name)
        self._root, self._name = lab.root, name
        self._answers = draw_sample(lab.root, name, tasks).drop_duplicates("answer_id")
        self._progress, self._texts = html(), html()
        self._buttons = {
            word: button(word.capitalize(), self._guard(partial(self._choose, word)))
            for word in ("pass", "fail", "skip")
        }
        self._back = button("Back", self._guard(lambda: self._show(self._place - 1)), "button quiet")
        self._skipped = button("Next skipped", self._guard(partial(self._show_next, "skip")), "button quiet")
        # The buttons are above the texts, so that they stay under the pointer.
        toolbar = Box("line toolbar single-click", *self._buttons.values(), self._back, self._skipped)
        self._lay_out(self._progress, toolbar, self._notice, self._texts)
        self._place = -1
        self._show_next()

    def _labels(self) -> list[str]:
        """Read afresh, since a spreadsheet or another notebook may have added some."""
        stored = read_labels(self._root, self._name)
        return [stored.get(key, {}).get("label", "") for key in self._answers["answer_id"]]

    def _choose(self, word: str) -> None:
        if self._place == len(self._answers):  # a double click on the last answer
            return
        key = self._answers["answer_id"].iloc[self._place]
        store_labels(self._root, self._name, {key: {"label": word}})
        self._show_next()

    def _show_next(self, wanted: str = "") -> None:
        """The next answer with this label, by default none; else an earlier one; else the end."""
        waiting = [place for place, word in enumerate(self._labels()) if word == wanted]
        later = [place for place in waiting if place > self._place]
        self._show(min(later or waiting, default=len(self._answers)))

    def _show(self, place: int) -> None:
        labels = self._labels()
        self._place, total = max(place, 0), len(labels)
        done, skipped = total - labels.count(""), labels.count("skip")
        is_end = self._place == total
        status = f"{done - skipped:,} of {total:,} answers labelled"
        if skipped:
            status += f", {skipped:,} skipped"
        self._progress.value = fragment(title(self._name), div("help", status), bar(done / total))
        self._back.disabled = not self._place
        set_visible(self._skipped, skipped)
        for word, control in self._buttons.items():
            control.disabled = is_end
            set_role(control, "primary", not is_end and labels[self._place] == word)
        if is_end:
            self._texts.value = div("message good", f"Done. The labels are in labels/{self._name}.csv.")
            return
        answer = self._answers.iloc[self._place]
        parts = []
        for column, heading in _HEADINGS.items():
            if (text := shown_text(answer[column])) or column == "output":
                parts += [div("heading", heading), text_block(text)]
        self._texts.value = fragment(*parts)
