slicerMacroBuildScriptedModule(
  NAME MedTetSlicer
  SCRIPTS
    MedTetSlicer.py
    MedTetSlicerLib/__init__.py
    MedTetSlicerLib/logic.py
    MedTetSlicerLib/widget.py
  RESOURCES
    Resources/UI/MedTetSlicer.ui
  )
