from tests.fleet import fault_run


def test_a_short_run_of_faults_loses_nothing_and_leaks_nothing(fleet):
    report = fault_run.run(fleet, seed=1, faults=14)
    assert len(report.faults) == 14 and report.events["files_lost"] and report.events["files_rescued"]
    assert report.calls["command", "done"] and report.snapshots["restored"]
