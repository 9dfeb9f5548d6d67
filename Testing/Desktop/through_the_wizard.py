"""Loads the extension with the Extension Wizard, and then clicks through it.

Slicer --python-script Testing/Desktop/through_the_wizard.py
"""


def main():
    # Loading a module clears this script's globals.
    import runpy
    from pathlib import Path

    import qt
    import slicer

    def accept_for_this_session():
        if dialog := slicer.app.activeModalWidget():
            for box in slicer.util.findChildren(dialog, className="QCheckBox"):
                box.checked = False
            dialog.accept()

    here, timer = Path(__file__).resolve().parent, qt.QTimer()
    timer.connect("timeout()", accept_for_this_session)
    timer.start(500)
    slicer.util.getModuleWidget("ExtensionWizard").selectExtension(str(here.parents[1]))
    timer.stop()
    runpy.run_path(str(here / "click_through.py"), run_name="__main__")


main()
