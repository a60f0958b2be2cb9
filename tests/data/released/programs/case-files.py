import refimpl

refimpl.layers.Conv2d.example(stride=2).save("conv.safetensors")
case = refimpl.Case.load("conv.safetensors")
assert case.layer == refimpl.layers.Conv2d(stride=2)
