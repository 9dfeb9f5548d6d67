slicerMacroBuildScriptedModule(
  NAME FastForwardRegistration
  SCRIPTS
    FastForwardRegistration.py
    FastForwardRegistrationLib/__init__.py
    FastForwardRegistrationLib/logic.py
    FastForwardRegistrationLib/widget.py
  RESOURCES
    Resources/UI/FastForwardRegistration.ui
  )
