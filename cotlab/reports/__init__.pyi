from .chain_view import ChainView
from .comparing import Runs
from .conditions import change_table, condition_table, plot_changes
from .plots import OUTCOME_COLOURS, colour, draw_interval, plot_drops, plot_fates, plot_intervals
from .shares import shares_of
from .tables import p_text, percent_within, points_within, result_table
