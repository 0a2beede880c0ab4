"""The verdict on claims about laws: their facts, their proofs, what is published, and what is trusted."""
