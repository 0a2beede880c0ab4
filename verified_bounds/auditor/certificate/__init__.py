"""The file: its records, and the readers that refuse whatever the specification does not allow."""
