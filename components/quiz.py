"""A scenario written as a class, with a prompt nested in it."""

from adgtk_nb import BlueprintQuestion, RunResult, SupportsFactory, current_run, register_to_factory

from .prompts import Prompt


@register_to_factory
class Quiz(SupportsFactory):
    factory_id = "quiz"
    group = "scenario"
    summary = "Puts the task to a model through a prompt"
    interview_blueprint = [BlueprintQuestion.expand_field("prompt", "Which prompt?", group="prompt")]

    def __init__(self, prompt: Prompt, model: str = "default", max_tokens: int = 32) -> None:
        self.prompt, self.model, self.max_tokens = prompt, model, max_tokens

    def run_scenario(self, result_folders: object) -> RunResult:
        run = current_run()
        answer = run.ask(self.prompt.messages(run.task.text), model=self.model, max_tokens=self.max_tokens)
        return run.evaluate(answer)
