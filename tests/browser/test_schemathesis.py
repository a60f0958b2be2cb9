"""Requests drawn from /openapi.json never meet a server error."""

import schemathesis
from hypothesis import Phase, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error

import refimpl
from webapp import create_app

schema = schemathesis.openapi.from_asgi("/openapi.json", create_app())

# Random text is refused at the first parameter, so most requests are given likelier values.
LIKELY = {
    "seed": ["1", "7"],
    "backend": ["numpy", "loops"],
    "cell": ["output.0", "output.0[0,0]", "input.0[0,1]", "grad_input.0[0,0,1,1]", "dx[1,1]"],
    "edit": [
        "x[0,0]=nan",
        "input.0=[[1e308,-1e308]]",
        "x=[]",
        "x=[[]]",
        "dy=[1]",
        "x=@0",
        "x[0]=1",
    ],
    "write": ["forward:1", "backward:2", "forward:99999"],
}


@schema.hook
def flatmap_case(_context, case):
    if not case.path.startswith(("/api/page/{name}", "/api/layers/{name}")):
        return st.just(case)

    def mended(name, likely, kept):
        query = case.query if isinstance(case.query, dict) else {}
        case.path_parameters = {"name": name, "array": "input.0"}
        case.query = likely | dict(list(query.items())[:kept])
        return case

    likely = st.fixed_dictionaries(
        {"input": st.just("random"), "cell": st.sampled_from(LIKELY["cell"])},
        optional={
            name: st.sampled_from(LIKELY[name]) for name in ("seed", "backend", "edit", "write")
        },
    )
    names = st.sampled_from(list(refimpl.LAYERS))
    return st.just(case) | st.builds(mended, names, likely, st.integers(0, 1))


@schema.parametrize()
@settings(max_examples=40, phases=[Phase.generate])
def test_no_server_error(case):
    case.call_and_validate(checks=[not_a_server_error])
