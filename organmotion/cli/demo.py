"""`organmotion demo` and `sample`."""

from pathlib import Path

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    Models,
    Out,
    check_device,
    networks,
    shown_progress,
)


def demo(
    out: Out = Path("organmotion-demo"), device: DeviceOption = Device.auto, models: Models = None
) -> None:
    """Run each job on generated phantoms, and score them against the truth."""
    with shown_progress() as progress:
        from organmotion.demo import run_demo

        report = run_demo(out, networks(device, models), progress)
    heart, lungs, liver = report["heart"], report["lungs"], report["liver"]
    print(f"Heart: EF {heart['lv_ef_percent']:.1f}%, truth {heart['true_lv_ef_percent']:.1f}%.")
    print(f"Lungs: landmark error {lungs['tre_mm']:.2f} mm, from {lungs['tre_before_mm']:.1f} mm.")
    words = "Liver: target error {target_error_mm:.2f} mm, from {target_error_before_mm:.1f} mm."
    print(words.format(**liver))
    print(f"Open {out / 'report.html'}")


def sample(out: Out = Path("organmotion-sample"), device: DeviceOption = Device.auto) -> None:
    """Write generated scans, on which every command can be tried."""
    check_device(device)
    with shown_progress() as progress:
        from organmotion.samples import write_samples

        write_samples(out, progress)
    print(f"Wrote {out}")
