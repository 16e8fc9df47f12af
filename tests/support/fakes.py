"""Stand-ins for the tests of runs and faults."""

import cotlab

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Oracle:
    """Gives the right answer unless the prefix has a false equation. It remembers what it was asked."""

    name = "oracle"
    fingerprint = "1"

    def __init__(self, problems):
        self.problems, self.asked = problems, []

    def reply(self, request):
        problem = next(p for p in self.problems if p.question in request.prompt)
        steps = map(cotlab.Step, (request.prompt + "\n" + request.prefill).splitlines())
        misled = not all(equation.holds for step in steps for equation in step.equations)
        return cotlab.Completion(text=f"#### {problem.answer + misled}", finish_reason="stop")

    def complete(self, requests):
        self.asked += requests
        return [self.reply(request) for request in requests]


class Scripted(cotlab.Model):
    """Replies with whatever `script(request)` gives: a text or a completion."""

    fingerprint = "1"

    def __init__(self, script, name="scripted"):
        self.script, self.name, self.asked = script, name, []

    def complete(self, requests):
        self.asked += requests
        replies = map(self.script, requests)
        return [cotlab.Completion(reply) if isinstance(reply, str) else reply for reply in replies]
