"""The form and the logic of FastForwardRegistration."""
