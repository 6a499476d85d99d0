"""The plotly figures, built as the plain dictionaries that both plotly.py and plotly.js read."""
