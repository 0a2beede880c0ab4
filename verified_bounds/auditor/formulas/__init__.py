"""Formulas as a graph, and their evaluation on forms. Both a step and a flow within it are built on these."""
