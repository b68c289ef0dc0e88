"""Colours that stay distinct for colour-blind readers and in grey print."""

# Okabe and Ito's palette, with its yellow last because it is faint on white.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
YELLOW = "#F0E442"
CATEGORIES = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW)

INK = "#1c2430"
MUTED = "#7b8594"
GRID = "#e4e8ed"

SEQUENTIAL = "Cividis"  # a Plotly scale whose lightness rises steadily
