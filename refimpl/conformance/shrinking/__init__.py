"""Making the cases that fail few and small, and naming their causes."""
