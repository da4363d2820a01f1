import codecs

import pytest

from sandboxes.previews.tables import MAX_COLUMNS, MAX_ROWS, read_table
from space_runtime.store.text import decode

WORDS = "café\nnaïve\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "UTF-8"),
        (codecs.BOM_UTF8, "UTF-8"),
        (codecs.BOM_UTF16_LE, "UTF-16LE"),
        (codecs.BOM_UTF16_BE, "UTF-16BE"),
        (codecs.BOM_UTF32_LE, "UTF-32LE"),
        (b"", "UTF-16LE"),
        (b"", "UTF-16BE"),
        (b"", "Latin-1"),
    ],
)
def test_text_is_read_and_saved_in_its_own_form(mark, encoding, ending):
    def saved(words):
        return mark + words.replace("\n", ending).encode(encoding)

    text = decode(saved(WORDS))
    assert (text.with_lf, text.encoding, text.bom) == (WORDS, encoding, bool(mark))
    assert text.encode_like(WORDS + "déjà\n") == saved(WORDS + "déjà\n")
    assert WORDS.startswith(decode(saved(WORDS)[:-3], whole=False).with_lf)


def test_windows_quotes_damage_and_binary_are_told_apart():
    assert decode("“5 €”".encode("cp1252")).content == "“5 €”"
    damaged = decode("żółć".encode() + b"\xff")
    assert (damaged.content, damaged.damaged) == ("żółć\udcff", True)
    for binary in (b"\0" * 100, b"\x7fELF\2\1\1\0\0\0\0\0", b"\1\0\2\0\3\0\4\0", bytes(range(1, 256))):
        assert decode(binary) is None


def test_untouched_lines_of_a_mixed_file_keep_their_endings():
    text = decode(b"a\r\nb\nc\r\nd\re")
    assert text.encode_like(text.editable) == b"a\r\nb\nc\r\nd\re"
    assert text.encode_like("a\nnew\nb\nd\ne") == b"a\r\nnew\r\nb\nd\re"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize(
    "saved",
    [
        'name,price\r\n"Café\r\nnoir","1,50"\r\n"a ""b""","2,00"\r\n',
        'name;price\r\n"Café\nnoir";1,50\r\n;\r\n"a ""b""";2,00\r\n',
        'name\tprice\t\r"Café\rnoir"\t1,50\t\r"a ""b"""\t2,00\t',
        'sep=;\nname;price\n"Café\nnoir";1,50\n"a ""b""";2,00\n',
        'Prices, in euros;\n\nname; price\n"Café\nnoir"; 1,50\n"a ""b"""; 2,00\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, encoding):
    table = read_table(decode(saved.encode(encoding)).editable)
    assert [table.header, *table.rows] == [["name", "price"], ["Café\nnoir", "1,50"], ['a "b"', "2,00"]]
    assert not table.cut


def test_a_large_table_is_cut_and_says_so():
    long, wide = read_table("a,b\n" * 30_000), read_table("a," * 60_000)
    assert (len(long.rows), long.cut, len(wide.header), wide.cut) == (MAX_ROWS, True, MAX_COLUMNS, True)
    assert read_table("a,b\n1,2\n3,4", whole=False).rows == [["1", "2"]]
    assert read_table(",,\n\n") is None
