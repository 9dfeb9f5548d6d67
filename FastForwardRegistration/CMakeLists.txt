slicerMacroBuildScriptedModule(
  NAME FastForwardRegistration
  SCRIPTS
    FastForwardRegistration.py
    FastForwardRegistrationLib/__init__.py
    FastForwardRegistrationLib/deform.py
    FastForwardRegistrationLib/guides.py
    FastForwardRegistrationLib/inputs.py
    FastForwardRegistrationLib/logic.py
    FastForwardRegistrationLib/presenter.py
    FastForwardRegistrationLib/results.py
    FastForwardRegistrationLib/widget.py
  RESOURCES
    Resources/Icons/FastForwardRegistration.png
    Resources/UI/FastForwardRegistration.ui
  )
