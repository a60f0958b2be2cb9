"""What a layer declares: its options, arrays and plan, and the names by which they are known."""
