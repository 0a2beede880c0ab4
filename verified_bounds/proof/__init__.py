"""Problem + hints → bound. Every published number comes from here."""
