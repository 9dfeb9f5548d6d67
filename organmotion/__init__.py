"""OrganMotion: moving heart meshes and deformable organ registration."""

__version__ = "0.5.0"
