"""The task itself, step by step."""

import threading
from collections.abc import Callable

from sandboxes.actions.sessions import create_session, pause_session
from sandboxes.models import Session
from snapshots.actions.branches import fork
from snapshots.actions.snapshots import take_snapshot
from space_portal.demo import project
from space_portal.demo.driver import FOLDER, Driver
from tenants.models import Member

NAME = "Demo: expense report"
FORK_NAME = "Demo: parse digits instead"
GOOD_SNAPSHOT = "Tests pass"
BAD_SNAPSHOT = "A test fails"
TEST = "python3 -m unittest"
# 19.99 is a little less than that as a float, so a cent goes missing.
BREAKING_EDIT = "sed -i '/^from decimal/,+1d; s/Decimal(text.strip())/float(text)/' tally/money.py"


def perform(
    member: Member, labels: dict[str, str], stopping: threading.Event, tell: Callable[[str], None]
) -> list[Session]:
    """Returns the session, left running, and its fork, left paused."""
    tell("writing a small Python project")
    session = create_session(member, name=NAME, labels=labels)
    agent = Driver(session, stopping)
    agent.edit(f"mkdir -p {FOLDER}/{{data,tally,tests}} && touch {FOLDER}/tests/__init__.py", cwd=None)
    agent.write("data/expenses.csv", project.EXPENSES)
    agent.write("tally/money.py", project.MONEY)
    agent.write("tally/report.py", project.REPORT)
    agent.write("tests/test_tally.py", project.TESTS)
    agent.type(f"cd {FOLDER} && {TEST} -v")
    agent.write("tally/chart.py", project.CHART)
    agent.write("tally/__main__.py", project.MAIN)
    agent.type("python3 -m tally")

    tell("its tests pass, so taking a named snapshot")
    agent.type("python3 -q", terminal="scratch", in_python=True)
    agent.type("notes = ['tests pass']  # only in memory", terminal="scratch", in_python=True)
    good = take_snapshot(session, name=GOOD_SNAPSHOT)

    tell("working on, and breaking something unnoticed")
    agent.write("README.md", project.README)
    agent.edit(f"cat >> data/expenses.csv <<'END'\n{project.APRIL}END")
    agent.edit(BREAKING_EDIT)
    agent.write("tally/report.py", project.REPORT_WITH_SHARES)
    agent.edit("mv tally/chart.py tally/png.py && sed -i 's/tally.chart/tally.png/' tally/__main__.py")
    agent.type("python3 -m tally && ls")

    tell("a test fails, and the first fix is the wrong one")
    agent.run(TEST, exit_code=1)
    agent.edit("""sed -i 's/to_cents(row\\["amount"\\])/round(&)/' tally/report.py""")
    agent.type(f"{TEST} --failfast")
    agent.type("notes.append('a cent is missing'); notes", terminal="scratch", in_python=True)
    take_snapshot(session, name=BAD_SNAPSHOT)

    tell("forking from the good snapshot to try another way")
    (other_way,) = fork(member, session, good, name=FORK_NAME)
    agent = Driver(other_way, stopping)
    agent.write("tally/money.py", project.MONEY_BY_DIGITS)
    agent.run(f"{TEST} && python3 -m tally")
    pause_session(other_way)
    return [session, other_way]
