"""Other libraries' arrays and functions, converted so that the checker sees only NumPy."""
