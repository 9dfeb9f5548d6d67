"""`organmotion doctor`."""

import shutil

from typer import Exit

from organmotion.cli.shared import Device, DeviceOption, check_device


def doctor(device: DeviceOption = Device.auto) -> None:
    """Show versions, devices and models, and explain what does not work together."""
    from organmotion.doctor import examine

    problems = 0
    for line, well in examine(shutil.which("nvidia-smi") is not None):
        print(line if well else f"PROBLEM: {line}")
        problems += not well
    check_device(device)
    print(f"{problems} problem(s)." if problems else "All is well.")
    raise Exit(bool(problems))
