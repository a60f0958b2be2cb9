"""A table as people save it gives the same numbers as a clean one, or a message with the cause."""

import numpy as np
import pytest

from refimpl import InputError
from webapp.uploads import read_array

CLEAN = [[1.5, -2, 0], [0.25, 4000, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,0\n0.25,4000,6\n",
        "1.5, -2, 0\r\n0.25, 4e3, +6",
        "1.5,-2,0\r0.25,4000,6\r",
        "\ufeff1.5,-2,0\n0.25,4000,6",
        "1.5\t-2\t0\n.25\t4000\t6",
        "  1.5   −2   0\n  0.25 4000  6.\n\n",
        "1,5;-2;0\r\n0,25;4000;6\r\n",
        "1,5;-2;0\n0,25;4.000,0;6",
        "1,5\t-2\t0\n0,25\t4 000\t6",
        '"1,5",-2,0\n"0,25",4000,6',
        '"1.5","-2","0"\n"0.25","4,000","6"',
        "sep=;\na;b;c\n1,5;-2;0\n0,25;4000;6",
        "x1,x2,x3\n1.5,-2,0\n0.25,4000,6",
        "Weights; week 3\n\nleft,middle,right\n1.5,-2,0\n,,\n0.25,4000,6\n,,",
        "Table 1\n1.5 -2 0\n0.25 4000 6",
        "# saved by savetxt\n1.5e+00 -2.0e+00 0.0e+00\n2.5e-01 4.0e+03 6.0e+00",
        ",0,1,2\n0,1.5,-2,0\n1,0.25,4000,6",
        ",a,b,c\n0,1.5,-2,0\n1,0.25,4000,6",
        "name,a,b,c\nfirst,1.5,-2,0\nsecond,0.25,4000,6",
        "1.5,-2,0,,\n0.25,4000,6,,",
        "| a | b | c |\n|---|---|---|\n| 1.5 | -2 | 0 |\n| 0.25 | 4000 | 6 |",
        "```csv\n1.5,-2,0\n0.25,4000,6\n```",
        "[[1.5, -2, 0], [0.25, 4000, 6]]",
        "[[ 1.5e+00 -2.0e+00  0.0e+00]\n [ 2.5e-01  4.0e+03  6.0e+00]]",
        "tensor([[1.50, -2.00, 0.00],\n        [0.25, 4000.00, 6.00]], dtype=torch.float64)",
    ],
)
def test_these_are_all_one_table(text):
    np.testing.assert_array_equal(read_array(text.encode()).array, CLEAN, strict=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_that_spreadsheets_write(encoding):
    table = read_array("größe\tb\tc\r\n1,5\t-2\t0\r\n0,25\t4000\t6".encode(encoding))
    np.testing.assert_array_equal(table.array, CLEAN)
    assert table.notes == ("Line 1 was skipped as a header.", "Commas were read as decimal points.")


def test_nan_inf_and_booleans():
    table = read_array("NaN;inf;TRUE\n-Infinity;−∞;false".encode())
    np.testing.assert_array_equal(table.array, [[np.nan, np.inf, 1], [-np.inf, -np.inf, 0]])


def test_a_first_row_that_may_be_a_header_is_remarked_on():
    table = read_array(b"0,1,2\n3,4,5")
    assert (table.array.shape, "not as a header" in table.notes[0]) == ((2, 3), True)


def test_one_column_with_decimal_commas_is_remarked_on_and_can_be_settled():
    assert "It was read as two columns" in read_array(b"1,5\n2,25").notes[0]
    np.testing.assert_array_equal(read_array(b"1,5;\n2,25;").array, [[1.5], [2.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5", "line 2 has 2 cells, but line 1 has 3"),
        ("a,b\n1,2\n\n3,x", "line 4, column 2: 'x' is not a number"),
        ("1,2,oops\n4,5,6", "line 1, column 3: 'oops' is not a number"),
        ("1,,3\n4,5,6", "line 1, column 2: the cell is empty"),
        ("1.2.3\n4", "line 1, column 1: '1.2.3' is not a number"),
        ("1\n#DIV/0!\n3", "line 2, column 1: '#DIV/0!'"),
        ("1\n-\n3", "line 2, column 1: '-'"),
        ("1,234;5\n6;7", "line 1: '1,234' may mean 1.234 or 1234"),
        ("1,5;2\n3.5;4", "one kind of decimal point"),
        ("1,5\n2\n3,25", "end each line with a semicolon"),
        ("a,b\nc,d", "no numbers"),
        ("[[1, 2], [3]]", "not all of one length"),
        ("[[1, 2], [3, 4]", "do not pair up"),
        ("[[1, 2, ..., 9]]", "'...' is not a number"),
        ("[" * 5000 + "1" + "]" * 5000, "more than 8 deep"),
        ("PK\3\4", "zip file"),
        ("\x7fELF\2\1\1\0\0\0", "it is not an image"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError) as caught:
        read_array(text.encode())
    assert message in str(caught.value)
