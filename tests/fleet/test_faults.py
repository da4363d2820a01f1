from tests.fleet import fault_run


def test_a_short_run_of_faults_loses_nothing_and_leaks_nothing(fleet):
    report = fault_run.run(fleet, seed=1, faults=13)
    assert len(report.faults) == 13
    assert report.calls["command", "done"] and report.snapshots["restored"]
