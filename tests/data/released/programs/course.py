from refimpl.cli import main
from refimpl.course import grade

try:
    main(["tutorial", "init", "."])
except SystemExit as stop:
    assert stop.code == 0
feedback = grade("ex01_linear")
assert not feedback and "not-accumulated" in repr(feedback)
