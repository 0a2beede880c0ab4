"""Logs and tables, read exactly from the files that people save."""
