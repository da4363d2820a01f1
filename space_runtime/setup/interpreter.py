"""How to run the guest's own Python.

Snapshots keep their interpreter for good, so every tree that was ever made has to run with this command.
"""


def interpreter_command(root: str) -> list[str]:
    """The argv that runs the Python whose tree is at `root`, in any root file system.

    It ignores the environment, the working folder and the script's folder, writes no bytecode and uses UTF-8.
    """
    loader = [f"{root}/bin/ld.so", "--inhibit-cache", "--library-path", f"{root}/lib"]
    return [*loader, f"{root}/bin/python", "-I", "-S", "-B", "-X", "utf8"]
