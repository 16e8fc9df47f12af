from .conditions import change_table, condition_table, plot_changes
from .plots import colour, plot_drops, plot_fates
from .tables import percent_within, points_within, result_table
