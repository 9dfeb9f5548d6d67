"""Slicer's own slice and 3D views, rendered off screen."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

SLICE_MANAGERS = ["ModelSliceDisplayableManager", "SegmentationsDisplayableManager2D"]
THREE_D_MANAGERS = [
    "CameraDisplayableManager",
    "ModelDisplayableManager",
    "SegmentationsDisplayableManager3D",
]
BOTH = ["MarkupsDisplayableManager", "ColorLegendDisplayableManager"]


class Screen:
    def __init__(self, application, size=360):
        self._application, self._size, self._alive, self._renderers = application, size, [], {}
        self.slices = {}
        for name in ("Red", "Green", "Yellow"):
            logic = self.slices[name] = self._attached(slicer.vtkMRMLSliceLogic())
            logic.AddSliceNode(name).SetOrientation("Axial")
            logic.ResizeSliceNode(size, size)

    def _attached(self, logic):
        logic.SetMRMLApplicationLogic(self._application)
        logic.SetMRMLScene(self._application.GetMRMLScene())
        self._alive.append(logic)
        return logic

    def _open(self, factory, node, managers, actor=None):
        factory.SetMRMLApplicationLogic(self._application)
        for name in (f"vtkMRML{name}" for name in managers + BOTH):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        renderer = vtk.vtkRenderer()
        window = vtk.vtkRenderWindow(
            off_screen_rendering=True, size=(self._size, self._size), multi_samples=0
        )
        window.AddRenderer(renderer)
        interactor = vtk.vtkGenericRenderWindowInteractor(render_window=window)
        if actor is not None:
            renderer.AddViewProp(actor)
        group = factory.InstantiateDisplayableManagers(renderer)
        group.SetMRMLDisplayableNode(node)
        self._alive += [window, interactor, group]
        return renderer

    def _pixels(self, renderer):
        renderer.GetRenderWindow().Render()
        grab = vtk.vtkWindowToImageFilter(input=renderer.GetRenderWindow(), read_front_buffer=False)
        grab.Update()
        return (
            vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
            .reshape(self._size, -1, 3)
            .copy()
        )

    def slice(self, name="Red"):
        """Rows run upwards."""
        logic = self.slices[name]
        if name not in self._renderers:
            mapper = vtk.vtkImageMapper(color_window=255, color_level=127.5)
            factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
            actor = vtk.vtkActor2D(mapper=mapper)
            self._renderers[name] = (
                self._open(factory, logic.GetSliceNode(), SLICE_MANAGERS, actor),
                mapper,
            )
        renderer, mapper = self._renderers[name]
        mapper.SetInputConnection(logic.GetImageDataConnection())
        return self._pixels(renderer)

    def three_d(self, towards=(0, -1, 0), up=(0, 0, -1), zoom=1.4):
        if "3D" not in self._renderers:
            factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
            node = self._attached(slicer.vtkMRMLViewLogic()).AddViewNode("1")
            self._renderers["3D"] = self._open(factory, node, THREE_D_MANAGERS)
        renderer = self._renderers["3D"]
        camera = renderer.GetActiveCamera()
        camera.SetPosition(np.subtract(camera.GetFocalPoint(), towards))
        camera.SetViewUp(up)
        renderer.ResetCamera()
        camera.Dolly(zoom)
        renderer.ResetCameraClippingRange()
        return self._pixels(renderer)

    def places(self, colour, name="Red"):
        """The LPS points of the pixels in a slice view that have this colour."""
        rows, columns = np.nonzero(np.abs(self.slice(name) - np.array(colour)).max(axis=2) < 6)
        matrix = slicer.util.arrayFromVTKMatrix(self.slices[name].GetSliceNode().GetXYToRAS())
        return (np.column_stack([columns, rows]) @ matrix[:3, :2].T + matrix[:3, 3]) * (-1, -1, 1)
