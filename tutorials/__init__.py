"""The lessons and exercises, as text. `refimpl tutorial init` makes notebooks of them."""
