"""SQL reads files directly, as people and their spreadsheets save them."""

import codecs

import pytest

TABLE = "application/vnd.space.table+json"
PRICES = [["Zoë", 1234.5], ["a;b, c", 2.25]]
SAVED = {
    "plain": 'name,price\nZoë,1234.5\n"a;b, c",2.25\n'.encode(),
    "no-last-newline": 'name,price\nZoë,1234.5\n"a;b, c",2.25'.encode(),
    "bom-crlf": 'name,price\r\nZoë,1234.5\r\n"a;b, c",2.25\r\n'.encode("utf-8-sig"),
    "cr": 'name,price\rZoë,1234.5\r"a;b, c",2.25\r'.encode(),
    "blank-lines": 'name,price\nZoë,1234.5\n\n"a;b, c",2.25\n\n'.encode(),
    "semicolons": 'name;price\r\nZoë;1234,5\r\n"a;b, c";2,25\r\n'.encode("utf-8-sig"),
    "semicolons-points": 'name;price\nZoë;1234.5\n"a;b, c";2.25\n'.encode(),
    "thousands": 'name;price\nZoë;1.234,5\n"a;b, c";2,25\n'.encode(),
    "declared": 'sep=;\r\nname;price\r\nZoë;1234,5\r\n"a;b, c";2,25\r\n'.encode(),
    "windows": 'name;price\r\nZoë;1234,5\r\n"a;b, c";2,25\r\n'.encode("cp1252"),
    "utf-16": codecs.BOM_UTF16_LE + "name\tprice\r\nZoë\t1234.5\r\na;b, c\t2.25\r\n".encode("utf-16-le"),
    "title": 'Prices\r\n\r\nname;price\r\nZoë;1.234,5\r\n"a;b, c";2,25\r\n'.encode(),
    "padded-title": 'Prices,\nname,price\nZoë,1234.5\n"a;b, c",2.25\n'.encode(),
    "mixed-line-ends": 'name,price\r\nZoë,1234.5\n"a;b, c",2.25\r\n'.encode(),
}


@pytest.fixture
def table(shared_box):
    def run(query):
        result = shared_box.cell(query, "sql")
        assert result["error"] is None, result["error"]
        return result["results"][-1][TABLE]

    return run


@pytest.mark.parametrize("name", SAVED)
def test_a_csv_file_is_read_however_it_was_saved(shared_box, table, name):
    shared_box.write(f"{name}.csv", SAVED[name])
    for source in (f"'{name}.csv'", f"read_csv('{name}.csv')"):
        assert table(f"SELECT name, price FROM {source}")["rows"] == PRICES
    copy = f"CREATE OR REPLACE TABLE t (name TEXT, price DOUBLE); COPY t FROM '{name}.csv' (HEADER); FROM t"
    assert table(copy)["rows"] == PRICES


def test_a_csv_file_can_be_described_named_and_viewed(shared_box, table):
    shared_box.write("w.csv", "é;ip;price\na;192.168.100.200;1.000,5\n".encode("cp1252"))
    assert [row[1] for row in table("DESCRIBE 'w.csv'")["rows"]] == ["VARCHAR", "VARCHAR", "DOUBLE"]
    assert table("SELECT data.ip FROM 'w.csv' data JOIN 'w.csv' ON w.ip = data.ip")["rows"] == [
        ["192.168.100.200"]
    ]
    shared_box.cell("CREATE VIEW prices AS FROM 'w.csv'", "sql")
    shared_box.write("w.csv", "é;ip;price\na;192.168.100.200;9,99\n".encode("cp1252"))
    assert table("SELECT price FROM prices")["rows"] == [[9.99]]
    shared_box.write("one.csv", b"price\r\n2,50\r\n4\r\n")
    assert table("SELECT sum(price) FROM 'one.csv'")["rows"] == [[6.5]]


def test_numbers_that_could_be_read_two_ways_are_refused_with_the_remedy(shared_box, table):
    shared_box.write("doubt.csv", b"name;count\na;1.234\nb;12\n")
    error = shared_box.cell("FROM 'doubt.csv'", "sql")["error"]
    remedy = "read_csv('doubt.csv', decimal_separator = ',', thousands = '.')"
    assert remedy in error["message"]
    shared_box.write("doubt-free.csv", b"name;count\nc;5\n")
    for source in (
        "'doubt*.csv'",
        "read_csv(['doubt-free.csv', 'doubt.csv'])",
        "read_csv('doubt.csv', skip=0)",
    ):
        assert shared_box.cell(f"FROM {source}", "sql")["error"]["name"] == "AmbiguousNumbers"
    assert table(f"SELECT sum(count) FROM {remedy}")["rows"] == [[1246]]


def test_a_broken_row_is_refused_and_never_dropped(shared_box):
    shared_box.write("ragged.csv", b"a,b\n1,2\n3,4,5\n6,7\n8,9\n")
    result = shared_box.cell("FROM 'ragged.csv'", "sql")
    assert result["error"], result
    assert "ragged.csv" in result["error"]["message"]


def test_parquet_json_and_sqlite_are_joined_in_one_query(shared_box, table):
    shared_box.write("towns.json", b'[{"id": 1, "town": "Oslo"}]')
    shared_box.sh("""sqlite3 shop.db "CREATE TABLE sales (id, amount); INSERT INTO sales VALUES (1, 2.5)" """)
    written = shared_box.cell("COPY (SELECT 1 AS id, 'tea' AS item) TO 'items.parquet'", "sql")
    assert [each["path"] for each in written["changes"]] == ["/home/user/items.parquet"]
    query = "SELECT town, item, amount FROM 'towns.json' JOIN 'items.parquet' USING (id) JOIN {} USING (id)"
    assert table(query.format("'shop.db'"))["rows"] == [["Oslo", "tea", 2.5]]
    assert table(f"ATTACH 'shop.db' AS shop; {query.format('shop.sales')}")["rows"] == [["Oslo", "tea", 2.5]]
    shared_box.sh("""sqlite3 shop.db "INSERT INTO sales VALUES (2, 4), (3, '')" """)
    assert table("SELECT sum(amount) FROM shop.sales")["rows"] == [[6.5]]
    assert "read-only" in shared_box.cell("DELETE FROM shop.sales", "sql")["error"]["message"]


def test_tables_are_typed_exact_and_bounded(shared_box, table):
    found = table(
        "SELECT 9007199254740993 AS big, DATE '2020-02-03' AS day, NULL AS none, 'from a.csv' AS said"
    )
    assert found["rows"] == [["9007199254740993", "2020-02-03", None, "from a.csv"]]
    assert found["columns"][1] == {"name": "day", "type": "DATE"}
    long = table("CREATE TABLE numbers AS FROM range(5000); FROM numbers")
    assert (len(long["rows"]), long["truncated"]) == (1000, True)
    assert "absent" in shared_box.cell("FROM absent", "sql")["error"]["message"]
    assert table("SELECT count(*) FROM numbers")["rows"] == [[5000]]
