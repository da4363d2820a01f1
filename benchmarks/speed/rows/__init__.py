"""Each row is a function that takes the bench and yields figures."""

from benchmarks.speed.rows import calls, crowds, files, real_work, restoring, starting, storing

ROWS = {
    "warm": starting.warm,
    "cold": starting.cold,
    "cell": calls.cell,
    "command": calls.command,
    "echo": calls.echo,
    "restore": restoring.restore,
    "files": files.snapshot,
    "project": files.project,
    "stored": storing.stored,
    "idle": crowds.idle,
    "pip": real_work.pip,
    "npm": real_work.npm,
    "git": real_work.git,
    "tests": real_work.tests,
    "churn": crowds.churn,
}
# As long as all the others together.
ONLY_BY_NAME = {"churn"}
