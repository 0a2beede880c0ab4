"""Problems stated in Python: keywords become the tables of a problem file, and functions are traced."""
