"""Analyse a CSV file and get a chart: python examples/chart.py sales.csv chart.png

The file has the columns `month` and `amount`, and may be saved by any spreadsheet.
"""

import sys

from space_client import Client

source, picture = sys.argv[1:]

with Client() as client, client.create_session(template="data", on_log=sys.stderr.write) as session:
    session.upload(source, "sales.csv")
    query = "SELECT month, sum(amount) AS total FROM 'sales.csv' GROUP BY month ORDER BY month"
    totals = session.run_code(f"COPY ({query}) TO 'totals.json' (ARRAY); FROM 'totals.json'", "sql").rows
    for row in totals:
        print(row["month"], row["total"])
    session.run_code("import pandas; totals = pandas.read_json('totals.json')").check()
    session.run_code("totals.plot.bar(x='month', y='total');").save_png(picture)
