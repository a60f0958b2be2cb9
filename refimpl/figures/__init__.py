"""Plotly figures of plain arrays, shared by notebooks, reports and the web app."""

from .checks import check_figure, check_maps, step_curve
from .heatmaps import heatmap

__all__ = ["check_figure", "check_maps", "heatmap", "step_curve"]
