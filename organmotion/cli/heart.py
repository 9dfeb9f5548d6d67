"""`organmotion heart shape`, `track`, `cine`, `paint` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    LandmarkSpace,
    Models,
    Out,
    Overwrite,
    exit_if_failed,
    networks,
    shown_progress,
)
from organmotion.errors import blaming
from organmotion.io.text.parse import slice_numbers
from organmotion.verdict import sentences

app = Typer(no_args_is_help=True, help="Build a tetrahedral heart, and move it.")

Segmentation = Annotated[
    Path | None, Option(metavar="FILE", help="Mesh these labels instead of the network's.")
]
LongAxis = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE", help="A long-axis view; repeat for more. A DICOM study's own are found."
    ),
]
# Slicer hands on the views that it found in a study. Such a view is left out if it does not fit.
FoundLongAxis = Annotated[list[Path] | None, Option(hidden=True)]
AlignSlices = Annotated[bool, Option(help="Move slices from other breath-holds back into line.")]
Playback = Annotated[
    bool, Option("--playback", help="Write the frames as one playback.npz, not as meshes.")
]
Observations = Annotated[list[Path] | None, Argument(help="3D or 4D images, in the order of time.")]
Slices = Annotated[str | None, Option(help="Use only these slices, from 0: 2,4,6.")]
Targets = Annotated[
    Path | None, Option(metavar="FILE", help="Points as built, to follow into targets.csv.")
]


def check_headers(*images: Path | None) -> None:
    """Refuse a file that is no image before torch is imported, which takes seconds."""
    from organmotion.io.image.files import check_header

    for image in filter(None, images):
        check_header(image)


def show(report: dict[str, Any], headline: str, look_at: Path) -> None:
    """`headline` takes its fields from the report. A failed verdict exits with status 3."""
    if report["verdict"] == "passed":
        print(headline.format(**report))
    for sentence in sentences(report):
        print(sentence)
    if "segmentation_labels" in report:
        words = "Read label {rv} as the RV, {myocardium} as the myocardium and {lv} as the LV."
        print(words.format(**report["segmentation_labels"]))
    for name, label in report.get("structures", {}).items():
        if name not in ("lv", "rv", "myocardium"):
            print(f"Label {report['segmentation_labels'][name]} is now {label}: {name}.")
    if report.get("left_out"):
        print(f"Too small to mesh: label(s) {report['left_out']}.")
    for shift in report.get("misaligned_slices", []):
        remedy = "It was moved back" if report["slices_aligned"] else "It was left so"
        print(f"Slice {shift['slice']} is {shift['shift_mm']:.0f} mm out of line. {remedy}.")
    exit_if_failed(report, f"The measures are withheld. To see what went wrong, open {look_at}")


@app.command()
def shape(
    image: Annotated[
        Path, Argument(help="A short-axis MRI stack, or any scan or label map with --segmentation.")
    ],
    out: Out,
    segmentation: Segmentation = None,
    long_axis: LongAxis = None,
    found_long_axis: FoundLongAxis = None,
    align_slices: AlignSlices = True,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Build the heart in IMAGE, or mesh any label map, and write a heart folder."""
    with shown_progress() as progress:
        check_headers(image, segmentation, *long_axis or ())
        from organmotion.heart.commands import HeartSettings, ScanFiles, run_shape

        settings = HeartSettings(networks(device, models), align_slices, overwrite=overwrite)
        report = run_shape(
            ScanFiles(image, segmentation, long_axis or (), found_long_axis or ()),
            out,
            settings,
            progress,
        )
    names = {key: key.removesuffix("_ml") for key in report if key.endswith("_ml")}
    names |= {key: name.upper() for key, name in names.items() if name in ("lv", "rv")}
    volumes = ", ".join(f"{name} {{{key}:.0f}} ml" for key, name in names.items())
    show(report, f"{volumes}.", out / "labels.nii.gz")
    print(f"Wrote {out / 'heart.vtu'}")


@app.command()
def track(
    heart: Annotated[Path, Argument(help="A heart folder.")],
    out: Out,
    observations: Observations = None,
    slices: Slices = None,
    signal: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV, a row a frame: lv_ml, rv_ml or phase.")
    ] = None,
    targets: Targets = None,
    landmark_space: LandmarkSpace = None,
    playback: Playback = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Move HEART to match each observed frame, each row of a signal, or both."""
    with blaming("--slices"):
        numbers = None if slices is None else slice_numbers(slices)
    with shown_progress() as progress:
        check_headers(*observations or ())
        from organmotion.heart.commands import HeartSettings, TrackFiles, run_track

        settings = HeartSettings(
            networks(device, models), slices=numbers, playback=playback, overwrite=overwrite
        )
        inputs = TrackFiles(heart, observations or (), signal, targets, landmark_space)
        report = run_track(inputs, out, settings, progress)
    if report["tracking_model"] == "live":
        print("Some slices are not short-axis ones, so the live model tracked every frame.")
    show(
        report, "Tracked {frames} frame(s) with the {tracking_model} model.", out / "labels.nii.gz"
    )
    print(f"Wrote {out / 'measures.csv'}")


@app.command()
def cine(
    cine: Annotated[Path, Argument(help="A short-axis cine: a 4D image or a DICOM folder.")],
    out: Out,
    segmentation: Segmentation = None,
    long_axis: LongAxis = None,
    found_long_axis: FoundLongAxis = None,
    align_slices: AlignSlices = True,
    playback: Playback = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Build the heart, follow it through CINE, and measure it."""
    with shown_progress() as progress:
        check_headers(cine, segmentation, *long_axis or ())
        from organmotion.heart.commands import HeartSettings, ScanFiles, run_cine

        settings = HeartSettings(
            networks(device, models), align_slices, playback=playback, overwrite=overwrite
        )
        report = run_cine(
            ScanFiles(cine, segmentation, long_axis or (), found_long_axis or ()),
            out,
            settings,
            progress,
        )
    words = "LV: EF {lv_ef_percent:.0f}%, EDV {lv_edv_ml:.0f} ml, ESV {lv_esv_ml:.0f} ml."
    if report["mapse_mm"] is not None:
        words += " MAPSE {mapse_mm:.0f} mm, longitudinal strain {longitudinal_strain_percent:.0f}%."
    show(report, words, out / "report.html")
    print(f"Open {out / 'report.html'}")


@app.command()
def paint(
    heart: Annotated[Path, Argument(help="A heart folder.")],
    image: Annotated[Path, Argument(help="A late-enhancement stack, or any other map.")],
    out: Out,
    threshold: Annotated[
        str, Option(metavar="RULE", help="What counts as scar: fwhm, 5sd, a number or none.")
    ] = "fwhm",
    align: Annotated[
        bool, Option(help="Align the image to the heart, or take it as placed.")
    ] = True,
    align_by: Annotated[
        Path | None, Option(metavar="FILE", help="Align this scan, in whose space IMAGE lies.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Put IMAGE's values on the wall of HEART, measure its scar, and write a heart folder."""
    with shown_progress() as progress:
        check_headers(image, align_by)
        from organmotion.heart.painting.command import PaintFiles, PaintSettings, run_paint
        from organmotion.heart.painting.paint import PaintChoices
        from organmotion.heart.painting.scar import Rule

        settings = PaintSettings(PaintChoices(Rule.parsed(threshold), align), overwrite)
        report = run_paint(PaintFiles(heart, image, align_by), out, settings, progress)
    if report["scar_mass_g"] is not None:
        words = (
            "Scar: {scar_mass_g:.1f} g, {scar_percent:.0f}% of the wall. Threshold: {scar_method}."
        )
        print(words.format(**report))
    for sentence in sentences(report | {"long_axis_views": 0}):
        print(sentence)
    page = out / "report.html"
    exit_if_failed(report, f"Nothing was painted. To see what went wrong, open {page}")
    print(f"Open {page}")


@app.command()
def export(
    heart: Annotated[Path, Argument(help="A heart folder.")],
    format: Annotated[str, Option("--format", metavar="FORMAT", help="opencarp, abaqus or gmsh.")],
    out: Out,
    size: Annotated[
        float, Option("--size", "--element-size", metavar="MM", help="The mean edge, from 1 to 5.")
    ] = 1.5,
    helix: Annotated[
        tuple[float, float],
        Option(metavar="ENDO EPI", help="The fibres' angles at the two surfaces, in degrees."),
    ] = (60, -60),
    frames: Annotated[
        Path | None, Option(metavar="DIR", help="A result of heart track or heart cine, to add.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Mesh the wall of HEART for a simulator, with tags, coordinates, segments and fibres."""
    with shown_progress() as progress:
        from organmotion.heart.simulation.command import ExportFiles, ExportSettings, run_export
        from organmotion.heart.simulation.model import MeshSettings

        settings = ExportSettings(format, MeshSettings(size, helix), overwrite)
        report = run_export(ExportFiles(heart, frames), out, settings, progress)
    for sentence in sentences(report):
        print(sentence)
    exit_if_failed(report, f"To see the mesh, open {out / 'mesh.vtu'}")
    print("{elements:,} tetrahedra, with a mean edge of {mean_edge_mm:.2f} mm.".format(**report))
    print(f"Wrote {out}")
