import pytest

from sandboxes.pages.browsing import PREVIEW_BYTES, preview_of
from sandboxes.pages.forms import parse_env
from tenants.errors import Invalid
from tenants.pages.tags import as_advice, as_label, as_text


def test_an_env_file_can_be_pasted():
    text = "# keys\r\nexport A='x y'\r\n\r\n B = 1=2 \nC=\nD=\"it's\""
    assert parse_env(text) == {"A": "x y", "B": "1=2", "C": "", "D": "it's"}


@pytest.mark.parametrize("line", ["s3cret", "=s3cret", "two words=s3cret"])
def test_a_bad_env_line_is_named_by_number_and_never_repeated(line):
    with pytest.raises(Invalid, match="Line 2") as refusal:
        parse_env(f"A=1\n{line}")
    assert "s3cret" not in refusal.value.message


def test_ordinary_text_in_any_script_is_left_alone():
    text = "café 日本語 שלום می\u200cشود 👩\u200d🚀"
    assert as_label(text) == text
    assert as_text(f"\t{text}\r\n") == f"\t{text}\r\n"


def test_a_preview_never_ends_in_half_a_character():
    data = b"x" * (PREVIEW_BYTES - 1) + "é".encode()
    preview = preview_of("/notes", len(data), data, source=False, page_url="", image_url="")
    assert preview.cut and preview.lines == ["x" * (PREVIEW_BYTES - 1)]


def test_a_nodes_advice_marks_code_and_stays_text():
    assert as_advice("Run `<b>` <i>`") == "Run <code>&lt;b&gt;</code> &lt;i&gt;`"
