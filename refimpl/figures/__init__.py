"""Plotly figures of plain arrays, shared by notebooks, reports and the web app."""

from .checks import check_figure
from .heatmaps import heatmap

__all__ = ["check_figure", "heatmap"]
