"""Drawing cases from a layer's own description and a seed."""
