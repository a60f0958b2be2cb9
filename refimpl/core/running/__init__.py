"""Running a pass: choosing its version, binding its arguments, and cutting it into chunks."""
