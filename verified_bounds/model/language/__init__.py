"""The formula language: text to nodes, and back."""
