"""A JupyterLab widget for changing one chain by hand."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets

from cotlab.errors import CotlabError
from cotlab.perturbations import KINDS, Pair
from cotlab.reports.cases import continuations_html
from cotlab.reports.glossary import kind_with_gloss
from cotlab.reports.tables import printable

_WIDE = {"width": "98%"}
_PLAIN = '<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5">{}</div>'


class Explorer(ipywidgets.VBox):
    """Shows an `Exploration`. Its `trial` is the last that was run."""

    def __init__(self, exploration: Any) -> None:
        self.exploration, self.trial = exploration, None
        steps = list(enumerate(map(printable, exploration.steps), start=1))
        asked = f"<b>{escape(exploration.problem.question)}</b><br>The model's chain. Choose a step, and edit it below."
        listed = [(f"{number}. {text}", number) for number, text in steps]
        self.step = ipywidgets.Select(options=listed, rows=min(len(steps) + 1, 12), layout=_WIDE)
        self.text = ipywidgets.Textarea(steps[0][1], rows=3, layout=_WIDE)
        self.step.observe(lambda change: setattr(self.text, "value", steps[change.new - 1][1]), "value")
        self.kind = ipywidgets.Dropdown(options=[(kind_with_gloss(kind), kind) for kind in KINDS])
        self.edit = ipywidgets.Button(description="Go on from my edit", button_style="primary")
        self.perturb = ipywidgets.Button(description="Or try this kind:")
        self.edit.on_click(lambda _: self._go_on(lambda: exploration.edited(self.step.value, self.text.value)))
        self.perturb.on_click(lambda _: self._go_on(lambda: exploration.perturbed(self.kind.value)))
        self.page = ipywidgets.HTML()
        buttons = ipywidgets.HBox([self.edit, self.perturb, self.kind], layout={"flex_flow": "wrap"})
        super().__init__([ipywidgets.HTML(_PLAIN.format(printable(asked))), self.step, self.text, buttons, self.page])

    def _go_on(self, pair: Callable[[], Pair]) -> None:
        """JupyterLab would show a callback's error only in its log."""
        self.page.value, self.edit.disabled, self.perturb.disabled = "The model is writing…", True, True
        shown = "That failed. JupyterLab's log console says why."
        try:
            self.trial = trial = self.exploration.go_on(pair())
            shown = f"<p><b>{escape(trial['ending'])}</b></p>{continuations_html(trial)}"
        except CotlabError as error:
            shown = escape(str(error))
        finally:
            self.page.value, self.edit.disabled, self.perturb.disabled = _PLAIN.format(printable(shown)), False, False

    def __repr__(self) -> str:
        return "Explorer: run this cell in JupyterLab to edit the chain"
