"""The range that logged rows and a Lipschitz constant leave."""
