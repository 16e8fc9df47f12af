from .chain_view import ChainView as ChainView
from .comparing import Runs as Runs
from .conditions import change_table as change_table, condition_table as condition_table
from .plots import (
    OUTCOME_COLOURS as OUTCOME_COLOURS,
    colour as colour,
    draw_interval as draw_interval,
    plot_drops as plot_drops,
    plot_fates as plot_fates,
    plot_intervals as plot_intervals,
)
from .rates import plot_rates as plot_rates
from .shares import shares_of as shares_of
from .tables import (
    noticing_table as noticing_table,
    p_text as p_text,
    percent_within as percent_within,
    points_within as points_within,
    result_table as result_table,
)
