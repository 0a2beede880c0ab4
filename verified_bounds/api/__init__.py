"""The functions and classes that users call: each ties a search or a check to its limits, files and text."""
