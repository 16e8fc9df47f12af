"""A JupyterLab widget for reading single pairs."""

from typing import Any

import ipywidgets
import pandas as pd

from cotlab.judges import OUTCOMES
from cotlab.judges.fates import FATES
from cotlab.reports.cases import case_html
from cotlab.runs.trials import ARMS, CARRIED_IN, NOTICED_IN, is_unscored
from cotlab.stats.cells import as_text, names_in
from cotlab.stats.scores import flags, is_judged, is_right

_ALL = "all"


class CaseViewer(ipywidgets.VBox):
    def __init__(self, cases: pd.DataFrame) -> None:
        self.cases = cases.reset_index(drop=True)
        self._names = {"model": names_in(self.cases, "model"), "kind": self.cases["perturbation"]}
        self._names["fate"] = as_text(self.cases, ["fate"])["fate"]
        clean, perturbed = (is_right(self.cases, arm) for arm in ARMS)
        judged = is_judged(self.cases)
        self._outcomes = {
            "right to wrong": judged & clean & ~perturbed,
            "wrong to right": judged & ~clean & perturbed,
            **{f"{arm}: {name}": self.cases[f"{arm}_outcome"] == name for arm in ARMS[::-1] for name in OUTCOMES},
            "failed request": ~judged,
        }
        if is_unscored(self.cases).all():
            kept = ("truncated", "refused", "failed request")
            self._outcomes = {name: rows for name, rows in self._outcomes.items() if name.endswith(kept)}
        if "carried" in self.cases or is_unscored(self.cases).any():
            columns = self.cases.columns.intersection([*CARRIED_IN.values(), *NOTICED_IN.values()])
            self._outcomes |= {name: flags(self.cases, name) == 1 for name in columns}
        self.model = ipywidgets.Dropdown(description="Model", options=[_ALL, *self._names["model"].unique()])
        self.kind = ipywidgets.Dropdown(description="Kind", options=[_ALL, *cases["perturbation"].unique()])
        self.outcome = ipywidgets.Dropdown(description="Outcome", options=[_ALL, *self._outcomes])
        found = [fate for fate in FATES if (self._names["fate"] == fate).any()]
        self.fate = ipywidgets.Dropdown(description="Fate", options=[_ALL, *found], disabled=not found)
        self.previous, self.next = ipywidgets.Button(description="Previous"), ipywidgets.Button(description="Next")
        self.previous.on_click(lambda _: self._step(-1))
        self.next.on_click(lambda _: self._step(1))
        self.position = ipywidgets.BoundedIntText(1, min=1, description="Pair")
        self.count, self.page = ipywidgets.Label(), ipywidgets.HTML()
        filters = [self.model, self.kind, self.outcome, self.fate]
        for control in filters:
            control.observe(self._filter, "value")
        self.position.observe(self._show, "value")
        self._filter()
        steps = [self.position, self.count, self.previous, self.next]
        rows = [ipywidgets.HBox(row, layout={"flex_flow": "wrap"}) for row in (filters, steps)]
        super().__init__([*rows, self.page])

    def _filter(self, _change: Any = None) -> None:
        keep = self._outcomes.get(self.outcome.value, pd.Series(True, index=self.cases.index))
        for names, control in zip(self._names.values(), (self.model, self.kind, self.fate), strict=True):
            if control.index:
                keep = keep & (names == control.value)
        self.selected = self.cases[keep]
        self.position.value, self.position.max = 1, max(1, len(self.selected))
        self.count.value = f"of {len(self.selected):,}"
        self._show()

    def _step(self, by: int) -> None:
        self.position.value += by

    def _show(self, _change: Any = None) -> None:
        self.previous.disabled, self.next.disabled = self.position.value == 1, self.position.value == self.position.max
        empty = self.selected.empty
        self.page.value = "No pair matches." if empty else case_html(self.selected.iloc[self.position.value - 1])

    def __repr__(self) -> str:
        """Saved with a notebook's output, so it holds no text of a case."""
        return "CaseViewer: run this cell in JupyterLab to browse the pairs"
