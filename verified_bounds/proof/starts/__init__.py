"""The starts that `assume` allows, and the share of them that is proved."""
