"""Handing out the course, and marking its exercises."""
