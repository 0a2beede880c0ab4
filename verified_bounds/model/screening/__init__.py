"""Readies a log for statistics: counts repeated rows once, and finds the exclusions that hide outcomes."""
